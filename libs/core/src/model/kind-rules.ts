// What the runtime asks of a kind. The rules are the same in every store.

import type { Claim } from './claim.js';
import type { LockInspection } from './inspection.js';

export type Access = 'exclusive' | 'shared';

/**
 * How many of a wait queue's callers can enter together, and so how many attempt together.
 *
 * - `one`: a grant leaves no room for another.
 * - `inOrder`: several fit, and each must be served before the next asks.
 * - `several`: they attempt together until the store refuses one, and then one after another.
 * - `all`: what lets one in lets all in.
 */
export type Admits = 'one' | 'inOrder' | 'several' | 'all';

export interface KindRules {
  readonly kind: string;
  /** Kinds of one family exclude and re-enter each other. Multi-locks sort by it: never rename one. */
  readonly family: string;
  readonly admits: Admits;
  /** Claims with the same key wait in one queue in this process. By default it is the lock's id. */
  queueKey?(id: string, claim: Claim): string;
  /** How it is held. A kind without one is never re-entered. */
  readonly access?: Access;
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

/** As a limiter has: each holder is exclusive in its own slot, and a waiter takes any slot. */
export function hasSeveralSlots({ access, admits }: KindRules): boolean {
  return access === 'exclusive' && admits !== 'one';
}
