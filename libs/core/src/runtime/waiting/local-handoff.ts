import { LockLostError } from '../../model/errors.js';
import type { Turn } from '../../model/kind-rules.js';
import {
  type Claim,
  type Contention,
  KeyCollisionError,
  type Waitable,
} from '../../model/store.js';
import { ignore, runDetached } from '../../model/support.js';
import type { Verdict } from '../leases/releaser.js';
import type { WaitQueues } from './wait-queues.js';
import type { Waiter } from './waiter.js';

/** No caller enters on a confirmation that was sent longer ago. docs/guarantees.md states it. */
const MAX_CONFIRMATION_AGE_MS = 5;
const CONFIRM_EVERY_MS = 1;

/** The lease of the caller that is inside now. */
interface Holder {
  onGone(reason?: string): void;
}

/** Callers that have passed the lock on since the last confirmation was sent. */
interface Unconfirmed {
  count: number;
  /** Whether the store still had the claim after all of them had left. */
  readonly held: Promise<Verdict>;
  readonly settle: (held: Promise<Verdict>) => void;
}

/** `stopped`: the lease is lost. `released`: the claim's release has been sent. */
type State =
  | { readonly name: 'passing' | 'stopped' }
  | { readonly name: 'released'; readonly held: Promise<Verdict> };

/**
 * Passes one claim from caller to caller in memory, while this process keeps the lock in the store.
 *
 * A grant from the store is a few milliseconds old when it arrives, and its caller relies on the
 * lease for the rest. A successor is given the same: a confirmation that is just as recent, and a
 * lease that is counted from it. The caller that leaves waits for the next confirmation, so that it
 * learns of a loss just as it would from its own release.
 */
export class LocalHandoff {
  holder: Holder | undefined;
  /** Why the claim is gone, if the app has written to its key. The store says so only once. */
  collision: string | undefined;
  private state: State = { name: 'passing' };
  private unconfirmed: Unconfirmed | undefined;
  private lastSentAt: number;
  private inFlight = 0;
  private isTimerSet = false;

  constructor(
    private readonly queues: WaitQueues,
    private readonly target: Waitable,
    private claim: Claim,
    /** When the latest command that proved the claim was sent. */
    private confirmedAt: number,
    /** Nothing once the store has asked for the turn to end. */
    public turn: Turn | undefined,
  ) {
    this.lastSentAt = confirmedAt;
  }

  /**
   * Lets the next waiter in, if it may follow a lease that ends at `leaseEndsAt`. It then gives
   * whether the store still had the claim, once that is known.
   */
  pass(leaseEndsAt: number): Promise<Verdict> | undefined {
    const time = this.now();
    const queue = this.queues.queueOf(this.target, this.claim);
    const next = queue?.successor;
    if (!next || !this.admits(next, leaseEndsAt, time)) return undefined;

    const unconfirmed = (this.unconfirmed ??= this.startWaiting());
    const { confirmedAt: sentAt, turn } = this;
    this.claim = { ...next.claim, owner: this.claim.owner };
    queue.passTo(next, this.claim, { sentAt, fencingToken: undefined, turn, localHandoff: this });
    // Callers that wait for a confirmation cannot ask again, and the queue must not run dry.
    const isRunningDry = ++unconfirmed.count >= queue.length && this.inFlight === 0;
    if (isRunningDry || time - this.lastSentAt >= CONFIRM_EVERY_MS) this.confirm();
    else this.confirmSoon();
    return unconfirmed.held;
  }

  /** The last holder has sent the claim's release, whose answer stands for a confirmation. */
  onRelease(release: Promise<void>): void {
    const held = release.then(
      () => true,
      (error: unknown) => (error instanceof LockLostError ? error.reason : Promise.reject(error)),
    );
    held.catch(ignore);
    this.state = { name: 'released', held };
    this.unconfirmed?.settle(held);
    this.unconfirmed = undefined;
  }

  /** Those who left earlier are confirmed now, before the lost lease's claim can be given back. */
  onLoss(holder: Holder): void {
    if (holder !== this.holder || this.state.name !== 'passing') return;
    this.state = { name: 'stopped' };
    this.confirm();
  }

  private admits({ target, claim, limit }: Waiter, leaseEndsAt: number, time: number): boolean {
    const { rules } = this.target;
    const waiting = { mode: 'none', nextLeaseMs: claim.leaseMs } as const;
    return (
      this.state.name === 'passing' &&
      time - this.confirmedAt <= MAX_CONFIRMATION_AGE_MS &&
      limit.allowsLocalHandoff &&
      target.rules === rules &&
      claim.leaseMs === this.claim.leaseMs &&
      rules.handoff.choose({ turn: this.turn, leaseEndsAt }, waiting, time) === 'local' &&
      !this.queues.releaser.expectsLateAttempt(claim)
    );
  }

  private startWaiting(): Unconfirmed {
    let settle!: Unconfirmed['settle'];
    const held = new Promise<Verdict>((resolve) => (settle = resolve));
    const { storeCalls } = this.queues;
    const finish = (): void => {
      // Looked up only now, since the queue may have closed and another have opened.
      this.queues.queueOf(this.target, this.claim)?.closeIfIdleAfterTick();
      storeCalls.done();
    };
    storeCalls.add();
    held.then(finish, finish);
    return { count: 0, held, settle };
  }

  private confirmSoon(): void {
    if (this.isTimerSet) return;
    this.isTimerSet = true;
    runDetached(() => this.queues.deadlines.clock.soon(this.onTimer));
  }

  private readonly onTimer = (): void => {
    this.isTimerSet = false;
    this.confirm();
  };

  /** It does not wait for the last one's answer, so that a slow link only has to be under 4 ms. */
  private confirm(): void {
    const { unconfirmed } = this;
    if (!unconfirmed) return;
    this.unconfirmed = undefined;
    const sentAt = (this.lastSentAt = this.now());
    this.inFlight++;
    const held = this.target.confirm!(this.claim).then(
      (contention) => (this.inFlight--, this.onAnswer(sentAt, contention)),
      (error: unknown) => (this.inFlight--, this.onFailure(error)),
    );
    unconfirmed.settle(held);
  }

  private onAnswer(sentAt: number, contention: Contention | undefined): Verdict | Promise<Verdict> {
    if (!contention) {
      // A confirmation that had to be sent again may have been overtaken by the release.
      // Only the release's own answer can show that.
      if (this.state.name === 'released') return this.state.held.catch(() => false);
      this.holder?.onGone(this.collision);
      return this.collision ?? false;
    }
    this.confirmedAt = Math.max(this.confirmedAt, sentAt);
    if (contention === 'outsiders') this.turn = undefined;
    // A turn's time runs only while another process waits.
    else if (contention === 'nobody' && this.turn) this.turn = { startedAt: sentAt, grants: 1 };
    return true;
  }

  private onFailure(error: unknown): Verdict {
    if (!(error instanceof KeyCollisionError)) throw error;
    this.collision = error.message;
    if (this.state.name !== 'released') this.holder?.onGone(error.message);
    return error.message;
  }

  private now(): number {
    return this.queues.deadlines.clock.now();
  }
}
