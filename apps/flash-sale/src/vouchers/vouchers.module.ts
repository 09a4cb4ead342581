import { Module } from '@nestjs/common';
import { CacheModule } from '../cache/cache.module.js';
import { VoucherRepository } from './voucher.repository.js';
import { VouchersController } from './vouchers.controller.js';
import { VouchersService } from './vouchers.service.js';

@Module({
  imports: [CacheModule],
  controllers: [VouchersController],
  providers: [VouchersService, VoucherRepository],
  exports: [VouchersService],
})
export class VouchersModule {}
