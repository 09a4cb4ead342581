import { LockLostError, LockUsageError } from '../../model/errors.js';
import type { WaitRules } from '../../model/kind-rules.js';
import { NOT_HELD, RELEASED } from '../../model/store.js';
import type { Attempt, Claim, Primitive, Release, Waitable } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import { DETACHABLE_KINDS, issueTicket, type Ticket } from '../../model/ticket.js';
import type { Runtime } from '../../runtime/runtime.js';
import { NO_TURNS } from '../../runtime/waiting/handoff-policy.js';
import { ONE_AT_A_TIME } from '../../runtime/waiting/retry-policy.js';
import type { Acquisition } from '../../runtime/leases/acquisition.js';

const RULES: WaitRules = {
  kind: 'adoption',
  queueKey: (_id, { owner }) => owner,
  retry: ONE_AT_A_TIME,
  handoff: NO_TURNS,
};

/** Makes the ticket for a handle's acquisitions, or says why they cannot be detached. */
export function ticketFor(
  acquisitions: readonly Acquisition[],
  holdsAtLeast: boolean,
  leaseMs: number,
): Ticket {
  const { primitive, claim, grant, holders, keepUntil } = acquisitions[0]!.lease;
  const { name, limit, rules } = primitive;
  const refuse = (why: string): never => {
    throw new LockUsageError(`Lock ${JSON.stringify(name)} cannot be detached: ${why}`);
  };
  const kind = DETACHABLE_KINDS.find((it) => it === rules.kind && acquisitions.length === 1);
  if (!kind) return refuse('only reentrant and fenced locks, limiters and expiring permits can');
  if (holders.length > 1) refuse('it has been re-entered, and another call still relies on it');
  if (holdsAtLeast || keepUntil) refuse('it was taken with holdAtLeast');
  const { permits, label } = claim;
  const { fencingToken } = grant;
  return issueTicket({ kind, name, leaseMs, permits, limit, label, fencingToken });
}

/** By the ticket's owner id: the claims of calls to `adopt` that got no answer, for one lease. */
export type FailedAdoptions = Map<string, Set<Claim>>;

/** Takes a lock over from its ticket. If the outcome is unknown, the release gives it back. */
export class Adoption implements Waitable {
  readonly name: string;
  readonly id = 'adoption';
  readonly rules = RULES;
  readonly listen = (): (() => void) => ignore;
  private wasGivenBack = false;

  constructor(
    private readonly primitive: Primitive,
    private readonly ticket: Ticket,
    private readonly runtime: Runtime,
  ) {
    this.name = primitive.name;
  }

  async attempt(claim: Claim): Promise<Attempt> {
    const { fencingToken } = this.ticket.contents;
    // An earlier call of this client that failed may have the lock, and not have given it back yet.
    const failed = this.runtime.failedAdoptions.get(this.ticket.claim.owner) ?? [];
    for (const from of [...failed, this.ticket.claim]) {
      if (await this.primitive.transfer!(from, claim)) return { granted: true, fencingToken };
    }
    return { granted: false, retryInMs: 0 };
  }

  async release(claim: Claim): Promise<Release> {
    // Each transfer renews the ticket, so repeats would keep it for a minute past its lease.
    if (this.wasGivenBack && !(await this.primitive.renew(claim, 0, 1))) return NOT_HELD;
    if (!this.wasGivenBack) this.rememberFailed(claim);
    this.wasGivenBack = true;
    // Another worker may have been refused meanwhile, and then nobody will come for the ticket.
    const leaseMs = Math.min(this.ticket.claim.leaseMs, this.runtime.settings.watchdogMs);
    const ticket = { ...this.ticket.claim, leaseMs };
    return (await this.primitive.transfer!(claim, ticket)) ? RELEASED : NOT_HELD;
  }

  throwRefusal(): never {
    throw new LockLostError(
      this.name,
      'its ticket has been adopted already, has expired, or the lock was forced open',
    );
  }

  private rememberFailed(claim: Claim): void {
    const { failedAdoptions, deadlines } = this.runtime;
    const { owner } = this.ticket.claim;
    const failed = failedAdoptions.get(owner) ?? new Set();
    failedAdoptions.set(owner, failed.add(claim));
    deadlines.after(claim.leaseMs, () => {
      if (failed.delete(claim) && failed.size === 0) failedAdoptions.delete(owner);
    });
  }
}
