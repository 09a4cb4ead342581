import { realClock } from '../../time/clock.js';
import { MAX_CLOCK_DRIFT } from '../../time/lease-times.js';

const MAX_ROUND_TRIP_MS = 50;
const MAX_AGE_MS = 5000;
/** For a store that rounds its time down. */
const ROUNDING_MS = 1;
/** How far an estimate can be ahead of the store's clock. */
export const MAX_LEAD_MS = MAX_ROUND_TRIP_MS + 2 * MAX_AGE_MS * MAX_CLOCK_DRIFT + ROUNDING_MS;

/** The store's time, as its answers to writes have shown it. */
export class StoreTime {
  private storeTime = 0;
  private sentAt = -Infinity;

  /** The store's clock showed `storeTime` during a call that has just ended. */
  note(storeTime: number, sentAt: number): void {
    if (realClock.now() - sentAt > MAX_ROUND_TRIP_MS) return;
    this.storeTime = storeTime;
    this.sentAt = sentAt;
  }

  forget(): void {
    this.sentAt = -Infinity;
  }

  /** Never behind the store's clock, so a lease that counts from it is never short. */
  estimate(): number | undefined {
    const age = realClock.now() - this.sentAt;
    return age <= MAX_AGE_MS ? latestAfter(this.storeTime, age) : undefined;
  }
}

/** The most that a clock which showed `time` can show once `elapsedMs` have passed here. */
export function latestAfter(time: number, elapsedMs: number): number {
  return time + elapsedMs * (1 + MAX_CLOCK_DRIFT) + ROUNDING_MS;
}
