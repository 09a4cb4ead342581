import { Injectable } from '@nestjs/common';
import { TwoLevelCache } from '../cache/two-level-cache.js';
import { Refusal } from '../infra/refusal.js';
import type { Voucher, VoucherEdit } from './voucher.js';
import { VoucherRepository } from './voucher.repository.js';

@Injectable()
export class VouchersService {
  constructor(
    private readonly repository: VoucherRepository,
    private readonly cache: TwoLevelCache,
  ) {}

  get(id: number): Promise<Voucher> {
    return this.cache.read(`voucher-${id}`, async () => found(await this.repository.find(id)));
  }

  edit(id: number, edit: VoucherEdit): Promise<Voucher> {
    return this.cache.edit(`voucher-${id}`, async () =>
      found(await this.repository.update(id, edit)),
    );
  }
}

function found(voucher: Voucher | undefined): Voucher {
  if (!voucher) throw new Refusal('NO_SUCH_VOUCHER');
  return voucher;
}
