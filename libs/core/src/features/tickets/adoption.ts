import { NOT_HELD, RELEASED } from '../../model/claim.js';
import type { Attempt, Claim, Claimable, Release } from '../../model/claim.js';
import { LockLostError } from '../../model/errors.js';
import type { ResolvedOptions, Settings } from '../../model/settings.js';
import type { Primitive } from '../../model/store.js';
import type { Ticket } from '../../model/ticket.js';
import type { Acquirer } from '../../runtime/acquirer.js';
import { Acquisition } from '../../runtime/leases/acquisition.js';
import type { Handle } from '../../runtime/leases/handle.js';
import type { Leases } from '../../runtime/leases/leases.js';
import type { Locker } from '../../runtime/locker.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';

interface Dependencies {
  readonly locker: Pick<Locker, 'acquireBy'>;
  readonly acquirer: Pick<Acquirer, 'claimFor' | 'tryOnce'>;
  readonly leases: Pick<Leases, 'start'>;
  readonly deadlines: DeadlineQueue;
  readonly settings: Pick<Settings, 'watchdogMs'>;
}

/** Takes locks over from their tickets. */
export class Adopter {
  /** By the ticket's owner id: the claims of calls that got no answer, each for one lease. */
  readonly failed = new Map<string, Set<Claim>>();

  constructor(private readonly dependencies: Dependencies) {}

  adopt(primitive: Primitive, ticket: Ticket, options: ResolvedOptions): Promise<Handle> {
    const { locker, acquirer, leases, settings } = this.dependencies;
    return locker.acquireBy(primitive, options, async (call) => {
      const claim = { ...acquirer.claimFor(call), isAdoption: true };
      const adoption = new Adoption(primitive, ticket, this, settings.watchdogMs);
      const outcome = await acquirer.tryOnce(adoption, claim, call, (grant, provenAt) => {
        return new Acquisition(leases.start(primitive, claim, grant, provenAt), call);
      });
      if (outcome.granted) return outcome.held;
      throw new LockLostError(
        primitive.name,
        'its ticket has been adopted already, has expired, or the lock was forced open',
      );
    });
  }

  rememberFailed({ claim: { owner } }: Ticket, claim: Claim): void {
    const failed = this.failed.get(owner) ?? new Set();
    this.failed.set(owner, failed.add(claim));
    this.dependencies.deadlines.after(claim.leaseMs, () => {
      if (failed.delete(claim) && failed.size === 0) this.failed.delete(owner);
    });
  }
}

/** One call's transfer from a ticket. If its outcome is unknown, the release gives the lock back. */
export class Adoption implements Claimable {
  readonly name: string;
  private wasGivenBack = false;

  constructor(
    private readonly primitive: Primitive,
    private readonly ticket: Ticket,
    private readonly adopter: Pick<Adopter, 'failed' | 'rememberFailed'>,
    private readonly watchdogMs: number,
  ) {
    this.name = primitive.name;
  }

  async attempt(claim: Claim): Promise<Attempt> {
    const { fencingToken } = this.ticket.contents;
    // An earlier call of this client that failed may have the lock, and not have given it back yet.
    const failed = this.adopter.failed.get(this.ticket.claim.owner) ?? [];
    for (const from of [...failed, this.ticket.claim]) {
      if (await this.primitive.transfer!(from, claim)) return { granted: true, fencingToken };
    }
    return { granted: false, retryInMs: 0 };
  }

  async release(claim: Claim): Promise<Release> {
    // Each transfer renews the ticket, so repeats would keep it for a minute past its lease.
    if (this.wasGivenBack && !(await this.primitive.renew(claim, 0, 1))) return NOT_HELD;
    if (!this.wasGivenBack) this.adopter.rememberFailed(this.ticket, claim);
    this.wasGivenBack = true;
    // Another worker may have been refused meanwhile, and then nobody will come for the ticket.
    const leaseMs = Math.min(this.ticket.claim.leaseMs, this.watchdogMs);
    const ticket = { ...this.ticket.claim, leaseMs };
    return (await this.primitive.transfer!(claim, ticket)) ? RELEASED : NOT_HELD;
  }
}
