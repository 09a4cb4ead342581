import type { Attempt, Ending, Handoff, Verdict, WaitMode } from '../../model/claim.js';
import type { LocalQueue, QueuedCaller, StoreQueue, Waitable } from '../../model/store-queue.js';
import { ignore } from '../../model/support.js';

/**
 * The places that one wait queue has in the store's own queue, so that each is given up again.
 * A kind that has `enqueue` keeps a place for each caller. Any other keeps one for the process.
 * A release frees the lock, and the store alone decides who gets it.
 */
export class Places implements StoreQueue {
  private readonly withOwnPlace = new Set<QueuedCaller>();
  /** The caller whose claim stands for this process's place. */
  private ofProcess: QueuedCaller | undefined;
  /** The caller of the latest attempt, unless the store has since been told that this process waits. */
  private lastToAttempt: QueuedCaller | undefined;

  constructor(protected readonly queue: LocalQueue) {}

  join(caller: QueuedCaller): Promise<unknown> | undefined {
    const enqueued = caller.target.enqueue?.(caller.claim);
    if (enqueued) this.add(caller);
    return enqueued && this.queue.track(enqueued);
  }

  onAttempt(caller: QueuedCaller, mode: WaitMode): void {
    if (mode !== 'none') this.add(caller);
    this.lastToAttempt = caller;
  }

  onAnswer(caller: QueuedCaller, mode: WaitMode, answer: Attempt, _sentAt: number): Attempt {
    const staysQueued = answer.granted ? answer.nextRetryInMs !== undefined : mode !== 'none';
    if (staysQueued) this.add(caller);
    else if (!this.withOwnPlace.delete(caller) && this.lastToAttempt === caller)
      this.ofProcess = undefined;
    return answer;
  }

  leave(caller: QueuedCaller): boolean {
    const hadOwnPlace = this.withOwnPlace.delete(caller);
    if (hadOwnPlace) this.withdraw(caller);
    return hadOwnPlace;
  }

  pass(_ending: Ending<Waitable>): Promise<Verdict> | undefined {
    return undefined;
  }

  handoffOf(_ending: Ending<Waitable>): Handoff {
    return 'none';
  }

  onBackOff(): void {}

  close(): void {
    if (this.ofProcess) this.withdraw(this.ofProcess);
  }

  /** The store has been told, or is about to be, that `caller` waits. */
  protected add(caller: QueuedCaller): void {
    if (caller.target.enqueue) this.withOwnPlace.add(caller);
    else this.ofProcess = caller;
    this.lastToAttempt = undefined;
  }

  private withdraw({ target, claim }: QueuedCaller): void {
    const withdrawal = target.withdraw?.(claim);
    // A place that is not given up expires by itself.
    if (withdrawal) this.queue.track(withdrawal).catch(ignore);
  }
}
