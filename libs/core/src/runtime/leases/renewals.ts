import { Fifo } from '../../model/fifo.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';

/** Enough to keep the store busy. More would outlive a collection of young garbage, which is costly. */
const MAX_RENEWALS_IN_FLIGHT = 1024;
/** Renewals that a silent server does not answer must not hold back those for other servers. */
const MAX_HOLD_BACK_MS = 12;

interface Renewable {
  /** If it still needs a renewal, it calls `onStart` now and `onEnd` when that has ended. */
  startRenewal(): void;
}

/**
 * Limits the renewals in flight. After a stall, every lease can be due at once. Renewing a million
 * in one go would fill the heap and leave no time to read a reply, so all of them would be lost.
 */
export class Renewals {
  private inFlight = 0;
  private readonly backlog = new Fifo<Renewable>();
  private isTimerSet = false;

  constructor(private readonly deadlines: DeadlineQueue) {}

  request(lease: Renewable): void {
    if (this.inFlight < MAX_RENEWALS_IN_FLIGHT) return lease.startRenewal();
    this.backlog.add(lease);
    this.setTimer();
  }

  onStart(): void {
    this.inFlight++;
  }

  onEnd(): void {
    this.inFlight--;
    this.startUpTo(MAX_RENEWALS_IN_FLIGHT);
  }

  private startUpTo(limit: number): void {
    while (this.inFlight < limit && !this.backlog.isEmpty) this.backlog.take()!.startRenewal();
  }

  private setTimer(): void {
    if (this.isTimerSet) return;
    this.isTimerSet = true;
    this.deadlines.after(MAX_HOLD_BACK_MS, () => {
      this.isTimerSet = false;
      this.startUpTo(this.inFlight + MAX_RENEWALS_IN_FLIGHT);
      if (!this.backlog.isEmpty) this.setTimer();
    });
  }
}
