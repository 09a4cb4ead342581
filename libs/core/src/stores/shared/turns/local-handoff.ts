import { KeyCollisionError } from '../../../model/claim.js';
import type { Claim, Contention, Holder, SharedClaim, Turn } from '../../../model/claim.js';
import type { Verdict } from '../../../model/claim.js';
import { LockLostError } from '../../../model/errors.js';
import type { LocalQueue, Passable, QueuedCaller } from '../../../model/store-queue.js';
import { ignore } from '../../../model/support.js';
import type { Clock } from '../../../time/clock.js';
import type { Confirmations } from './confirmations.js';

/** No caller enters on a confirmation that was sent longer ago. docs/guarantees.md states it. */
const MAX_CONFIRMATION_AGE_MS = 5;
const CONFIRM_EVERY_MS = 1;

/** Callers that have passed the claim on since the last confirmation was sent. */
interface FormerHolders {
  count: number;
  /** Whether the store still had the claim after all of them had left. */
  readonly held: Promise<Verdict>;
  readonly settle: (held: Promise<Verdict>) => void;
}

/** `stopped`: the lease is lost. `released`: the claim's release has been sent. */
type State =
  | { readonly name: 'passing' | 'stopped' }
  | { readonly name: 'released'; readonly held: Promise<Verdict> };

interface ContendedTurn extends Turn {
  onContention(contention: Contention, sentAt: number): void;
}

export interface HandoffServices {
  readonly clock: Clock;
  readonly confirmations: Confirmations;
}

/**
 * Passes one claim from caller to caller in memory, while this process keeps it in the store.
 *
 * A grant from the store is a few milliseconds old when it arrives, and its caller relies on the lease
 * for the rest. A successor is given the same: a confirmation that is just as recent, and a lease
 * that is counted from it. The caller that leaves waits for the next confirmation, so that it
 * learns of a loss just as it would from its own release.
 */
export class LocalHandoff implements SharedClaim {
  /** Why the claim is gone, if the app has written to its key. Redis says so only once. */
  collision: string | undefined;
  private state: State = { name: 'passing' };
  /** The lease of the caller that is inside now. */
  private holder: Holder | undefined;
  private formerHolders: FormerHolders | undefined;
  private lastSentAt: number;
  private inFlight = 0;

  constructor(
    private readonly services: HandoffServices,
    private readonly target: Passable,
    private claim: Claim,
    /** When the latest command that proved the claim was sent. */
    private confirmedAt: number,
    private readonly turn: ContendedTurn,
  ) {
    this.lastSentAt = confirmedAt;
  }

  admits({ target, claim }: QueuedCaller, time: number): boolean {
    return (
      this.state.name === 'passing' &&
      time - this.confirmedAt <= MAX_CONFIRMATION_AGE_MS &&
      claim.mayBePassed === true &&
      claim.leaseMs === this.claim.leaseMs &&
      target.rules === this.target.rules &&
      (target as Passable).limit === this.target.limit
    );
  }

  /** Lets the queue's first caller in. Gives whether the store still had the claim, once that is known. */
  pass(queue: LocalQueue, time: number): Promise<Verdict> {
    const { confirmations } = this.services;
    const formerHolders = (this.formerHolders ??= this.awaitConfirmation(queue));
    this.claim = { ...queue.first!.claim, owner: this.claim.owner };
    queue.admitFirst(this.claim, { granted: true, turn: this.turn }, this.confirmedAt);
    // Callers that wait for a confirmation cannot ask again, and the queue must not become empty.
    const inAllSlots = ++formerHolders.count * (this.target.limit ?? 1);
    const isQueueEmptying = inAllSlots >= queue.length && this.inFlight === 0;
    if (isQueueEmptying || time - this.lastSentAt >= CONFIRM_EVERY_MS) confirmations.sendNow();
    else confirmations.sendSoon();
    return formerHolders.held;
  }

  onStart(lease: Holder): void {
    this.holder = lease;
  }

  /** Those who left earlier are confirmed now, before the lost lease's claim can be given back. */
  onLoss(lease: Holder): void {
    if (lease !== this.holder || this.state.name !== 'passing') return;
    this.state = { name: 'stopped' };
    this.confirm();
  }

  /** Unless the lease has been passed on, the answer to its release stands for a confirmation. */
  onEnd(lease: Holder, outcome: Promise<void>): void {
    if (lease !== this.holder) return;
    const held = outcome.then(
      () => true,
      (error: unknown) => (error instanceof LockLostError ? error.reason : Promise.reject(error)),
    );
    held.catch(ignore);
    this.state = { name: 'released', held };
    this.formerHolders?.settle(held);
    this.formerHolders = this.holder = undefined;
  }

  /** It does not wait for the last one's answer, so the round trip may take 4 of the 5 ms. */
  confirm(): void {
    const { formerHolders } = this;
    if (!formerHolders) return;
    this.formerHolders = undefined;
    const sentAt = (this.lastSentAt = this.services.clock.now());
    this.inFlight++;
    const held = this.target.confirm(this.claim).then(
      (answer) => (this.inFlight--, this.onAnswer(sentAt, answer)),
      (error: unknown) => (this.inFlight--, this.onFailure(error)),
    );
    formerHolders.settle(held);
  }

  private awaitConfirmation(queue: LocalQueue): FormerHolders {
    let settle!: FormerHolders['settle'];
    const held = new Promise<Verdict>((resolve) => (settle = resolve));
    this.services.confirmations.add(this);
    return { count: 0, held: queue.track(held), settle };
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
    this.turn.onContention(contention, sentAt);
    return true;
  }

  private onFailure(error: unknown): Verdict {
    if (!(error instanceof KeyCollisionError)) throw error;
    this.collision = error.message;
    this.holder?.onGone(error.message);
    return error.message;
  }
}
