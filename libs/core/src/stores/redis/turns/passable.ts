// What a kind adds to the store's interface, so that its grants can be passed on in memory.

import type { Claim, Granted, Refused } from '../../../model/claim.js';
import type { Waitable } from '../../../model/store-queue.js';

/**
 * Who else wants a lock that is still held. `outsiders` take no turns: Redisson's clients, and
 * all who wait for a limiter.
 */
export type Contention = 'nobody' | 'processes' | 'outsiders';

export interface PassableGrant extends Granted {
  /** Redis has seen that nobody waits whom a hand-off in memory would pass unfairly. */
  readonly allowsLocalHandoff?: boolean;
}

export interface OutsiderRefusal extends Refused {
  /** The holder takes no turns, so this process has lost a race to it. */
  readonly isByOutsider?: boolean;
}

export interface Passable extends Waitable {
  readonly limit?: number | undefined;
  /** Renews the claim, records its label, and says who else waits. `undefined` proves that it is gone. */
  confirm(claim: Claim): Promise<Contention | undefined>;
}
