// What the runtime asks of a store for jobs. Times are the store's, in milliseconds since 1970.

import type { Claim, Release } from './claim.js';
import type { JobOutcome, JobOverlap, JobRunner, JobSkipReason } from './jobs.js';
import type { KindRules } from './kind-rules.js';
import { partyOf } from './owner.js';
import type { Listener } from './store-queue.js';

/** A job's key is its name after this. */
export const JOB_KEY_PREFIX = 'rlock:job:';

/** A run that has ended with attempts left is kept for its retry this long, before later ticks go on. */
export const RETRY_GRACE_MS = 1000;

/** A tick that its caller has neither started nor given back by then is free for the others. */
export const RESERVATION_MS = 2000;
/** A record that is further ahead of both the store's clock and the caller's comes from a wrong clock. */
export const CLOCK_TOLERANCE_MS = 60_000;

/**
 * A tick is first reserved and then started, and the others wait in between. So it is not used up
 * by a replica that never hears the store's answers. `drop` gives up a tick or a run that is over.
 */
export type TickStep = 'reserve' | 'start' | 'drop';

export interface TickRequest {
  readonly step: TickStep;
  readonly tick: number;
  readonly overlap: JobOverlap;
  readonly attempts: number;
  /** Earlier claims of the same call, which may have been granted without the caller hearing of it. */
  readonly formerOwners: readonly string[];
  /** From this time on a later tick is due, so this one is refused unless it has been taken before. */
  readonly staleAt: number | undefined;
  /** Describes the caller's schedule, if it has one. */
  readonly schedule: string | undefined;
  /** The tick of that schedule after this one. */
  readonly nextTick: number | undefined;
  /** The caller's own date. */
  readonly date: number;
}

/** What a request has found and put right. The store says each of these once, to one caller. */
export interface JobFindings {
  /** This request has passed over every tick after this time and before its own. */
  readonly previousTick?: number | undefined;
  /** Runs and reservations that had lapsed, and are now removed. */
  readonly abandoned?: readonly RunRecord[] | undefined;
  /** The last tick was this one, which lies in the future. */
  readonly futureTick?: number | undefined;
  /** The job's schedule, if the caller has another. */
  readonly otherSchedule?: string | undefined;
  /** For each schedule that the job no longer has, the first tick that fell due and that nobody took. */
  readonly formerTicks?: readonly number[] | undefined;
}

export type TickAnswer = JobFindings & { readonly time: number; readonly mayRunAgain?: boolean } & (
    | { readonly type: 'reserved' }
    | { readonly type: 'granted'; readonly attempt: number; readonly fencingToken: number }
    /** `early`: the tick is not due. `standby`: another replica has it, and may not see it through. */
    | { readonly type: 'early' | 'standby' | 'queued'; readonly retryInMs: number }
    | { readonly type: 'skipped'; readonly reason: JobSkipReason }
  );

/** A tick that has been reserved or started, and has neither succeeded nor used up its attempts. */
export interface RunRecord {
  readonly tick: number;
  /** How many attempts have been started. */
  readonly attempt: number;
  readonly attempts: number;
  /** Nothing once its runner has reported its end. */
  readonly owner: string | undefined;
  readonly startedAt: number;
  /** Once this has passed, the run is waiting for its next attempt. */
  readonly expiresAt: number;
  /** 0 while it is only reserved. */
  readonly fencingToken: number;
}

export interface EndedRun {
  readonly tick: number;
  readonly attempt: number;
  readonly owner: string;
  readonly startedAt: number;
  readonly endedAt: number;
  readonly outcome: JobOutcome;
}

export interface JobRecord {
  readonly time: number;
  readonly schedule: string | undefined;
  /** When the job was first given that schedule. */
  readonly since: number | undefined;
  /** The latest tick that has waited for an earlier run. */
  readonly queued: number | undefined;
  /** The latest tick that was claimed or skipped. */
  readonly tick: number | undefined;
  readonly runs: readonly RunRecord[];
  readonly last: EndedRun | undefined;
}

export interface Registration {
  readonly schedule: string;
  readonly nextTick: number | undefined;
  /** Whether the record was left by another schedule. */
  readonly isNew: boolean;
}

export interface JobPrimitive {
  readonly name: string;
  readonly rules: KindRules;
  /** As for a `Waitable`. */
  readonly shard?: string | undefined;
  claimTick(claim: Claim, request: TickRequest): Promise<TickAnswer>;
  renewRun(claim: Claim, tick: number, leaseMs: number): Promise<boolean>;
  /** Without an outcome the work never began, and the attempt does not count. Safe to repeat. */
  endRun(claim: Claim, tick: number, outcome: JobOutcome | undefined): Promise<Release>;
  /** Wakes the listener when a run starts or ends. */
  listen(claim: Claim, listener: Listener): () => void;
  /** With a `registration`, it first gives the job that schedule, and sets `since` if that is new or missing. */
  read(registration?: Registration): Promise<JobRecord>;
}

export function describeRun(run: Omit<EndedRun, 'outcome'>): JobRunner {
  const { owner, tick, attempt, startedAt, endedAt } = run;
  return {
    ...partyOf(owner),
    tick: new Date(tick),
    attempt,
    startedAt: new Date(startedAt),
    durationMs: endedAt - startedAt,
  };
}
