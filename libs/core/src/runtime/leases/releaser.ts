import { LockUnavailableError } from '../../model/errors.js';
import type { Turn } from '../../model/kind-rules.js';
import { type Claim, KeyCollisionError, type Primitive, type Waitable } from '../../model/store.js';
import { ignore, jittered } from '../../model/support.js';
import type { WaitQueues } from '../waiting/wait-queues.js';
import { RecentReleases } from './recent-releases.js';

const RETRY_MS = 500;
/** How long a failed release is retried when no lease will end the claim in its stead. */
const LEASELESS_RETRY_MS = 30_000;
/** An attempt that was sent over a connection which then dropped may reach the store this late. */
const MAX_LATENESS_MS = 60_000;
const LATE_CHECK_MS = 2000;

export interface ReleaseOptions {
  readonly turn: Turn | undefined;
  /** Retrying a failed release is pointless after this time. */
  readonly leaseEndsAt: number;
  /** Others stay out until this time. 0 for no such time. */
  readonly keepUntil: number;
  /** Nobody holds the claim. Its queue may be in the middle of handling the claim's attempt. */
  readonly isDiscard?: boolean;
}

/** Whether the store still had the claim. Text says that it had to give it up, and why. */
export type Verdict = boolean | string;

type Sent = readonly [Waitable, Claim, ReleaseOptions];

/** Ends claims, and sees to it that they stay ended through lost replies and failovers. */
export class Releaser {
  /** Claims with an attempt that may still reach the store. */
  private readonly mayRunLate = new WeakSet<Claim>();
  private recent: RecentReleases<Sent> | undefined;

  constructor(private readonly queues: WaitQueues) {}

  /** `done` hears whether the claim held. If the store does not answer, it rejects and retries. */
  release(
    target: Waitable,
    claim: Claim,
    options: ReleaseOptions,
    done: (held: Verdict) => void = ignore,
  ): Promise<void> {
    const { queues } = this;
    const delayMs = this.delayOf(options);
    const queue = delayMs === 0 ? queues.queueOf(target, claim) : undefined;
    const handoff = queue?.chooseHandoff(target.rules.handoff, options) ?? 'none';
    queues.storeCalls.add();
    const reply = target.release(claim, handoff, delayMs);
    // The next attempt travels with the release, in one round trip.
    if (handoff === 'local') {
      if (target.rules.handoff.overlapsAttempts && !options.isDiscard) queue?.attemptForNext();
      else queue?.wake(0);
    }
    if (this.mayRunLate.delete(claim))
      this.repeatUntil(this.now() + MAX_LATENESS_MS, [target, claim, options]);
    return reply.then(
      ({ held, retryInMs }) => {
        // A claim with no lease is undone by a change to a count, which must not be made twice.
        if (held && claim.leaseMs < Infinity)
          this.recent?.add([target, claim, options], target.shard, this.now());
        queues.afterRelease(target, claim, retryInMs);
        queues.storeCalls.done();
        done(held);
      },
      (error: unknown) => {
        if (error instanceof LockUnavailableError) this.retry(target, claim, options);
        queues.wake(target, claim);
        queues.storeCalls.done();
        if (error instanceof KeyCollisionError) return done(error.message);
        throw error;
      },
    );
  }

  /** Gives a lease to a ticket. If the store does not answer, it rejects and releases the lock. */
  transfer(
    target: Primitive,
    claim: Claim,
    to: Claim,
    done: (held: Verdict) => void,
  ): Promise<void> {
    const { queues } = this;
    const transferred = target.transfer!(claim, to).then(
      (held) => {
        if (this.mayRunLate.has(claim)) this.discard(target, claim);
        // Waiters in this process were counting on a release.
        queues.wake(target, claim);
        done(held);
      },
      (error: unknown) => {
        if (error instanceof KeyCollisionError) return done(error.message);
        this.expectLateAttempt(to);
        for (const it of [claim, to]) this.discard(target, it);
        throw error;
      },
    );
    return queues.storeCalls.track(transferred);
  }

  /** Releases a claim that nobody wants, in case it holds. */
  discard(target: Waitable, claim: Claim): void {
    const leaseEndsAt =
      this.now() + (claim.leaseMs < Infinity ? claim.leaseMs : LEASELESS_RETRY_MS);
    const options = { turn: undefined, leaseEndsAt, keepUntil: 0, isDiscard: true };
    this.release(target, claim, options).catch(ignore);
  }

  /** The claim's release will be repeated for a while, to undo an attempt that arrives after it. */
  expectLateAttempt(claim: Claim): void {
    this.mayRunLate.add(claim);
  }

  expectsLateAttempt(claim: Claim): boolean {
    return this.mayRunLate.has(claim);
  }

  /** From now on it remembers at least `limit` releases of each shard, for `repeatRecent`. */
  rememberRecent(limit: number): void {
    if (limit > 0) this.recent = new RecentReleases(limit);
  }

  /** A new primary may never have heard of these, and would keep their locks for a whole lease. */
  repeatRecent(): void {
    for (const [target, claim, options] of this.recent?.takeAll() ?? []) {
      if (this.now() >= options.leaseEndsAt) continue;
      this.release(target, claim, { ...options, turn: undefined }).catch(ignore);
    }
  }

  private retry(target: Waitable, claim: Claim, options: ReleaseOptions): void {
    if (this.queues.isClosed || this.now() >= options.leaseEndsAt) return;
    this.queues.deadlines.after(jittered(RETRY_MS), () => {
      this.release(target, claim, { ...options, turn: undefined }).catch(ignore);
    });
  }

  private repeatUntil(end: number, release: Sent): void {
    const { queues } = this;
    if (queues.isClosed || this.now() >= end) return;
    const [target, claim, options] = release;
    queues.deadlines.after(LATE_CHECK_MS, () => {
      queues.storeCalls.track(target.release(claim, 'none', this.delayOf(options))).catch(ignore);
      this.repeatUntil(end, release);
    });
  }

  private delayOf({ keepUntil }: ReleaseOptions): number {
    return keepUntil && Math.max(0, Math.ceil(keepUntil - this.now()));
  }

  private now(): number {
    return this.queues.deadlines.clock.now();
  }
}
