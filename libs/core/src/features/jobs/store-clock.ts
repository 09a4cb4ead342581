import { CLOCK_TOLERANCE_MS } from '../../model/job-store.js';
import type { LockLogger } from '../../model/logger.js';
import type { Clock } from '../../time/clock.js';

const REPORTED_SKEW_MS = 2000;

/**
 * This process's estimate of the store's clock, by which every replica runs its jobs.
 *
 * It follows both the date, which can be set back, and the monotonic clock, which can stop while a
 * machine sleeps. The later estimate counts: a claim that is early is corrected by the store's answer.
 */
export class StoreClock {
  /** How long the latest answer took. */
  roundTripMs = 0;
  private aheadOfDate = 0;
  private aheadOfMonotonic: number | undefined;
  private hasWarned = false;

  constructor(
    private readonly clock: Clock,
    private readonly logger: LockLogger,
  ) {}

  now(): number {
    const byMonotonic = this.clock.now() + (this.aheadOfMonotonic ?? -Infinity);
    return Math.floor(Math.max(this.clock.epochMs() + this.aheadOfDate, byMonotonic));
  }

  /** Whether the store's clock and this machine's differ so much that one of them must be wrong. */
  get isInDoubt(): boolean {
    return Math.abs(this.aheadOfDate) >= CLOCK_TOLERANCE_MS;
  }

  /** Sends a command whose answer has the store's time, and corrects the estimate by it. */
  async read<Answer extends { readonly time: number }>(
    send: () => Promise<Answer>,
  ): Promise<Answer> {
    const sentAt = this.clock.now();
    const answer = await send();
    const [time, date] = [this.clock.now(), this.clock.epochMs()];
    // The store read its clock at some point of the round trip, so any estimate within it stands.
    const within = (estimate: number): number =>
      Math.min(Math.max(estimate, answer.time), answer.time + time - sentAt);
    const byDate = within(date + this.aheadOfDate);
    const { aheadOfMonotonic = byDate - time } = this;
    this.roundTripMs = time - sentAt;
    this.aheadOfDate = byDate - date;
    this.aheadOfMonotonic = within(time + aheadOfMonotonic) - time;
    this.warnOfSkew();
    return answer;
  }

  private warnOfSkew(): void {
    const skewMs = Math.round(Math.abs(this.aheadOfDate));
    if (this.hasWarned || skewMs < REPORTED_SKEW_MS) return;
    this.hasWarned = true;
    this.logger.warn(
      `This machine's clock is ${skewMs} ms ${this.aheadOfDate < 0 ? 'ahead of' : 'behind'} the lock store's. ` +
        "Jobs run by the store's clock. Check the time service on both machines.",
    );
  }
}
