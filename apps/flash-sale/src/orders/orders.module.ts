import { Module } from '@nestjs/common';
import { StockModule } from '../stock/stock.module.js';
import { VouchersModule } from '../vouchers/vouchers.module.js';
import { OrderRepository } from './order.repository.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';

@Module({
  imports: [VouchersModule, StockModule],
  controllers: [OrdersController],
  providers: [OrdersService, OrderRepository],
})
export class OrdersModule {}
