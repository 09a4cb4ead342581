import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { DistributedLock } from 'nestjs-rlock';
import { Database } from '../infra/database.js';
import { evenIfLockLapsed, Fencing, type Fence } from '../infra/fencing.js';
import { Refusal } from '../infra/refusal.js';
import type { Voucher } from '../vouchers/voucher.js';

/** How to take one voucher from stock. With only a `segment`, the database does the counting. */
export interface StockWrite {
  segment: number;
  /** The segment's new count of vouchers taken, worked out from an earlier read. */
  taken?: number;
  /** The write must be refused unless the segment still carries this. */
  fence?: Fence;
}

/** Commits the write with whatever it pays for. Gives `undefined` if the segment is empty. */
type Commit<T> = (write: StockWrite) => Promise<T | undefined>;

export const stockLockName = (voucher: Voucher, segment: number): string =>
  `stock:${voucher.id}:${segment}`;

@Injectable()
export class StockService {
  constructor(
    private readonly database: Database,
    private readonly fencing: Fencing,
  ) {}

  /** Starts at a random segment, and moves on for as long as any has stock. */
  async takeOne<T>(voucher: Voucher, commit: Commit<T>): Promise<T> {
    let segment: number | undefined = randomInt(voucher.segments);
    while (segment !== undefined) {
      const committed =
        voucher.strategy === 'conditional'
          ? await this.decrement(voucher, segment, commit)
          : await evenIfLockLapsed(this.readThenWrite(voucher, segment, commit));
      if (committed !== undefined) return committed;
      segment = await this.anySegmentWithStock(voucher);
    }
    throw new Refusal('SOLD_OUT');
  }

  async remaining(voucher: Voucher): Promise<number[]> {
    const segments = await this.database.all<{ remaining: number }>(
      'SELECT remaining FROM flash_sale.stock WHERE voucher_id = $1 ORDER BY segment',
      [voucher.id],
    );
    return segments.map(({ remaining }) => remaining);
  }

  /** The plain conditional UPDATE. It needs no lock, because nothing depends on a read. */
  private async decrement<T>(
    voucher: Voucher,
    segment: number,
    commit: Commit<T>,
  ): Promise<T | undefined> {
    await pretendToWork(voucher);
    return commit({ segment });
  }

  /** The read stamps the row with this holder's token, which shuts out every earlier holder. */
  @DistributedLock({
    key: stockLockName,
    kind: 'fenced',
    waitTime: 10_000,
    condition: (voucher: Voucher) => voucher.locked,
  })
  private async readThenWrite<T>(
    voucher: Voucher,
    segment: number,
    commit: Commit<T>,
  ): Promise<T | undefined> {
    const fence = this.fencing.current();
    const stock = await this.database.first<{ taken: number; remaining: number }>(
      `UPDATE flash_sale.stock SET fence = coalesce($3, fence)
       WHERE voucher_id = $1 AND segment = $2 AND ($3::bigint IS NULL OR fence < $3)
       RETURNING taken, remaining`,
      [voucher.id, segment, fence],
    );
    if (!stock) throw new Refusal('STALE_TOKEN');
    if (stock.remaining === 0) return undefined;

    await pretendToWork(voucher);
    return commit({ segment, taken: stock.taken + 1, fence });
  }

  private async anySegmentWithStock(voucher: Voucher): Promise<number | undefined> {
    const stock = await this.database.first<{ segment: number }>(
      `SELECT segment FROM flash_sale.stock WHERE voucher_id = $1 AND remaining > 0
       ORDER BY random() LIMIT 1`,
      [voucher.id],
    );
    return stock?.segment;
  }
}

/** Stands for what a real shop does at this point, such as pricing or a call to a supplier. */
async function pretendToWork({ workMs }: Voucher): Promise<void> {
  if (workMs > 0) await sleep(workMs);
}
