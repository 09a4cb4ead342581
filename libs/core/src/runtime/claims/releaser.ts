import { KeyCollisionError, MAX_LATENESS_MS } from '../../model/claim.js';
import type { Claim, Claimable, Ending, Handoff, Verdict } from '../../model/claim.js';
import { LockUnavailableError } from '../../model/errors.js';
import type { Primitive } from '../../model/store.js';
import { ignore, jittered } from '../../model/support.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import type { WaitGroup } from '../wait-group.js';
import { RecentReleases } from './recent-releases.js';

const RETRY_MS = 500;
/** How long a failed release is retried when no lease will end the claim in its stead. */
const LEASELESS_RETRY_MS = 30_000;
const LATE_CHECK_MS = 2000;

/** Hears whether the store still had the claim. What it throws is the failure of the release. */
export type OnVerdict = (verdict: Verdict) => void;

/** Hears that a claim has ended, or may have, and how long to leave its lock to others. */
type OnReleased = (target: Claimable, claim: Claim, retryInMs: number) => void;

/** Ends claims, and sees to it that they stay ended through lost replies and failovers. */
export class Releaser {
  /** Claims with an attempt that may still reach the store. */
  private readonly mayRunLate = new WeakSet<Claim>();
  /** Failed releases that await their retry, and that no lease will make up for. */
  private readonly leaselessRetries = new Set<Ending>();
  private recent: RecentReleases<Ending> | undefined;

  constructor(
    private readonly deadlines: DeadlineQueue,
    private readonly storeCalls: WaitGroup,
    /** A closed client retries nothing. */
    private readonly isClosed: () => boolean,
    private readonly onReleased: OnReleased,
  ) {}

  /** If the store does not answer, it rejects and retries. */
  release(ending: Ending, handoff: Handoff, onVerdict: OnVerdict): Promise<void> {
    // The mark stays, since the members of a multi-lock can share a claim.
    if (this.mayRunLate.has(ending.claim)) this.repeatUntil(this.now() + MAX_LATENESS_MS, ending);
    return this.send(ending, handoff, onVerdict);
  }

  /** Gives a lease to a ticket. If the store does not answer, it rejects and releases the lock. */
  transfer(target: Primitive, claim: Claim, to: Claim, onVerdict: OnVerdict): Promise<void> {
    const transferred = target.transfer!(claim, to).then(
      (held) => {
        this.discardIfLate(target, claim);
        // Waiters in this process were counting on a release.
        this.onReleased(target, claim, 0);
        onVerdict(held);
      },
      (error: unknown) => {
        if (error instanceof KeyCollisionError) return onVerdict(error.message);
        this.expectLateAttempt(to);
        for (const it of [claim, to]) this.discard(target, it);
        throw error;
      },
    );
    return this.storeCalls.track(transferred);
  }

  /** Releases a claim that nobody wants, in case it holds. */
  discard(target: Claimable, claim: Claim): void {
    const provenAt = this.now();
    const leaseEndsAt = provenAt + (claim.leaseMs < Infinity ? claim.leaseMs : LEASELESS_RETRY_MS);
    const ending = { target, claim, provenAt, leaseEndsAt, keepUntil: 0, turn: undefined };
    this.release(ending, 'none', ignore).catch(ignore);
  }

  /** For a claim that does not hold now. */
  discardIfLate(target: Claimable, claim: Claim): void {
    if (this.mayRunLate.has(claim)) this.discard(target, claim);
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
    for (const ending of this.recent?.takeAll() ?? [])
      if (this.now() < ending.leaseEndsAt) this.sendAgain(ending);
  }

  /** For a client that is closing. Otherwise a plain semaphore would lose these permits for good. */
  retryLeaselessNow(): void {
    for (const ending of this.leaselessRetries) this.sendAgain(ending);
  }

  private send(ending: Ending, handoff: Handoff, onVerdict: OnVerdict): Promise<void> {
    const { target, claim } = ending;
    this.storeCalls.add();
    const reply = target.release(claim, handoff, this.delayOf(ending));
    return reply.then(
      ({ held, retryInMs }) => {
        // A claim with no lease is undone by a change to a count, which must not be made twice.
        if (held && claim.leaseMs < Infinity) this.recent?.add(ending, target.shard, this.now());
        this.onReleased(target, claim, retryInMs);
        this.storeCalls.done();
        onVerdict(held);
      },
      (error: unknown) => {
        if (error instanceof LockUnavailableError) this.retry(ending);
        this.onReleased(target, claim, 0);
        this.storeCalls.done();
        if (error instanceof KeyCollisionError) return onVerdict(error.message);
        throw error;
      },
    );
  }

  private sendAgain(ending: Ending): void {
    this.leaselessRetries.delete(ending);
    this.send(ending, 'none', ignore).catch(ignore);
  }

  private retry(ending: Ending): void {
    if (this.isClosed() || this.now() >= ending.leaseEndsAt) return;
    if (ending.claim.leaseMs === Infinity) this.leaselessRetries.add(ending);
    this.deadlines.after(jittered(RETRY_MS), () => this.isClosed() || this.sendAgain(ending));
  }

  private repeatUntil(end: number, ending: Ending): void {
    if (this.isClosed() || this.now() >= end) return;
    const { target, claim } = ending;
    this.deadlines.after(LATE_CHECK_MS, () => {
      this.storeCalls.track(target.release(claim, 'none', this.delayOf(ending))).catch(ignore);
      this.repeatUntil(end, ending);
    });
  }

  private delayOf({ keepUntil }: Ending): number {
    return keepUntil && Math.max(0, Math.ceil(keepUntil - this.now()));
  }

  private now(): number {
    return this.deadlines.clock.now();
  }
}
