import type { Attempt, Claim, Ending } from '../../model/claim.js';
import type { Waitable } from '../../model/store-queue.js';
import type { Store } from '../../model/store.js';
import type { Call } from '../call.js';
import { ALONE, type Failure } from '../claims/attempts.js';
import type { OnVerdict } from '../claims/releaser.js';
import { isBackOff, type QueueServices, WaitQueue } from './wait-queue.js';
import { type Accept, Waiter, type WaiterEvents } from './waiter.js';

/** Emptied as it is deleted: V8 keeps a map's former entries, and all they lead to, until a full collection. */
interface Entry {
  present: Waiter | WaitQueue | undefined;
}

/**
 * Where every wait for the store begins, and every lease ends.
 *
 * A caller that is alone on its lock has no queue: it sends one attempt, and enters on the answer.
 * Anything else that happens to it, such as a refusal or a second caller, opens a `WaitQueue`.
 */
export class WaitQueues implements WaiterEvents {
  private readonly byKey = new Map<string, Entry>();

  constructor(
    private readonly services: QueueServices,
    private readonly store: Pick<Store, 'openQueue'>,
  ) {}

  /** Gives what `accept` makes of the grant, or `null` if it was still refused at the deadline. */
  wait<T>(target: Waitable, claim: Claim, call: Call, accept: Accept<T>): Promise<T | null> {
    return new Promise<unknown>((resolve, reject) => {
      call.signal?.throwIfAborted();
      const key = keyOf(target, claim);
      const waiter = new Waiter(this, key, target, claim, call, accept, resolve, reject);
      const queue = this.queueAt(key);
      if (queue) return queue.join(waiter);
      this.byKey.set(key, { present: waiter });
      const { attempts, alwaysPolls } = this.services;
      const mode = waiter.state === 'overdue' ? 'none' : alwaysPolls ? 'polling' : 'subscribed';
      attempts.send(waiter, mode, ALONE);
    }) as Promise<T | null>;
  }

  release(ending: Ending<Waitable>, onVerdict: OnVerdict): Promise<void> {
    const { target, claim, turn } = ending;
    const key = keyOf(target, claim);
    const queue = this.queueAt(key) ?? (turn && this.open(key, target));
    if (queue) return queue.release(ending, onVerdict);
    return this.services.releaser.release(ending, 'none', onVerdict);
  }

  /** A claim of this process has ended. It should leave the lock to others for `retryInMs`. */
  afterRelease(target: Waitable, claim: Claim, retryInMs: number): void {
    const key = keyOf(target, claim);
    const backsOff = isBackOff(retryInMs) && !this.services.isClosed();
    const queue = this.queueAt(key) ?? (backsOff ? this.open(key, target) : undefined);
    queue?.afterRelease(retryInMs);
  }

  rejectWaiters(error: unknown, applies: (waiter: Waiter) => boolean): void {
    for (const key of [...this.byKey.keys()]) this.queueAt(key)?.rejectWaiters(error, applies);
  }

  onAnswer(waiter: Waiter, answer: Attempt, sentAt: number): void {
    const leavesNothingBehind = answer.granted
      ? answer.nextRetryInMs === undefined
      : waiter.state === 'overdue' && !answer.mayRunAgain && !answer.final;
    if (!leavesNothingBehind) return this.queueAt(waiter.key)!.onAnswer(waiter, answer, sentAt);
    this.delete(waiter.key);
    if (answer.granted) waiter.enter(answer, sentAt);
    else waiter.answerBusy();
  }

  onFailure(waiter: Waiter, failure: Failure, sentAt: number): void {
    this.queueAt(waiter.key)!.onFailure(waiter, failure, sentAt);
  }

  onCancel(waiter: Waiter, reason: unknown): void {
    this.queueAt(waiter.key)!.onCancel(waiter, reason);
  }

  /** A caller that is alone has no timer. */
  onDeadline(): void {}

  /** Opens one if a caller has been alone there so far. */
  private queueAt(key: string): WaitQueue | undefined {
    const found = this.byKey.get(key)?.present;
    if (!(found instanceof Waiter)) return found;
    const queue = this.open(key, found.target);
    queue.takeOver(found);
    return queue;
  }

  private open(key: string, { rules }: Waitable): WaitQueue {
    const queue = new WaitQueue(
      this.services,
      (it) => this.store.openQueue(rules, it),
      () => this.delete(key),
    );
    this.byKey.set(key, { present: queue });
    return queue;
  }

  private delete(key: string): void {
    this.byKey.get(key)!.present = undefined;
    this.byKey.delete(key);
  }
}

function keyOf({ rules, id }: Waitable, claim: Claim): string {
  return rules.queueKey ? rules.queueKey(id, claim) : id;
}
