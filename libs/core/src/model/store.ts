// The seam between the engine, which waits, renews and releases, and a store, which says what one
// try does. A store has no timers and no retry loops, and each of its calls settles in bounded time.

import { LockUnavailableError } from './errors.js';
import type { LockInspection, LockKind } from './inspection.js';

/** One acquisition. Its `owner` is unique, which makes a command that runs twice harmless. */
export interface Claim {
  readonly owner: string;
  /** The first lease. `Infinity` for what has none: plain permits and latches. */
  readonly leaseMs: number;
  readonly permits: number;
  readonly label: string | undefined;
  /** When the caller asked, by `performance.now()`. */
  readonly askedAt: number;
  /** For a read lock asked for inside a write lock: the writer's owner. */
  readonly under: string | undefined;
}

/** What this process does if it is refused. One that stays may be queued in the store. */
export type Stay = 'leaves' | 'listens' | 'polls';

/** Who follows a release. `keeps` means that this process's next attempt is right behind it. */
export type Succession = Stay | 'keeps';

export type Attempt =
  | { readonly granted: true; readonly fencingToken?: number }
  | { readonly granted: false; /** In case no wake-up arrives. */ readonly retryInMs: number };

export interface Release {
  /** `false` proves that the claim did not hold. */
  readonly held: boolean;
  /** How long this process should leave the lock to others. */
  readonly retryInMs: number;
}

export interface Listener {
  /** Try again within `afterMs`. A wake-up is never a grant. */
  wake(afterMs: number): void;
  /** Wake-ups arrive from now on, or do not. Either way one may have been missed. */
  setHearing(hearing: boolean): void;
}

/** Anything that a caller can wait for. */
export interface Waitable {
  readonly name: string;
  readonly kind: string;
  /** Equal for all that share a queue in the process, and that re-enter each other. */
  readonly id: string;
  /** How many waiters one change of state can let in. */
  readonly admits: 'one' | 'some' | 'all';
  /** Each waiter queues in the store, so none may wait behind another in the process. */
  readonly queuesInStore?: boolean;
  /** The store passes it from process to process, and honours `keeps`. */
  readonly takesTurns?: boolean;
  /** Tries once. A rejection means that the outcome is unknown, so the engine releases the claim. */
  attempt(claim: Claim, stay: Stay): Promise<Attempt>;
  /** Ends the claim, after `lingerMs` if that is not 0. Safe to repeat. */
  release(claim: Claim, next: Succession, lingerMs: number): Promise<Release>;
  /** Removes what attempts that stayed have left in the store. */
  withdraw?(claim: Claim): Promise<unknown>;
  /** Starts wake-ups, and gives the way to stop them. */
  listen(claim: Claim, listener: Listener): () => void;
}

/** Anything that is held under a lease. */
export interface Primitive extends Waitable {
  readonly kind: LockKind | 'permit';
  /** For a read lock the `id` of its write lock, and the other way round. */
  readonly counterpart?: string;
  /**
   * Records the hold count, and makes the lease at least `leaseMs` (0 leaves it as it is).
   * `false` proves that the hold is gone; a rejection proves nothing. Never recreates a hold.
   */
  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean>;
}

export interface LockPrimitive extends Primitive {
  readonly kind: LockKind;
  /** Describes whatever lock has this name, of any kind. */
  inspect(): Promise<LockInspection>;
  forceUnlock(): Promise<boolean>;
}

/** Several locks that one atomic try takes together. It serves a single claim. */
export interface Joint extends Waitable {
  /** After a refusal: the position of the first member that was busy. */
  readonly blocker: number;
  /** After a grant: each member's token. */
  readonly fencingTokens: readonly (number | undefined)[];
}

/** A number of permits. Each `changeId` is unique, and is applied once. */
export interface PermitCounter {
  trySet(permits: number, changeId: string): Promise<boolean>;
  add(permits: number, changeId: string): Promise<void>;
  available(): Promise<number>;
  delete(changeId: string): Promise<boolean>;
}

/** Its `release` only takes back a grant that the caller never saw. Callers `add`. */
export interface SemaphorePrimitive extends Waitable, PermitCounter {
  drain(changeId: string): Promise<number>;
}

export interface PermitPrimitive extends Primitive, PermitCounter {
  acquired(): Promise<number>;
}

/** An attempt is granted when the count is 0. */
export interface LatchPrimitive extends Waitable {
  trySet(count: number, changeId: string): Promise<boolean>;
  countDown(changeId: string): Promise<void>;
  count(): Promise<number>;
  delete(changeId: string): Promise<boolean>;
}

export interface Store {
  lock(kind: Exclude<LockKind, 'red'>, name: string): LockPrimitive;
  redLock(name: string, quorum: 'majority' | 'all'): LockPrimitive;
  /** Nothing if these members cannot be taken atomically. */
  joint?(members: readonly Primitive[]): Joint | undefined;
  semaphore(name: string): SemaphorePrimitive;
  permits(name: string): PermitPrimitive;
  latch(name: string): LatchPrimitive;
  ping(): Promise<void>;
  close(): void;
}

/** A failure whose outcome is known: the command had no effect, so there is nothing to undo. */
export class NoEffectError extends LockUnavailableError {}

export const GRANTED: Attempt = { granted: true };
export const RELEASED: Release = { held: true, retryInMs: 0 };
export const NOT_HELD: Release = { held: false, retryInMs: 0 };
