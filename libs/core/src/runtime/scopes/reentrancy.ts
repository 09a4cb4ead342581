import { LockUsageError } from '../../model/errors.js';
import { type Claim, type Primitive, RELEASED } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import { unlessAborted } from '../abort.js';
import type { AcquireRequest } from '../acquirer.js';
import { Acquisition } from '../leases/acquisition.js';
import { GONE, Lease } from '../leases/lease.js';
import type { Runtime } from '../runtime.js';
import type { Guard } from './scope-mutex.js';

/** One call that re-enters a lock which its scope holds already, as `outer`. */
export class Reentrancy {
  private readonly request: AcquireRequest;

  constructor(
    private readonly runtime: Runtime,
    private readonly outer: Acquisition,
    private readonly wanted: Primitive,
    private readonly asked: AcquireRequest,
    private readonly isStillAwaited: () => Promise<boolean>,
  ) {
    // The client's default must not lengthen a lease that the holder has chosen.
    const { leaseMs, watchdogMs, holdAtLeastMs } = asked.options;
    const isDefault = leaseMs === runtime.settings.defaultLeaseMs && watchdogMs === undefined;
    const renewMs =
      isDefault && (outer.renewMs || Math.min(asked.renewMs, outer.lease.claim.leaseMs));
    this.request = renewMs
      ? { ...asked, renewMs, leaseMs: Math.max(renewMs, holdAtLeastMs) }
      : asked;
  }

  async run(): Promise<Acquisition | null> {
    const { runtime, outer, wanted, request } = this;
    const { lease } = outer;
    const [held, access] = [lease.primitive.rules.access, wanted.rules.access!];
    request.signal?.throwIfAborted();
    lease.assertNotLost();
    if (held === 'shared' && access === 'exclusive') return this.upgrade();
    const demand = wanted.rules.reenter?.(wanted.name, lease.primitive.rules, lease.grant);
    // Readers never wait for each other, so they need a mutex only inside a writer.
    const mutex = held === 'shared' ? outer.guard?.mutex : outer.mutex;
    if (!mutex) return this.reenter(lease);

    const claim = runtime.acquirer.claim({ ...request, leaseMs: Infinity });
    if (!mutex.tryLock(claim, access)) {
      const target = mutex.waitable(access);
      if (!(await runtime.localQueues.wait(target, claim, request, Boolean))) return null;
      // The holder may have moved on meanwhile, as when another branch of a `Promise.all` has failed.
      if (!(await this.isStillAwaited()) || !outer.isOpen || lease.detectLoss()) {
        mutex.unlock(claim);
        return runtime.acquirer.acquire(wanted, this.asked);
      }
    }
    const guard = { mutex, claim };
    return held === access
      ? this.reenter(lease, guard, demand === 'stricter')
      : this.downgrade(guard);
  }

  private async reenter(lease: Lease, guard?: Guard, isStricter = false): Promise<Acquisition> {
    const acquisition = new Acquisition(lease, this.request, guard);
    try {
      await unlessAborted(lease.refresh(this.request.leaseMs), this.request.signal);
      if (isStricter) acquisition.stricter = await this.stricterAcquisition(lease);
      return acquisition;
    } catch (error) {
      acquisition.release().catch(ignore);
      throw error;
    }
  }

  private async stricterAcquisition(lease: Lease): Promise<Acquisition> {
    const { runtime, wanted, request } = this;
    // The claim belongs to the outer lease, which alone releases it.
    const primitive: Primitive = Object.assign(Object.create(wanted) as Primitive, {
      release: async () => RELEASED,
      renew: async (claim: Claim, ms: number) =>
        !lease.detectLoss() && wanted.renew(claim, ms, lease.holders.length),
    });
    const grant = { sentAt: runtime.clock.now(), fencingToken: undefined, turn: undefined };
    const renewal = primitive.renew(lease.claim, request.leaseMs, 0);
    if (!(await unlessAborted(renewal, request.signal))) throw lease.lose(GONE);
    const own = new Lease(runtime, primitive, lease.claim, grant, request.leaseMs);
    return new Acquisition(own, request);
  }

  /** A reader inside a writer gets a lease of its own, which may outlive the writer's. */
  private async downgrade(guard: Guard): Promise<Acquisition | null> {
    const { runtime, outer, wanted, request } = this;
    const claim = runtime.acquirer.claim(request, outer.lease.claim.owner);
    let acquisition: Acquisition | null = null;
    try {
      return (acquisition = await runtime.queues.wait(wanted, claim, request, (grant, granted) => {
        return new Acquisition(new Lease(runtime, wanted, granted, grant), request, guard);
      }));
    } finally {
      if (!acquisition) guard.mutex.unlock(guard.claim);
    }
  }

  /** Only a reader that is alone inside a writer may write: any other wait could never end. */
  private upgrade(): Promise<Acquisition> {
    const { runtime, outer, wanted, request } = this;
    const writer = runtime.acquirer.heldIn(request.scope, wanted, 'exclusive');
    const claim = runtime.acquirer.claim(request);
    const reader = outer.guard?.claim;
    if (reader && writer?.mutex.tryUpgrade(claim, reader)) {
      return this.reenter(writer.lease, { mutex: writer.mutex, claim });
    }
    throw new LockUsageError(
      `The read lock ${JSON.stringify(wanted.name)} cannot be upgraded to a write lock. ` +
        'Release it first, or take the write lock from the start.',
    );
  }
}
