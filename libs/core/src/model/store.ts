// The seam between the runtime, which waits, renews and releases, and a store, which says what one
// try does. A store has no retry loop, and each of its calls settles in bounded time.

import type { Claim, Claimable, Granted, Refused } from './claim.js';
import type { LockInspection, LockKind } from './inspection.js';
import type { JobPrimitive } from './job-store.js';
import type { KindRules } from './kind-rules.js';
import type { RecordedWaits, WaitReport } from './recorded-waits.js';
import type { LocalQueue, StoreQueue, Waitable } from './store-queue.js';

/** Anything that is held under a lease. */
export interface Primitive extends Waitable {
  /**
   * Records the hold count, and makes the lease at least `leaseMs` (0 leaves it as it is).
   * `false` proves that the lease is gone; a rejection proves nothing. Never recreates a lease.
   */
  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean>;
  /**
   * For kinds that can be detached. Gives what `from` holds to `to`, under the lease of `to`, and
   * says whether `to` holds it now. Safe to repeat.
   */
  transfer?(from: Claim, to: Claim): Promise<boolean>;
  /** For a limiter: how many may hold it. */
  readonly limit?: number | undefined;
}

export interface LockPrimitive extends Primitive {
  /** Describes whatever lock has this name, of any kind. */
  inspect(): Promise<LockInspection>;
  forceUnlock(): Promise<boolean>;
  /** For kinds with fencing tokens: the latest one, or 0. */
  lastToken?(): Promise<number>;
}

/** The answer for several locks that one attempt takes together. */
export type MultiAttempt =
  | (Granted & { readonly fencingTokens: readonly (number | undefined)[] })
  /** `blocker` is the position of the first member that was busy. */
  | (Refused & { readonly blocker: number });

/** A number in the store. Each `changeId` is unique, and is applied once. */
export interface CounterPrimitive extends Waitable {
  trySet(count: number, changeId: string): Promise<boolean>;
  count(): Promise<number>;
  delete(changeId: string): Promise<boolean>;
}

export interface PermitCounter extends CounterPrimitive {
  add(permits: number, changeId: string): Promise<void>;
  /** Deletes it after `ms`, or never if that is `Infinity`. Says whether that changed anything. */
  expire(ms: number, changeId: string): Promise<boolean>;
  /** -2 if it does not exist, and -1 if it has no expiry. */
  timeToLive(): Promise<number>;
}

/** Its `release` only takes back a grant that the caller never saw. Callers `add`. */
export interface SemaphorePrimitive extends PermitCounter {
  drain(changeId: string): Promise<number>;
}

export interface PermitPrimitive extends Primitive, PermitCounter {
  acquired(): Promise<number>;
  /** Available and acquired permits together. */
  total(): Promise<number>;
  setTotal(permits: number, changeId: string): Promise<void>;
}

/** An attempt is granted when the count is 0. */
export interface LatchPrimitive extends CounterPrimitive {
  countDown(changeId: string): Promise<void>;
}

/** What each row of the kind registry opens. */
export interface Primitives extends Record<LockKind | 'redOnAllNodes' | 'leader', LockPrimitive> {
  semaphore: SemaphorePrimitive;
  fairSemaphore: SemaphorePrimitive;
  permit: PermitPrimitive;
  fairPermit: PermitPrimitive;
  latch: LatchPrimitive;
  job: JobPrimitive;
}

export interface Store {
  /** Only a limiter has a `limit`. */
  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row];
  /** Called when callers begin to wait for a lock of this kind. */
  openQueue(rules: KindRules, queue: LocalQueue): StoreQueue;
  /** Nothing if these members cannot be taken atomically. */
  atomicMultiLock?(members: readonly Primitive[]): Claimable<MultiAttempt> | undefined;
  exchangeWaits(report: WaitReport): Promise<RecordedWaits>;
  /** Calls `listener` when writes may have been lost. */
  onLeasesInDoubt?(listener: () => void): void;
  /** How many of a shard's latest releases can be among those writes. */
  readonly maxLostReleases?: number;
  ping(): Promise<void>;
  /** Says what does not work here, if only some kinds do. */
  findLimitation?(): Promise<string | undefined>;
  close(): void | Promise<void>;
}
