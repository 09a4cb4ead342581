// What a kind adds to the store's interface, so that its grants can be passed on in memory.

import type { Claim, Granted, Refused } from '../../../model/claim.js';
import type { Waitable } from '../../../model/store-queue.js';

/**
 * Who else wants a lock that is still held. `outsiders` take no turns: Redisson's clients, and
 * all who wait for a limiter.
 */
export type Contention = 'nobody' | 'processes' | 'outsiders';

/** Fencing tokens that are kept for this process's next callers, from `next` up to `last`. */
export interface TokenBlock {
  readonly next: number;
  readonly last: number;
}

export interface Confirmed {
  readonly contention: Contention;
  readonly spareTokens?: TokenBlock | undefined;
}

export interface PassableGrant extends Granted {
  /** Redis has seen that nobody waits whom a hand-off in memory would pass unfairly. */
  readonly allowsLocalHandoff?: boolean;
  readonly spareTokens?: TokenBlock | undefined;
}

export interface OutsiderRefusal extends Refused {
  /** The holder takes no turns, so this process has lost a race to it. */
  readonly isByOutsider?: boolean;
}

export interface Passable extends Waitable {
  readonly limit?: number | undefined;
  /**
   * Renews the claim, records its label and `token`, and says who else waits. A fenced lock also
   * draws tokens for `successors`. `undefined` proves that the lease is gone.
   */
  confirm(
    claim: Claim,
    token: number | undefined,
    successors: number,
  ): Promise<Confirmed | undefined>;
  /** For a fenced lock whose claim is about to be released: no token after `lastUsed` was given out. */
  returnTokens?(claim: Claim, lastUsed: number): Promise<unknown>;
}
