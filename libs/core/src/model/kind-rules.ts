// What the runtime asks of a kind. The rules are the same on Redis and in memory.

import type { LockInspection } from './inspection.js';
import type { Claim, Handoff, WaitMode } from './store.js';

export type Access = 'exclusive' | 'shared';

export interface WaitRules {
  readonly kind: string;
  /** Claims with the same key wait in one queue in this process, and only the first tries. */
  queueKey(id: string, claim: Claim): string;
  readonly retry: RetryPolicy;
  readonly handoff: HandoffPolicy;
  /** Java gives no head start, so a lone caller that has lost races to it skips some of its own. */
  readonly makesUpForLostRaces?: boolean;
}

export interface KindRules extends WaitRules {
  /** Kinds of one family exclude and re-enter each other. Multi-locks sort by it: never rename one. */
  readonly family: string;
  /** How it is held. A kind without one is never re-entered. */
  readonly access?: Access;
  /** Several may hold it at once, so a waiter waits for no holder in particular. */
  readonly hasSeveralHolders?: boolean;
  /** It is meant to be held for long, so that is never logged. */
  readonly isLongLived?: boolean;
  /** Of two members of a multi-lock that are the same lock, the stronger is kept. Default 0. */
  readonly strength?: number;
  /**
   * Throws if the held lease cannot serve this kind. `stricter`: it can, but this kind asks more of
   * each renewal, so the nested call is also renewed, and can be lost, on its own.
   */
  reenter?(name: string, held: KindRules, grant: { fencingToken?: number }): 'stricter' | void;
  /** What `remainTimeToLive()` reports, if that is not the lease of the whole lock. */
  remainingLeaseMs?(inspection: LockInspection): number;
}

/** `wasRefused` says whether the store has refused this queue since it last let everybody in. */
export interface RetryPolicy {
  /** Whether a newcomer tries while the attempts of others are in flight. */
  triesInParallel(wasRefused: boolean): boolean;
  /**
   * Who else may be able to enter, once one waiter has been granted. With `'next'` the queue
   * remembers that it was refused, so `triesInParallel` can keep it to one attempt at a time.
   */
  afterGrant(wasRefused: boolean): 'nobody' | 'next' | 'everybody';
}

/** A run of grants within one process, during which other processes wait. */
export interface Turn {
  readonly startedAt: number;
  readonly grants: number;
}

export interface HandoffPolicy {
  /** An attempt is sent with each release, even if others are in flight. See `Backlog`. */
  readonly overlapsAttempts?: boolean;
  /** The turn of a new grant, given the turn that it continues. Nothing if there are no turns. */
  turnOfGrant(continued: Turn | undefined, time: number): Turn | undefined;
  /** Who follows a release, while this process has a waiter whose lease would be `nextLeaseMs`. */
  choose(
    released: { readonly turn: Turn | undefined; readonly leaseEndsAt: number },
    waiting: { readonly mode: WaitMode; readonly nextLeaseMs: number },
    time: number,
  ): Handoff;
}
