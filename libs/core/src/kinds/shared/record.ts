// All that a store knows of one name. Releases exchange it as JSON, so only add to it.
// Times are the store's, in milliseconds since 1970.

import type { LockKind } from '../../model/inspection.js';
import type { EndedRun, RunRecord } from '../../model/job-store.js';
import type { RecordedWait } from '../../model/recorded-waits.js';

/** One lease on a lock, on a limiter or on expiring permits. */
export interface Holder {
  readonly owner: string;
  readonly kind: LockKind | 'permit';
  readonly label?: string | undefined;
  readonly grantedAt: number;
  readonly expiresAt: number;
  readonly holdCount: number;
  readonly fencingToken?: number | undefined;
  readonly permits?: number;
}

/** A process that waits. It has one for each kind, and for each number of permits. */
export interface Place {
  readonly kind: 'fair' | 'read' | 'write' | 'limiter' | 'permits';
  readonly client: string;
  readonly permits?: number;
  /** Lower goes first. */
  readonly order: number;
  readonly expiresAt: number;
  /** For a limiter: the limit of its earliest caller, and how many callers it stands for. */
  readonly limit?: number;
  readonly callers?: number;
  /** There is room for it, which it must take before `expiresAt`. */
  readonly isOffered?: boolean;
}

/** The answer to a change of a count, for a repeat of that change to find. */
export interface Receipt {
  readonly id: string;
  readonly answer: number;
  readonly expiresAt: number;
}

export interface JobState {
  schedule?: string;
  since?: number;
  /** The first tick of `schedule` that has not been taken, or 0 if there is none. */
  next?: number;
  /** The same of a former schedule, if it was due before the change. */
  former?: number | undefined;
  tick?: number;
  /** The latest tick that waits for a run to end. */
  queued?: number;
  last?: EndedRun;
  lastToken: number;
  runs: readonly RunRecord[];
}

export interface LockRecord {
  readonly holders: readonly Holder[];
  readonly places: readonly Place[];
  /** The owners that wait for a fair kind, in arrival order. Each of their processes has a place. */
  readonly queue: readonly string[];
  /** The processes that wait for their turn at an exclusive lock. It ends when the lock is free. */
  readonly turns: readonly string[];
  /** A released lock is kept for the process whose turn it is. */
  readonly reservation?: { readonly client: string; readonly expiresAt: number } | undefined;
  /** The latest fencing token. */
  readonly token?: { readonly value: number; readonly expiresAt?: number | undefined } | undefined;
  /** The limit that a limiter's latest holder brought. */
  readonly limit?: number | undefined;
  /** A semaphore's available permits, or a latch's count. */
  readonly count?: { readonly value: number; readonly expiresAt?: number | undefined } | undefined;
  readonly receipts: readonly Receipt[];
  readonly job?: Readonly<JobState> | undefined;
  /** Someone with no place may be waiting, as for a latch or for a run. A wake-up clears it. */
  readonly isWatched?: true | undefined;
  /** The long waits that the deadlock detector has recorded. */
  readonly waits: readonly RecordedWait[];
}

export const EMPTY_RECORD: LockRecord = {
  holders: [],
  places: [],
  queue: [],
  turns: [],
  receipts: [],
  waits: [],
};

/** `wakes`: someone waits whom the change may let in. */
export type Outcome<Answer> = readonly [record: LockRecord, answer: Answer, wakes?: boolean];

/** It is given a record from which all that has lapsed by `now` is gone. It is safe to repeat. */
export type Rule<Request, Answer> = (
  record: LockRecord,
  request: Request,
  now: number,
) => Outcome<Answer>;

/** A rule refuses the request. The message is a sentence that lacks its subject, the name. */
export class Misuse extends Error {}

export function isAwaited({ places, turns, isWatched }: LockRecord): boolean {
  return places.length > 0 || turns.length > 0 || isWatched === true;
}
