import { Injectable } from '@nestjs/common';
import { Cron, CronExpression } from '@nestjs/schedule';
import { DistributedLock } from 'nestjs-rlock';
import { Cancellations } from './cancellations.js';

/** Catches orders that have no job, because a replica died between the commit and the enqueue. */
@Injectable()
export class Sweep {
  constructor(private readonly cancellations: Cancellations) {}

  /** `holdAtLeast` keeps out a replica whose tick comes a little late. */
  @Cron(CronExpression.EVERY_5_SECONDS)
  @DistributedLock({ key: 'sweep', onBusy: 'skip', holdAtLeast: 2500 })
  async run(): Promise<void> {
    for (const { id } of await this.cancellations.missed()) {
      await this.cancellations.cancelIfUnpaid(id, 'sweep');
    }
  }
}
