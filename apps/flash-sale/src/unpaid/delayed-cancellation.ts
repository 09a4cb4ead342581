import { InjectQueue, Processor, WorkerHost } from '@nestjs/bullmq';
import type { Job, Queue } from 'bullmq';
import type { Order } from '../orders/order.js';
import { PlacedOrders } from '../orders/placed-orders.js';
import { Cancellations } from './cancellations.js';

export const UNPAID_QUEUE = 'unpaid';

/** A delayed job for each order, whose id it shares. Any replica may run it. */
@Processor(UNPAID_QUEUE)
export class DelayedCancellation extends WorkerHost {
  constructor(
    @InjectQueue(UNPAID_QUEUE) private readonly queue: Queue,
    private readonly cancellations: Cancellations,
    placed: PlacedOrders,
  ) {
    super();
    placed.listen((orders) => this.schedule(orders));
  }

  private async schedule(orders: Order[]): Promise<void> {
    await this.queue.addBulk(
      orders.map(({ id, payBy }) => ({
        name: 'cancel',
        data: {},
        opts: { jobId: id, delay: Math.max(Date.parse(payBy) - Date.now(), 0) },
      })),
    );
  }

  process(job: Job): Promise<void> {
    return this.cancellations.cancelIfUnpaid(job.id!, 'job');
  }
}
