import type { AsyncResource } from 'node:async_hooks';
import type { LockCall } from '../model/events.js';
import type { Access } from '../model/kind-rules.js';
import type { ResolvedOptions } from '../model/settings.js';
import { type Claim, closedError, type Primitive, type Waitable } from '../model/store.js';
import { Acquisition } from './leases/acquisition.js';
import { Lease } from './leases/lease.js';
import type { Runtime } from './runtime.js';
import type { IsAwaitedBy } from './scopes/await-trace.js';
import { findAcquisition, type LockScope } from './scopes/lock-scope.js';
import { NestedCall } from './scopes/nested-call.js';
import type { Accept, WaitLimit } from './waiting/waiter.js';

/** One call, with its options turned into times. */
export interface AcquireRequest extends WaitLimit {
  /** What observers are told of it. */
  readonly call: LockCall;
  readonly options: ResolvedOptions;
  readonly scope: LockScope | undefined;
  /** Set for a call that has a scope, once it has begun. */
  readonly isAwaitedBy?: IsAwaitedBy;
  /** The caller's async context, in which its listeners and log lines run. */
  readonly callerContext: AsyncResource;
  readonly askedAt: number;
  readonly leaseMs: number;
  /** The lease to renew with, or 0. */
  readonly renewMs: number;
  readonly isAdoption?: boolean;
}

/** Acquires one lock: from the store, or by re-entering a lease of the calling scope. */
export class Acquirer {
  constructor(private readonly runtime: Runtime) {}

  /** Gives `null` if it stayed busy. */
  acquire(primitive: Primitive, request: AcquireRequest): Promise<Acquisition | null> {
    const isNested = request.scope && this.heldIn(request.scope, primitive);
    if (isNested) return new NestedCall(this.runtime, primitive, request).run();
    return this.acquireBy(primitive, primitive, request);
  }

  /** Starts a lease on `primitive` with the grant of `source`, which is the primitive or a ticket. */
  acquireBy(
    source: Waitable,
    primitive: Primitive,
    request: AcquireRequest,
  ): Promise<Acquisition | null> {
    return this.wait(source, request, (grant, claim) => {
      return new Acquisition(new Lease(this.runtime, primitive, claim, grant), request);
    });
  }

  wait<T>(target: Waitable, request: AcquireRequest, accept: Accept<T>): Promise<T | null> {
    if (!this.runtime.admits(request)) return Promise.reject(closedError());
    return this.runtime.queues.wait(target, this.claim(request), request, accept);
  }

  /** The scope's innermost acquisition of this lock, with any access unless one is given. */
  heldIn(scope: LockScope | undefined, it: Primitive, access?: Access): Acquisition | undefined {
    if (!it.rules.access) return undefined;
    return findAcquisition(scope, it.id, ({ lease }) => {
      return lease.runtime === this.runtime && (!access || lease.primitive.rules.access === access);
    });
  }

  claim({ leaseMs, options, askedAt, isAdoption }: AcquireRequest, parentOwner?: string): Claim {
    const { permits, label } = options;
    const owner = this.runtime.nextOwner();
    return { owner, leaseMs, permits, label, askedAt, parentOwner, isAdoption };
  }
}
