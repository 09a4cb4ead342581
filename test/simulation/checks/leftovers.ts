import { type Attempt, type Claim, partyOf, engineOf } from '../../../libs/core/src/internal.js';
import type { TickAnswer, TickRequest } from '../../../libs/core/src/internal.js';
import type { Delivery } from '../world/network.js';
import type { Command } from '../world/server.js';
import type { Replica, World } from '../world/world.js';

/** The label of a call with `holdAtLeast`. If its lease is lost, it is meant to be left to expire. */
export const KEPT = 'kept';

const ENDS_A_CLAIM = new Set(['release', 'endRun', 'transfer']);
/** The commands that can start a lease, and how their answers say so. */
const GRANTS: Partial<Record<string, (answer: never) => boolean>> = {
  attempt: ({ granted }: Attempt) => granted,
  claimTick: ({ type }: TickAnswer) => type === 'granted',
  transfer: (isHeld: boolean) => isHeld,
};

/** The leases that a client may have been granted, and has not tried to release. */
export class Claims {
  /** Each is `<owner> <name>`. */
  readonly unreleased = new Set<string>();
  /** Names whose release woke nobody, because this client's next attempt was to follow it. */
  readonly unannounced = new Set<string>();

  onSend({ target, method, args }: Command): void {
    if (method === 'release' && args[1] === 'local') this.unannounced.add(target.name);
    else if (method === 'attempt' || method === 'withdraw') this.unannounced.delete(target.name);
    if (!ENDS_A_CLAIM.has(method)) return;
    const { owner } = args[0] as Claim;
    for (const name of target.name.split(',')) this.unreleased.delete(`${owner} ${name}`);
  }

  onSettled({ target, method, args }: Command, outcome: Delivery['outcome'], answer: unknown) {
    const isGrant = GRANTS[method];
    if (!isGrant || outcome === 'unsent') return;
    // It only gives a tick up, so even without an answer it has taken nothing.
    if (method === 'claimTick' && (args[1] as TickRequest).step === 'drop') return;
    const { owner, leaseMs, label } = args[method === 'transfer' ? 1 : 0] as Claim;
    const mayHold = outcome === 'unknown' || isGrant(answer as never);
    if (leaseMs === Infinity || label === KEPT || partyOf(owner).detached) return;
    for (const name of target.name.split(',')) {
      if (mayHold) this.unreleased.add(`${owner} ${name}`);
      else this.unreleased.delete(`${owner} ${name}`);
    }
  }
}

/** Once every caller has finished, and before the client closes, since that would tidy up. */
export function checkLeftovers({ server, report }: World, replica: Replica): void {
  const { id, connection, process } = replica;
  const engine = engineOf(replica.locks);
  const leftovers = {
    'a lease that it never released': connection.claims.unreleased.size > 0,
    'a release that no waiter has heard of': connection.claims.unannounced.size > 0,
    'a subscription': connection.subscriptions.size > 0,
    'a timer': engine.deadlines.all().length > 0,
    'a place among its multi-locks': engine.multiLocks.arrivals.size > 0,
    'a wait queue': engine.queues['byKey'].size > 0,
    // After a time-out the place may be left to expire.
    "a place in the store's queue": !connection.hasTimedOut && server.queued().includes(id),
  };
  for (const [what, isLeft] of Object.entries(leftovers)) {
    if (isLeft) report.fail('leftovers', `${process.name} left ${what}`);
  }
}
