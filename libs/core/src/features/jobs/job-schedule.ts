import { inspect } from 'node:util';
import { LockUnavailableError } from '../../model/errors.js';
import type { JobRecord } from '../../model/job-store.js';
import type { JobOverlap } from '../../model/jobs.js';
import { ignore, jittered, messageOf, runDetached } from '../../model/support.js';
import { type DeadlineQueue, timerOf } from '../../time/deadline-queue.js';
import type { Settings } from '../../model/settings.js';
import type { Lifecycle } from '../../runtime/lifecycle.js';
import type { Activity, Activities } from '../../runtime/activities.js';
import type { Clock } from '../../time/clock.js';
import type { Pacer } from '../../time/pacer.js';
import type { StoreClock } from './store-clock.js';
import type { JobWork, TickRunner } from './tick-runner.js';
import { latestTick, type Ticks } from './ticks.js';
import { findUndone, LATE_LIMIT_MS } from './undone-ticks.js';

/** A long sleep is cut into parts, so that it follows a date that is corrected meanwhile. */
const MAX_SLEEP_MS = 60_000;
const READ_RETRY_MS = 1000;
/** With a very short period, a request must not be stale merely because it takes time to arrive. */
const MIN_FRESH_MS = 250;
/** With a period shorter than a round trip, a tick on demand may never find an unused time. */
const MAX_EXTRA_TICK_TRIES = 100;

interface Dependencies {
  readonly lifecycle: Pick<Lifecycle, 'isOpen'>;
  readonly activities: Activities;
  readonly deadlines: DeadlineQueue;
  readonly clock: Clock;
  readonly storeClock: StoreClock;
  readonly pacer: Pacer;
  readonly settings: Pick<Settings, 'defaultOutageMs'>;
}

/**
 * `starting`: no tick is planned until the store has told its time, since this machine's may be wrong.
 * `unanswered`: the store has failed to tell it, so the ticks are planned by this machine's clock.
 */
type State =
  | { readonly name: 'stopped' }
  | { readonly name: 'starting'; readonly stop: AbortController; readonly startedAt: number }
  | { readonly name: 'unanswered' | 'started'; readonly stop: AbortController };

/** Asks to run each tick of one job when it is due by the store's clock. Every replica does so. */
export class JobSchedule implements Activity {
  private state: State = { name: 'stopped' };
  /** The first tick after `plannedAfter`, if there is one. */
  private nextTick: number | undefined;
  private plannedAfter = 0;
  private readonly fireNow = (): void => this.fire();
  private readonly reviewNow = (): void => void this.review();
  private readonly tickTimer = timerOf(() => this.engine.pacer.run(this.fireNow), true);
  private readonly reviewTimer = timerOf(() => this.engine.pacer.run(this.reviewNow), false);

  constructor(
    private readonly engine: Dependencies,
    private readonly runner: TickRunner,
    private readonly ticks: () => Ticks,
    private readonly work: JobWork<unknown>,
  ) {}

  get isStarted(): boolean {
    return this.state.name !== 'stopped';
  }

  start(): void {
    const { engine } = this;
    if (this.isStarted || !engine.lifecycle.isOpen) return;
    engine.activities.add(this);
    this.state = { name: 'starting', stop: new AbortController(), startedAt: engine.clock.now() };
    runDetached(() => engine.pacer.run(this.reviewNow));
  }

  /** Ends its waits for ticks. A run that has begun goes on, and so does one that is being granted. */
  stop(): void {
    if (this.state.name === 'stopped') return;
    const { deadlines, activities } = this.engine;
    this.state.stop.abort();
    this.state = { name: 'stopped' };
    this.nextTick = undefined;
    deadlines.cancel(this.tickTimer);
    deadlines.cancel(this.reviewTimer);
    activities.delete(this);
  }

  /** Runs one tick outside the schedule. It rejects as `Job.run` does, and logs nothing more. */
  async runNow(tick?: number): Promise<void> {
    await runDetached<Promise<unknown>>(() =>
      tick === undefined ? this.runExtraTick() : this.runner.run(tick, this.work),
    );
  }

  /** Calls that come together pick the same unused time, so all but one must pick again. */
  private async runExtraTick(): Promise<void> {
    for (let tries = 1; ; tries++) {
      const { time, tick = 0 } = await this.runner.read();
      const result = await this.runner.run(Math.max(time, tick + 1), this.work);
      if (result.ran || result.reason !== 'claimed' || result.wasTakenOver) return;
      if (tries === MAX_EXTRA_TICK_TRIES)
        return this.runner.reporter.warn(
          time,
          'was dropped, because other ticks kept coming first',
        );
    }
  }

  private planAfter(time: number): void {
    this.plannedAfter = time;
    this.nextTick = this.ticks().nextAfter(time);
    this.sleep();
  }

  /**
   * `startedAt` is by the monotonic clock. A tick that has become due since then is not lost.
   * If this machine's clock is wrong, the start may be misjudged by up to one round trip.
   */
  private planFromStart(startedAt: number): void {
    const { clock, storeClock } = this.engine;
    this.planAfter(storeClock.now() - Math.ceil(clock.now() - startedAt));
  }

  private sleep(): void {
    const { deadlines, clock, storeClock } = this.engine;
    if (this.nextTick === undefined) return deadlines.cancel(this.tickTimer);
    const sleepMs = Math.min(this.nextTick - storeClock.now(), MAX_SLEEP_MS);
    deadlines.set(this.tickTimer, clock.now() + sleepMs);
  }

