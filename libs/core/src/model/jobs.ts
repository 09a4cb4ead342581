import type { LockParty } from './inspection.js';
import type { Duration, Numeric } from './options.js';

/** What to do with a tick that comes while an earlier run is still going on any replica. */
export type JobOverlap = 'skip' | 'queue' | 'allow';

/** How a job runs. Give every replica the same options. */
export interface JobOptions {
  /**
   * What to do with a tick while an earlier run is still going on any replica. `'skip'` drops it.
   * `'queue'` runs the latest such tick when that run ends. `'allow'` runs both at once.
   * @default 'skip'
   */
  overlap?: JobOverlap;
  /**
   * How many times a tick may be started. If a run throws, loses its lease or its process dies, the next
   * attempt follows on any replica.
   * @default 1
   */
  attempts?: Numeric;
  /**
   * For a scheduled job: whether the latest tick runs late, if it passed while no replica was up or
   * Redis was down.
   * @default only if it is less than a minute late
   */
  catchUp?: boolean;
  /**
   * Aborts a run's `signal` after this time, and the run then counts as failed. It still keeps other
   * runs out until its work has returned.
   * @default no limit
   */
  timeout?: Duration;
  /**
   * The renewed lease of a run. A run whose process dies counts as going on for this long at most.
   * @default '10s'
   */
  watchdogTimeout?: Duration;
}

/** One run of a job, as its work sees it. */
export interface JobRun {
  /** The job's name. */
  readonly name: string;
  /** The time that the run was scheduled for. It is the same in every attempt. */
  readonly tick: Date;
  /** 1 for the first attempt at this tick. */
  readonly attempt: number;
  /**
   * Aborts with a `LockLostError` if the run loses its lease or outlasts a shutdown, and with a
   * `TimeoutError` at the job's `timeout`.
   */
  readonly signal: AbortSignal;
  /** Rises with each run of this job, so that a database can refuse a stale one. */
  readonly fencingToken: number;
}

/**
 * Why a call did not run its tick.
 * - `'claimed'`: this tick, or a later one, has been taken already.
 * - `'overlap'`: an earlier run was still going.
 * - `'early'`: by Redis's clock the tick is more than 10 s away.
 */
export type JobSkipReason = 'claimed' | 'overlap' | 'early';

/** Whether this call ran the tick, with the work's result or the reason why not. */
export type JobResult<T> =
  | { readonly ran: true; readonly result: T }
  | { readonly ran: false; readonly reason: JobSkipReason };

/** `'failed'`: the work threw. `'lost'`: its lease ran out, as when its process died. */
export type JobOutcome = 'succeeded' | 'failed' | 'lost';

/** A run, and the process that has or had it. */
export interface JobRunner extends LockParty {
  /** The time that the run was scheduled for. */
  readonly tick: Date;
  /** 1 for the first attempt at this tick. */
  readonly attempt: number;
  /** When the attempt began, by Redis's clock. */
  readonly startedAt: Date;
  /** How long it ran, or has been running. */
  readonly durationMs: number;
}

/** A job as Redis has it at one moment. */
export interface JobInspection {
  /** The job's name. */
  readonly name: string;
  /** The latest tick that was run or skipped. */
  readonly lastTick: Date | undefined;
  /** The latest run that has ended. */
  readonly lastRun: (JobRunner & { readonly outcome: JobOutcome }) | undefined;
  /** The runs that are going on now, earliest tick first. */
  readonly running: readonly JobRunner[];
}

/** Work that runs once for each tick, however many replicas ask to run it. */
export interface Job {
  /** The job's name. */
  readonly name: string;
  /**
   * Runs `work` unless this tick, or a later one, has been taken already. A tick that is not yet due
   * by Redis's clock is waited for. With `attempts` above 1, a call that does not get the tick waits
   * until the tick has succeeded or has no attempts left, in case it has to take over.
   *
   * @param tick - The time that the run is scheduled for. Every replica must pass the same one.
   * @throws what `work` threw, or {@link LockLostError}, if this call's last attempt failed.
   * @throws {@link LockUnavailableError} if Redis did not answer.
   */
  run<T>(tick: Date | number, work: (run: JobRun) => T | PromiseLike<T>): Promise<JobResult<T>>;
  /** The last tick, how the last run ended, and who runs now. */
  inspect(): Promise<JobInspection>;
}
