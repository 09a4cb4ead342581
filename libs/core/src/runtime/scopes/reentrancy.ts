import { LockUsageError } from '../../model/errors.js';
import type { Settings } from '../../model/settings.js';
import type { Primitive } from '../../model/store.js';
import { ignore } from '../../model/support.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import { unlessAborted } from '../abort.js';
import type { Acquirer } from '../acquirer.js';
import { Acquisition } from '../leases/acquisition.js';
import { GONE, type Lease } from '../leases/lease.js';
import { StricterLease } from '../leases/stricter-lease.js';
import { waitInMemory } from '../waiting/wait-in-memory.js';
import type { NestedCall } from './lock-scope.js';
import { Guard } from './scope-mutex.js';

export const START_AGAIN = Symbol('the holder has moved on');

export interface ReentrancyServices {
  readonly acquirer: Acquirer;
  readonly deadlines: DeadlineQueue;
  readonly settings: Pick<Settings, 'defaultLeaseMs'>;
}

/** One call that re-enters a lock which its scope holds already, as `outer`. */
export class Reentrancy {
  private readonly call: NestedCall;

  constructor(
    private readonly services: ReentrancyServices,
    private readonly outer: Acquisition,
    private readonly wanted: Primitive,
    asked: NestedCall,
  ) {
    // The client's default must not lengthen a lease that the holder has chosen.
    const { leaseMs, watchdogMs, holdAtLeastMs } = asked.options;
    const isDefault = leaseMs === services.settings.defaultLeaseMs && watchdogMs === undefined;
    const renewMs =
      isDefault && (outer.renewMs || Math.min(asked.renewMs, outer.lease.claim.leaseMs));
    this.call = renewMs ? { ...asked, renewMs, leaseMs: Math.max(renewMs, holdAtLeastMs) } : asked;
  }

  async run(
    isStillAwaited: () => Promise<boolean>,
  ): Promise<Acquisition | null | typeof START_AGAIN> {
    const { outer, wanted, call } = this;
    const { lease } = outer;
    const [held, access] = [lease.primitive.rules.access, wanted.rules.access!];
    call.signal?.throwIfAborted();
    lease.assertNotLost();
    if (held === 'shared' && access === 'exclusive') return this.upgrade();
    const demand = wanted.rules.reenter?.(wanted.name, lease.primitive.rules, lease.grant);
    // Readers never wait for each other, so they need a mutex only inside a writer.
    const mutex = held === 'shared' ? outer.links?.guard?.mutex : outer.mutex;
    if (!mutex) return this.reenter(lease);

    const guard = new Guard(mutex, access);
    if (!mutex.tryLock(guard)) {
      const { deadlines } = this.services;
      if (!(await waitInMemory(deadlines, call, (admit) => mutex.enqueue(guard, admit))))
        return null;
      // The holder may have moved on meanwhile, as when another branch of a `Promise.all` has failed.
      if (!(await isStillAwaited()) || !outer.isOpen || lease.detectLoss()) {
        guard.unlock();
        return START_AGAIN;
      }
    }
    return held === access
      ? this.reenter(lease, guard, demand === 'stricter')
      : this.downgrade(guard);
  }

  private async reenter(lease: Lease, guard?: Guard, isStricter = false): Promise<Acquisition> {
    const acquisition = new Acquisition(lease, this.call, guard);
    try {
      await unlessAborted(lease.refresh(this.call.leaseMs), this.call.signal);
      if (isStricter) acquisition.link({ stricter: await this.stricterAcquisition(lease) });
      return acquisition;
    } catch (error) {
      acquisition.release().catch(ignore);
      throw error;
    }
  }

  private async stricterAcquisition(outer: Lease): Promise<Acquisition> {
    const { wanted, call } = this;
    const sentAt = this.services.deadlines.clock.now();
    const renewal = wanted.renew(outer.claim, call.leaseMs, outer.holders.length);
    if (!(await unlessAborted(renewal, call.signal))) throw outer.lose(GONE);
    return new Acquisition(new StricterLease(outer, wanted, call.leaseMs, sentAt), call);
  }

  /** A reader inside a writer gets a lease of its own, which may outlive the writer's. */
  private async downgrade(guard: Guard): Promise<Acquisition | null> {
    const { acquirer } = this.services;
    const claim = { ...acquirer.claimFor(this.call), parentOwner: this.outer.lease.claim.owner };
    let acquisition: Acquisition | null = null;
    try {
      return (acquisition = await acquirer.acquire(this.wanted, this.call, claim, guard));
    } finally {
      if (!acquisition) guard.unlock();
    }
  }

  /** Only a reader that is alone inside a writer may write: any other wait could never end. */
  private upgrade(): Promise<Acquisition> {
    const { outer, wanted, call } = this;
    const writer = this.services.acquirer.heldIn(call.scope, wanted, 'exclusive');
    const reader = outer.links?.guard;
    if (reader && writer) {
      const guard = new Guard(writer.mutex, 'exclusive');
      if (writer.mutex.tryUpgrade(guard, reader)) return this.reenter(writer.lease, guard);
    }
    throw new LockUsageError(
      `The read lock ${JSON.stringify(wanted.name)} cannot be upgraded to a write lock. ` +
        'Release it first, or take the write lock from the start.',
    );
  }
}
