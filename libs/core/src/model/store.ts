// The seam between the runtime, which waits, renews and releases, and a store, which says what one
// try does. A store has no retry loop, and each of its calls settles in bounded time.

import { LockUnavailableError, LockUsageError } from './errors.js';
import type { LockInspection, LockKind } from './inspection.js';
import type { JobPrimitive } from './job-store.js';
import type { KindRules, WaitRules } from './kind-rules.js';

/** One request to the store. Its `owner` is unique, so a command that runs twice is harmless. */
export interface Claim {
  readonly owner: string;
  /** The first lease. `Infinity` for what has none: plain permits and latches. */
  readonly leaseMs: number;
  readonly permits: number;
  readonly label: string | undefined;
  /** When the caller asked, by the client's clock. */
  readonly askedAt: number;
  /** For shared access that is asked for inside exclusive access: the owner of that. */
  readonly parentOwner: string | undefined;
  /** It takes over from a ticket, so it does not use up its process's place in the store's queue. */
  readonly isAdoption?: boolean | undefined;
}

/** How this process waits if it is refused. Unless it is `none`, the store may queue it. */
export type WaitMode = 'none' | 'subscribed' | 'polling';

/** How this process goes on after a release. `local`: its next attempt is right behind. */
export type Handoff = WaitMode | 'local';

export interface Refused {
  readonly granted: false;
  /** When to try again, in case no wake-up arrives. */
  readonly retryInMs: number;
  /** Nobody holds it, and rivals got in each other's way. Even a caller who will not wait retries. */
  readonly isUndecided?: boolean;
  /** No later attempt can succeed, so even a caller with time left stops waiting. */
  readonly isFinal?: boolean;
}

export interface Granted {
  readonly granted: true;
  readonly fencingToken?: number;
  /** The store has seen that only clients that take turns are waiting: see `LocalHandoff`. */
  readonly allowsLocalHandoff?: boolean;
  /** The store keeps this process queued for its next waiter, who should try after this long. */
  readonly nextRetryInMs?: number;
}

/** For kinds that keep one place for a process, and order the places by when the callers arrived. */
export interface Backlog {
  /** How long the claim's own caller has waited. */
  readonly waitedMs: number;
  /** How many callers of this process are waiting. */
  readonly count: number;
  /** How long the next of them has waited, if there is one. */
  readonly nextWaitedMs: number | undefined;
  /** An earlier caller whose attempt is in flight. Unless it was granted, this one must try again. */
  readonly previousOwner: string | undefined;
}

/** Who else wants a lock that is still held. `outsiders` take no turns, like Redisson's clients. */
export type Contention = 'nobody' | 'processes' | 'outsiders';

export type Attempt = (Granted | Refused) & {
  /** It was sent more than once, and another copy may still reach the store. */
  readonly mayRunAgain?: boolean;
};

export interface Release {
  /** `false` proves that the claim did not hold. */
  readonly held: boolean;
  /** How long this process should leave the lock to others. `Infinity` changes no plan of its own. */
  readonly retryInMs: number;
}

export interface Listener {
  /** Try again within `afterMs`. A wake-up is never a grant. */
  wake(afterMs: number): void;
  /** Wake-ups arrive from now on, or do not. Either way one may have been missed. */
  setSubscribed(isSubscribed: boolean): void;
}

/** Anything that a caller can wait for. */
export interface Waitable {
  readonly name: string;
  /** `<family>:<name>` */
  readonly id: string;
  readonly rules: WaitRules;
  /** In a store whose parts fail over separately: the part that has it now. */
  readonly shard?: string | undefined;
  /** Tries once. A rejection means that the outcome is unknown, so the runtime releases the claim. */
  attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt>;
  /** Ends the claim, after `delayMs` if that is not 0. Safe to repeat. */
  release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release>;
  /** For kinds where each waiter has its own place: queues a claim that is not yet attempted. */
  readonly enqueue?: ((claim: Claim) => Promise<unknown>) | undefined;
  /**
   * For kinds whose grants allow local hand-off. Renews the claim, records its label, and says who
   * else waits. `undefined` proves that the lease is gone.
   */
  confirm?(claim: Claim): Promise<Contention | undefined>;
  /** Takes a claim that was refused out of the store's queue. */
  withdraw?(claim: Claim): Promise<unknown>;
  /** Starts wake-ups, and gives the way to stop them. It calls `listener` only after returning. */
  listen(claim: Claim, listener: Listener): () => void;
  /** For kinds that wake each claim on a channel of its own: what tells those channels apart. */
  channelKey?(claim: Claim): string;
}

/** Anything that is held under a lease. */
export interface Primitive extends Waitable {
  readonly rules: KindRules;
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

/** Several locks that one attempt takes together. It serves a single claim, and is not waited for. */
export interface AtomicMultiLock extends Waitable {
  /** After a refusal: the position of the first member that was busy. */
  readonly blocker: number;
  /** After a grant: each member's token. */
  readonly fencingTokens: readonly (number | undefined)[];
}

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
  readonly rules: KindRules;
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

/** What one long wait tells other processes. Releases exchange it as JSON, so only add to it. */
export interface WaitDetails {
  readonly label?: string | undefined;
  readonly wants: readonly (readonly [lockId: string, kind: string])[];
  /**
   * `call` tells the branches of one scope apart. `isEndless`: the lock is renewed, its holder awaits
   * this wait, and the wait has no limit.
   */
  readonly holds: readonly (readonly [lockId: string, call: string, isEndless?: boolean])[];
}

/** What has changed among the long waits of one process. It also shows that the process is alive. */
export interface WaitReport {
  /** Names the process. The id of each of its waits is this, a dot and a number. */
  readonly reporter: string;
  readonly added: readonly { id: string; waitedMs: number; details: WaitDetails }[];
  readonly ended: readonly string[];
  /** The waits to give back, with all that they wait for, directly or not. */
  readonly search: readonly string[] | 'all';
}

/** Times are by the store's clock. */
export interface RecordedWait {
  readonly id: string;
  /** Rises with each wait that the store records. */
  readonly order: number;
  readonly since: number;
  /** When its process last reported. */
  readonly reportedAt: number;
  readonly details: WaitDetails;
}

export interface RecordedWaits {
  readonly time: number;
  /** How many waits of the reporter the store has. */
  readonly ownCount: number;
  /** At least those that were searched for. */
  readonly waits: readonly RecordedWait[];
}

export interface Store {
  /** Only a limiter has a `limit`. */
  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row];
  /** Nothing if these members cannot be taken atomically. */
  atomicMultiLock?(members: readonly Primitive[]): AtomicMultiLock | undefined;
  exchangeWaits(report: WaitReport): Promise<RecordedWaits>;
  /** Calls `listener` when writes may have been lost. Gives how many releases a shard can lose. */
  onLeasesInDoubt?(listener: () => void): number;
  ping(): Promise<void>;
  /** Says what does not work here, if only some kinds do. */
  findLimitation?(): Promise<string | undefined>;
  close(): void;
}

/** A failure whose outcome is known: the command had no effect, so there is nothing to undo. */
export class NoEffectError extends LockUnavailableError {}

/** A write that ran once, and is not safe to rely on. It must be undone, and no copy can run late. */
export class UnconfirmedError extends LockUnavailableError {}

/** The app has written to a held lock's key, so the store has given the key up. */
export class KeyCollisionError extends LockUsageError {}

export const closedError = (): Error => new LockUnavailableError('The lock client is closed');

export const GRANTED: Granted = { granted: true };
export const RELEASED: Release = { held: true, retryInMs: 0 };
export const NOT_HELD: Release = { held: false, retryInMs: 0 };
