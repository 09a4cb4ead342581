import { Injectable } from '@nestjs/common';
import type { ChainableCommander } from 'ioredis';
import { z } from 'zod';
import { ShopRedis } from '../infra/shop-redis.js';
import type { Order } from '../orders/order.js';

export const Figures = z.object({
  buyers: z.int(),
  ordersByReplica: z.record(z.string(), z.coerce.number()),
});
export type Figures = z.output<typeof Figures>;

/** A set and a hash that change together. MULTI does that, so there is no lock here. */
@Injectable()
export class FiguresService {
  constructor(private readonly redis: ShopRedis) {}

  async record(placed: Order[]): Promise<void> {
    const transaction = this.redis.client.multi();
    for (const { voucherId, userId, replica } of placed) {
      const { buyers, orders } = this.keysOf(voucherId);
      transaction.sadd(buyers, userId).hincrby(orders, replica, 1);
    }
    await commit(transaction);
  }

  async read(voucherId: number): Promise<Figures> {
    const { buyers, orders } = this.keysOf(voucherId);
    const replies = await commit(this.redis.client.multi().scard(buyers).hgetall(orders));
    return Figures.parse({ buyers: replies[0], ordersByReplica: replies[1] });
  }

  private keysOf(voucherId: number): { buyers: string; orders: string } {
    const stem = `${this.redis.prefix}figures:${voucherId}`;
    return { buyers: `${stem}:buyers`, orders: `${stem}:orders` };
  }
}

async function commit(transaction: ChainableCommander): Promise<unknown[]> {
  return (await transaction.exec())!.map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}
