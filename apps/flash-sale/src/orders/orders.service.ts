import { Injectable } from '@nestjs/common';
import { DistributedLock } from 'nestjs-rlock';
import { evenIfLockLapsed, Fencing } from '../infra/fencing.js';
import { Refusal } from '../infra/refusal.js';
import { StockService } from '../stock/stock.service.js';
import type { Voucher } from '../vouchers/voucher.js';
import { VouchersService } from '../vouchers/vouchers.service.js';
import type { Order } from './order.js';
import { OrderRepository } from './order.repository.js';
import { PlacedOrders } from './placed-orders.js';

@Injectable()
export class OrdersService {
  constructor(
    private readonly orders: OrderRepository,
    private readonly vouchers: VouchersService,
    private readonly stock: StockService,
    private readonly fencing: Fencing,
    private readonly placed: PlacedOrders,
  ) {}

  async place(voucherId: number, userId: string): Promise<Order> {
    const voucher = await this.vouchers.get(voucherId);
    if (Date.now() < Date.parse(voucher.startsAt)) throw new Refusal('NOT_STARTED');
    if (Date.now() >= Date.parse(voucher.endsAt)) throw new Refusal('ENDED');

    const order = await evenIfLockLapsed(this.placeOnce(voucher, userId));
    this.placed.announce(order);
    return order;
  }

  /** Check, then act: right only while one request at a time does it for a user, on any replica. */
  @DistributedLock({
    key: 'order:#{0.id}:#{1}',
    kind: 'fenced',
    condition: (voucher: Voucher) => voucher.locked,
  })
  private async placeOnce(voucher: Voucher, userId: string): Promise<Order> {
    const buyer = { voucher, userId, fence: this.fencing.current() };
    await this.orders.stamp(buyer);
    if (await this.orders.hasOrdered(buyer)) throw new Refusal('ALREADY_ORDERED');
    return this.stock.takeOne(voucher, (write) => this.orders.insert(buyer, write));
  }

  async get(id: string): Promise<Order> {
    const order = await this.orders.find(id);
    if (!order) throw new Refusal('NO_SUCH_ORDER');
    return order;
  }

  async pay(id: string): Promise<Order> {
    const order = (await this.orders.pay(id)) ?? (await this.get(id));
    if (order.status === 'cancelled') throw new Refusal('ORDER_CANCELLED');
    return order;
  }
}
