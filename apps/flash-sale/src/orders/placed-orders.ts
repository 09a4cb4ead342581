import { Injectable, Logger, type BeforeApplicationShutdown } from '@nestjs/common';
import { bufferTime, filter, lastValueFrom, mergeMap, Subject } from 'rxjs';
import type { Order } from './order.js';

const BATCH_MS = 50;

/** News of committed orders, for work that a buyer need not wait for. A crash can lose some. */
@Injectable()
export class PlacedOrders implements BeforeApplicationShutdown {
  private readonly orders = new Subject<Order>();
  private readonly listening: Promise<unknown>[] = [];

  announce(order: Order): void {
    this.orders.next(order);
  }

  /** In batches, because a round trip for each order would cost more than its lock. */
  listen(listener: (batch: Order[]) => Promise<unknown>): void {
    const handled = this.orders.pipe(
      bufferTime(BATCH_MS),
      filter((batch) => batch.length > 0),
      mergeMap((batch) => listener(batch).catch((error) => Logger.error(error, PlacedOrders.name))),
    );
    this.listening.push(lastValueFrom(handled, { defaultValue: undefined }));
  }

  async beforeApplicationShutdown(): Promise<void> {
    this.orders.complete();
    await Promise.all(this.listening);
  }
}
