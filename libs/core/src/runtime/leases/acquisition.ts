import type { Claim } from '../../model/claim.js';
import { LockLostError } from '../../model/errors.js';
import { ignore } from '../../model/support.js';
import type { Call } from '../call.js';
import { runInContextOf } from '../scopes/async-context.js';
import { type Guard, ScopeMutex } from '../scopes/scope-mutex.js';
import type { Lease, LeaseHolder } from './lease.js';

/** Who hears what happens to an acquisition's lease. */
type LeaseListener = Pick<LeaseHolder, 'onLoss' | 'onRenewalFailure'>;

/** State that only nested calls, their holders and the members of multi-locks need. */
interface Links {
  /** Its guard on the outer acquisition's mutex. */
  guard?: Guard | undefined;
  mutex?: ScopeMutex;
  /** A second lease on the same claim, for a call that asks more of it than the outer one does. */
  stricter?: Acquisition;
  /** Called at its release, and at its loss. */
  onEnd?: () => void;
}

/** One call's share of one lease: the first, or a re-entry. */
export class Acquisition implements LeaseHolder {
  /** The handle that it is part of, once the call has all its locks. */
  handle: LeaseListener | undefined;
  renewMs: number;
  isOpen = true;
  links: Links | undefined;

  constructor(
    readonly lease: Lease,
    readonly call: Call,
    guard?: Guard,
  ) {
    this.renewMs = call.renewMs;
    this.links = guard && { guard };
    lease.addHolder(this);
  }

  /** What the calls nested in this one take first. */
  get mutex(): ScopeMutex {
    return ((this.links ??= {}).mutex ??= new ScopeMutex(() => this.releaseGuard()));
  }

  link(links: Links): void {
    this.links = this.links ? Object.assign(this.links, links) : links;
  }

  /** Rejects if the lease was lost, or if the store did not answer. `ticket` takes the lock over. */
  release(ticket?: Claim): Promise<void> {
    const released = this.lease.removeHolder(this, ticket);
    this.isOpen = false;
    if (!this.links) return released;
    this.links.stricter?.release().catch(ignore);
    this.onEnd();
    this.releaseGuard();
    return released;
  }

  onLoss(loss: LockLostError): void {
    this.onEnd();
    this.runInCallerContext(() => this.handle?.onLoss(loss));
  }

  onRenewalFailure(error: unknown): void {
    this.runInCallerContext(() => this.handle?.onRenewalFailure(error));
  }

  runInCallerContext(work: () => void): void {
    runInContextOf(this.call, work);
  }

  private onEnd(): void {
    this.links?.mutex?.disable();
    this.links?.onEnd?.();
  }

  /** The guard is kept until the calls nested in this one have ended too. */
  private releaseGuard(): void {
    const { links } = this;
    if (this.isOpen || !links?.guard || links.mutex?.isFree === false) return;
    links.guard.unlock();
    links.guard = undefined;
  }
}

/** Releases each, whatever happens to the others. A loss is the failure that it reports first. */
export function releaseAll(acquisitions: readonly Acquisition[]): Promise<void> {
  if (acquisitions.length === 1) return acquisitions[0]!.release();
  return Promise.allSettled(acquisitions.map((it) => it.release())).then((outcomes) => {
    const errors = outcomes
      .filter((it) => it.status === 'rejected')
      .map((it): unknown => it.reason);
    if (errors.length > 0) throw errors.find((it) => it instanceof LockLostError) ?? errors[0];
  });
}
