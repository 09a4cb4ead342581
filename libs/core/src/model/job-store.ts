// What the runtime asks of a store for jobs. Times are the store's, in milliseconds since 1970.

import type { JobOutcome, JobOverlap, JobSkipReason } from './jobs.js';
import type { KindRules } from './kind-rules.js';
import type { Claim, Listener, Release } from './store.js';

/** A run that has ended with attempts left is kept for its retry this long, before later ticks go on. */
export const RETRY_GRACE_MS = 1000;

export interface TickRequest {
  readonly tick: number;
  readonly overlap: JobOverlap;
  readonly attempts: number;
  /** Earlier claims of the same call, which may have been granted without the caller hearing of it. */
  readonly formerOwners: readonly string[];
}

export type TickAnswer = { readonly time: number; readonly mayRunAgain?: boolean } & (
  | { readonly type: 'granted'; readonly attempt: number; readonly fencingToken: number }
  /** `early`: the tick is not due. `standby`: it runs elsewhere, and may need another attempt. */
  | { readonly type: 'early' | 'standby' | 'queued'; readonly retryInMs: number }
  | { readonly type: 'skipped'; readonly reason: JobSkipReason }
);

/** A tick that has been claimed, and has neither succeeded nor used up its attempts. */
export interface RunRecord {
  readonly tick: number;
  /** 0 if its only claim was given back before the work began. */
  readonly attempt: number;
  readonly attempts: number;
  /** Nothing once its runner has reported its end. */
  readonly owner: string | undefined;
  readonly startedAt: number;
  /** Once this has passed, the run is waiting for its next attempt. */
  readonly expiresAt: number;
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
  /** When the job was first scheduled. */
  readonly since: number | undefined;
  /** The latest tick that was claimed or skipped. */
  readonly tick: number | undefined;
  readonly runs: readonly RunRecord[];
  readonly last: EndedRun | undefined;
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
  /** Wakes the listener when a run ends. */
  listen(claim: Claim, listener: Listener): () => void;
  /** `register` sets `since`, unless it is set. */
  read(register: boolean): Promise<JobRecord>;
}
