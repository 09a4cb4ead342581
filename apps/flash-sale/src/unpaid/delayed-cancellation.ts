import { InjectQueue, Processor, WorkerHost } from '@nestjs/bullmq';
import { OnEvent } from '@nestjs/event-emitter';
import type { Job, Queue } from 'bullmq';
import { ORDER_PLACED, type Order } from '../orders/order.js';
import type { Voucher } from '../vouchers/voucher.js';
import { Cancellations } from './cancellations.js';

export const UNPAID_QUEUE = 'unpaid';

/** A delayed job for each order, whose id it shares. Any replica may run it. */
@Processor(UNPAID_QUEUE)
export class DelayedCancellation extends WorkerHost {
  constructor(
    @InjectQueue(UNPAID_QUEUE) private readonly queue: Queue,
    private readonly cancellations: Cancellations,
  ) {
    super();
  }

  @OnEvent(ORDER_PLACED)
  async schedule(order: Order, voucher: Voucher): Promise<void> {
    await this.queue.add('cancel', {}, { jobId: order.id, delay: voucher.payWithinMs });
  }

  process(job: Job): Promise<void> {
    return this.cancellations.cancelIfUnpaid(job.id!, 'job');
  }
}
