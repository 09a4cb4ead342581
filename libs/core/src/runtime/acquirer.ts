import { closedError } from '../model/claim.js';
import type { Attempt, Claim, Claimable, Granted, Refused } from '../model/claim.js';
import type { Access } from '../model/kind-rules.js';
import type { Settings } from '../model/settings.js';
import type { Waitable } from '../model/store-queue.js';
import type { Primitive } from '../model/store.js';
import { unlessAborted } from './abort.js';
import type { Call } from './call.js';
import { ALONE, type Requester, type Attempts } from './claims/attempts.js';
import type { Releaser } from './claims/releaser.js';
import { Acquisition } from './leases/acquisition.js';
import type { Leases } from './leases/leases.js';
import type { Lifecycle } from './lifecycle.js';
import { findAcquisition, type LockScope } from './scopes/lock-scope.js';
import type { Guard } from './scopes/scope-mutex.js';
import type { WaitQueues } from './waiting/wait-queues.js';

interface Dependencies {
  readonly queues: Pick<WaitQueues, 'wait'>;
  readonly attempts: Attempts;
  readonly releaser: Pick<Releaser, 'discard' | 'discardIfLate'>;
  readonly leases: Leases;
  readonly lifecycle: Pick<Lifecycle, 'admits'>;
  readonly settings: Pick<Settings, 'handoff'>;
  readonly nextOwner: () => string;
}

type Outcome<Reply, Held> = { readonly granted: true; readonly held: Held } | (Reply & Refused);

/** Gets locks from the store, and starts their leases. */
export class Acquirer {
  constructor(private readonly dependencies: Dependencies) {}

  /** Gives `null` if it stayed busy. */
  acquire(
    primitive: Primitive,
    call: Call,
    claim = this.claimFor(call),
    guard?: Guard,
  ): Promise<Acquisition | null> {
    const { queues, leases, lifecycle } = this.dependencies;
    if (!lifecycle.admits(call)) return Promise.reject(closedError());
    return queues.wait(primitive, claim, call, (granted, grant, provenAt) => {
      return new Acquisition(leases.start(primitive, granted, grant, provenAt), call, guard);
    });
  }

  /** Waits for something that has no lease and no owner, and says whether it was granted. */
  async waitFor(target: Waitable, call: Call): Promise<boolean> {
    const { queues, lifecycle } = this.dependencies;
    if (!lifecycle.admits(call)) throw closedError();
    const claim = { ...this.claimFor(call), leaseMs: Infinity };
    return (await queues.wait(target, claim, call, Boolean)) ?? false;
  }

  /**
   * Asks once for what nobody waits for, such as a ticket. `startLeases` runs as the grant arrives,
   * so that no grant is ever without a lease to watch it.
   */
  tryOnce<Reply extends Attempt, T>(
    target: Claimable<Reply>,
    claim: Claim,
    call: Call,
    startLeases: (grant: Reply & Granted, provenAt: number) => T,
  ): Promise<Outcome<Reply, T>> {
    const { attempts, releaser, lifecycle } = this.dependencies;
    const isWanted = (): boolean => !call.signal?.aborted && lifecycle.admits(call);
    const answered = new Promise<Outcome<Reply, T>>((resolve, reject) => {
      if (!isWanted()) return reject(call.signal?.reason ?? closedError());
      const requester: Requester<Reply> = {
        target,
        claim,
        get hasLeft() {
          return !isWanted();
        },
        onFailure: ({ error }) => reject(error),
        onAnswer(answer, sentAt) {
          if (answer.granted && isWanted())
            return resolve({ granted: true, held: startLeases(answer as Reply & Granted, sentAt) });
          if (answer.granted) releaser.discard(target, claim);
          else releaser.discardIfLate(target, claim);
          if (isWanted()) resolve(answer as Reply & Refused);
          else reject(call.signal?.reason ?? closedError());
        },
      };
      attempts.send(requester, 'none', ALONE);
    });
    return unlessAborted(answered, call.signal);
  }

  /** The scope's innermost acquisition of this lock, with any access unless one is given. */
  heldIn(scope: LockScope | undefined, it: Primitive, access?: Access): Acquisition | undefined {
    if (!it.rules.access) return undefined;
    return findAcquisition(scope, it.id, ({ lease }) => {
      const isOurs = lease.services === this.dependencies.leases;
      return isOurs && (!access || lease.primitive.rules.access === access);
    });
  }

  claimFor({ leaseMs, options, askedAt, label }: Call): Claim {
    const { settings, nextOwner } = this.dependencies;
    const isPlainLease = options.leaseMs === 0 && options.holdAtLeastMs === 0;
    const mayBePassed = isPlainLease && settings.handoff === 'local';
    return { owner: nextOwner(), leaseMs, permits: options.permits, label, askedAt, mayBePassed };
  }
}
