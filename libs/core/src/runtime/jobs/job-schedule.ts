import { inspect } from 'node:util';
import { LockUnavailableError } from '../../model/errors.js';
import type { JobRecord } from '../../model/job-store.js';
import type { JobOverlap } from '../../model/jobs.js';
import { ignore, jittered, messageOf, runDetached } from '../../model/support.js';
import { timerOf } from '../../time/deadline-queue.js';
import type { TickRunner, JobWork } from './tick-runner.js';
import { latestTick, type NextTick } from './ticks.js';

/** A long sleep is cut into parts, so that it follows a date that is corrected meanwhile. */
const MAX_SLEEP_MS = 60_000;
const READ_RETRY_MS = 1000;

/**
 * `starting`: no tick is planned until the store has told its time, since this machine's may be wrong.
 * `unanswered`: the store has failed to tell it, so the ticks are planned by this machine's clock.
 */
type State =
  | { readonly name: 'stopped' }
  | { readonly name: 'starting'; readonly stop: AbortController; readonly startedAt: number }
  | { readonly name: 'unanswered' | 'started'; readonly stop: AbortController };

/** Asks to run each tick of one job when it is due by the store's clock. Every replica does so. */
export class JobSchedule {
  private state: State = { name: 'stopped' };
  private nextTick: number | undefined;
  private readonly tickTimer = timerOf(() => this.fire(), true);
  private readonly resumeTimer = timerOf(() => void this.resume(), false);

  constructor(
    private readonly runner: TickRunner,
    private readonly nextAfter: NextTick,
    private readonly work: JobWork<unknown>,
  ) {}

  get isStarted(): boolean {
    return this.state.name !== 'stopped';
  }

  start(): void {
    const { runtime } = this.runner;
    if (this.isStarted || !runtime.isOpen) return;
    this.state = { name: 'starting', stop: new AbortController(), startedAt: runtime.clock.now() };
    void runDetached(() => this.resume());
  }

  /** Ends its waits for ticks. A run that has begun goes on, and so does one that is being granted. */
  async stop(): Promise<void> {
    if (this.state.name === 'stopped') return;
    const { stop } = this.state;
    stop.abort();
    this.state = { name: 'stopped' };
    this.nextTick = undefined;
    this.runner.runtime.deadlines.cancel(this.tickTimer);
    this.runner.runtime.deadlines.cancel(this.resumeTimer);
    await this.runner.cancel(stop.signal.reason);
  }

  /** Runs one tick outside the schedule. It rejects as `Job.run` does, and logs nothing more. */
  async runNow(tick?: number): Promise<void> {
    await runDetached(async () => this.runner.run(tick ?? (await this.unusedTick()), this.work));
  }

  private async unusedTick(): Promise<number> {
    const { time, tick = 0 } = await this.runner.read(false);
    return Math.max(time, tick + 1);
  }

  private planAfter(time: number): void {
    this.nextTick = this.nextAfter(time);
    this.sleep();
  }

  /**
   * `startedAt` is by the monotonic clock. A tick that has become due since then is not lost.
   * If this machine's clock is wrong, the start may be misjudged by up to one round trip.
   */
  private planFromStart(startedAt: number): void {
    const { clock, storeClock } = this.runner.runtime;
    this.planAfter(storeClock.now() - Math.ceil(clock.now() - startedAt));
  }

  private sleep(): void {
    const { deadlines, clock, storeClock } = this.runner.runtime;
    if (this.nextTick === undefined) return deadlines.cancel(this.tickTimer);
    const sleepMs = Math.min(this.nextTick - storeClock.now(), MAX_SLEEP_MS);
    deadlines.set(this.tickTimer, clock.now() + sleepMs);
  }

  private fire(): void {
    const time = this.runner.runtime.storeClock.now();
    const tick = this.nextTick!;
    if (tick > time) this.sleep();
    else if (latestTick(this.nextAfter, tick, time) === tick) this.runDue(tick);
    else void this.runLatest(tick);
  }

  /** Several ticks seem due. Only the store can tell a stall from a date that was set forward. */
  private async runLatest(first: number): Promise<void> {
    const { runner } = this;
    await runner.read(false).catch(ignore);
    if (this.nextTick !== first) return;
    this.runDue(latestTick(this.nextAfter, first, runner.runtime.storeClock.now()));
  }

  private runDue(tick: number): void {
    const { options, isUnanswered } = this.runner;
    this.planAfter(tick);
    // After an outage an earlier tick may be granted first, and the latest must still run.
    void this.runTick(tick, options.catchUp && isUnanswered ? this.catchUpOverlap : undefined);
  }

  /** A tick that catches up is not skipped for the sake of an earlier one. */
  private get catchUpOverlap(): JobOverlap {
    const { overlap } = this.runner.options;
    return overlap === 'skip' ? 'queue' : overlap;
  }

  private async runTick(tick: number, overlap?: JobOverlap): Promise<void> {
    if (this.state.name === 'stopped') return;
    const { runner } = this;
    const { signal } = this.state.stop;
    try {
      const result = await runner.run(tick, this.work, signal, overlap);
      // The answer has corrected the estimate of the store's clock.
      const wasEarly = !result.ran && result.reason === 'early';
      if (wasEarly && !signal.aborted) this.planAfter(runner.runtime.storeClock.now());
    } catch (error) {
      if (signal.aborted && error === signal.reason) return;
      const isOutage = error instanceof LockUnavailableError;
      runner.warn(tick, `failed: ${isOutage ? messageOf(error) : inspect(error)}`);
      const { catchUp, attempts } = runner.options;
      if (isOutage && (catchUp || attempts > 1) && !signal.aborted) this.resumeLater();
    }
  }

  /** At the start and after an outage: learns the store's time, and what has been left undone. */
  private async resume(): Promise<void> {
    if (this.state.name === 'stopped') return;
    const { stop } = this.state;
    let record: JobRecord;
    try {
      record = await this.runner.read(true);
    } catch (error) {
      if (stop.signal.aborted) return;
      if (this.state.name === 'starting') {
        this.planFromStart(this.state.startedAt);
        this.state = { name: 'unanswered', stop };
      }
      // Any other error is logged at each tick.
      if (error instanceof LockUnavailableError) this.resumeLater();
      return;
    }
    if (stop.signal.aborted) return;
    if (this.state.name === 'starting') this.planFromStart(this.state.startedAt);
    if (this.state.name === 'unanswered') this.planAfter(record.time);
    this.state = { name: 'started', stop };
    this.runUndone(record);
  }

  private resumeLater(): void {
    const { deadlines, clock } = this.runner.runtime;
    const dueAt = clock.now() + jittered(READ_RETRY_MS);
    if (dueAt < this.resumeTimer.dueAt) deadlines.set(this.resumeTimer, dueAt);
  }

  private runUndone({ runs, tick, since, time }: JobRecord): void {
    const { catchUp, attempts } = this.runner.options;
    for (const run of runs) {
      if (run.attempt < attempts && (run.attempt > 0 || catchUp)) void this.runTick(run.tick);
    }
    const missed = catchUp ? this.nextAfter(tick ?? since ?? time) : undefined;
    if (missed === undefined || missed > time) return;
    const latest = latestTick(this.nextAfter, missed, time);
    // If the timer asked for it too, with overlap 'skip', the store would skip the queued tick.
    if (this.nextTick !== undefined && this.nextTick <= latest) this.planAfter(latest);
    void this.runTick(latest, this.catchUpOverlap);
  }
}