  private fire(): void {
    const { storeClock } = this.engine;
    const [time, tick] = [storeClock.now(), this.nextTick];
    if (tick === undefined) return;
    if (tick > time) {
      // The store's clock has gone back, or may be about to.
      if (time < this.plannedAfter || storeClock.isInDoubt) this.reviewIn(0);
      this.sleep();
    } else if (latestTick(this.ticks().nextAfter, tick, time) === tick) this.runDue(tick);
    else void this.runLatest(tick);
  }

  /** Several ticks seem due. Only the store can tell a stall from a date that was set forward. */
  private async runLatest(first: number): Promise<void> {
    const { runner } = this;
    await runner.read().catch(ignore);
    if (this.nextTick !== first) return;
    this.runDue(latestTick(this.ticks().nextAfter, first, this.engine.storeClock.now()));
  }

  private runDue(tick: number): void {
    const { isUnanswered } = this.runner;
    this.planAfter(tick);
    // After an outage an earlier tick may be granted first, and the latest must still run.
    void this.runTick(tick, isUnanswered ? this.catchUpOverlap : undefined);
  }

  /** A tick that catches up is not skipped for the sake of an earlier one. */
  private get catchUpOverlap(): JobOverlap {
    const { overlap } = this.runner.options;
    return overlap === 'skip' ? 'queue' : overlap;
  }

  private async runTick(tick: number, overlap?: JobOverlap): Promise<void> {
    const { runner } = this;
    if (this.state.name === 'stopped' || runner.isBusyWith(tick)) return;
    const { signal } = this.state.stop;
    const { storeClock } = this.engine;
    const arrivesBy = Math.ceil(storeClock.now() + storeClock.roundTripMs + MIN_FRESH_MS);
    const next = this.ticks().nextAfter(tick);
    const staleAt = next && Math.max(next, arrivesBy);
    // If the tick runs elsewhere, that process may die, and only the others can then say so.
    let reviewInMs = runner.options.leaseMs;
    try {
      const result = await runner.run(tick, this.work, { signal, overlap, staleAt });
      // The answer has corrected the estimate of the store's clock.
      if (!result.ran && result.reason === 'early' && !signal.aborted) {
        this.planAfter(storeClock.now());
        reviewInMs = 0;
      } else if (result.ran && !storeClock.isInDoubt) return;
    } catch (error) {
      if (signal.aborted && error === signal.reason) return;
      const isOutage = error instanceof LockUnavailableError;
      runner.reporter.warn(tick, `failed: ${isOutage ? messageOf(error) : inspect(error)}`);
      if (isOutage) reviewInMs = jittered(READ_RETRY_MS);
    }
    if (!signal.aborted) this.reviewIn(reviewInMs);
  }

  /** Learns the store's time, and sees to what has been left undone. */
  private async review(): Promise<void> {
    if (this.state.name === 'stopped') return;
    const { stop } = this.state;
    const isStart = this.state.name !== 'started';
    let found: JobRecord, record: JobRecord;
    try {
      found = await this.runner.read();
      record = isStart || found.schedule === undefined ? await this.register(found) : found;
    } catch (error) {
      if (stop.signal.aborted) return;
      if (this.state.name === 'starting') {
        this.planFromStart(this.state.startedAt);
        this.state = { name: 'unanswered', stop };
      }
      // Any other error is logged at each tick.
      if (error instanceof LockUnavailableError) this.reviewIn(jittered(READ_RETRY_MS));
      return;
    }
    if (stop.signal.aborted) return;
    const time = this.engine.storeClock.now();
    if (this.state.name === 'starting') this.planFromStart(this.state.startedAt);
    else if (this.state.name === 'unanswered') this.planAfter(record.time);
    else if (time < this.plannedAfter) this.planAfter(time);
    this.state = { name: 'started', stop };
    if (this.nextTick === undefined && record.since !== found.since)
      this.runner.reporter.warnOfPastDate(this.ticks().description);
    this.runUndone(record);
  }

  /** Records the schedule, since ticks from before a change of that were never due. */
  private async register(record: JobRecord): Promise<JobRecord> {
    const { schedule, tick } = record;
    const { description, nextAfter } = this.ticks();
    if (schedule === description) return record;
    // A record with no schedule shows a change only by its last tick.
    const isNew = schedule !== undefined || (tick !== undefined && nextAfter(tick - 1) !== tick);
    return this.runner.read({ schedule: description, nextTick: nextAfter(record.time), isNew });
  }

  private reviewIn(ms: number): void {
    const { deadlines, clock } = this.engine;
    const dueAt = clock.now() + ms;
    if (dueAt < this.reviewTimer.dueAt) deadlines.set(this.reviewTimer, dueAt);
  }

  private runUndone(record: JobRecord): void {
    const { runner } = this;
    const { catchUp, attempts, leaseMs } = runner.options;
    const { settings, clock } = this.engine;
    const usualMs = catchUp === undefined ? LATE_LIMIT_MS : catchUp ? Infinity : 0;
    const maxLateMs = Math.max(usualMs, settings.defaultOutageMs);
    const { retry, catchUpOn, drop, reviewAt } = findUndone(record, {
      nextAfter: this.ticks().nextAfter,
      attempts,
      maxLateMs,
      maxRetryDelayMs: catchUp === false ? maxLateMs : Infinity,
      date: clock.epochMs(),
    });

    for (const tick of retry) void this.runTick(tick);
    for (const tick of drop)
      runner.drop(tick).catch(() => this.isStarted && this.reviewIn(leaseMs));
    if (reviewAt < Infinity) this.reviewIn(reviewAt - record.time + 1);
    // A tick that the timer is about to ask for is not late, and `overlap` applies to it as usual.
    if (catchUpOn !== undefined && catchUpOn < (this.nextTick ?? Infinity))
      void this.runTick(catchUpOn, this.catchUpOverlap);
  }
}
