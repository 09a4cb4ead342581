import type { Attempt, Claim, Granted, WaitMode } from '../../model/claim.js';
import type { Waitable } from '../../model/store-queue.js';
import { Timer } from '../../time/deadline-queue.js';
import { onAbort } from '../abort.js';
import type { Call } from '../call.js';
import type { Requester, Failure } from '../claims/attempts.js';

/** Runs as a grant arrives, so that no grant is ever without a lease to watch it. */
export type Accept<T> = (claim: Claim, grant: Granted, provenAt: number) => T;

/** Who decides what becomes of a waiter. */
export interface WaiterEvents {
  onAnswer(waiter: Waiter, answer: Attempt, sentAt: number): void;
  onFailure(waiter: Waiter, failure: Failure, sentAt: number): void;
  onDeadline(waiter: Waiter): void;
  onCancel(waiter: Waiter, reason: unknown): void;
}

/** One caller that is still waiting for its lock. As a timer, it fires at its deadline. */
export class Waiter extends Timer implements Requester {
  /** `overdue`: its time is up, and it only waits for the store's answer. */
  state: 'waiting' | 'overdue' | 'settled';
  /** Its attempt, while one is in flight. A queue numbers them as it sends them. */
  attempt: { readonly mode: WaitMode; readonly number: number } | undefined;
  previous: Waiter | undefined;
  next: Waiter | undefined;
  private readonly stopWatchingSignal: (() => void) | undefined;

  constructor(
    /** Changes once, if a wait queue takes it in while its first attempt is in flight. */
    public events: WaiterEvents,
    /** Waiters with the same key share a queue. */
    readonly key: string,
    readonly target: Waitable,
    /** Replaced after an attempt whose outcome is unknown. */
    public claim: Claim,
    readonly call: Call,
    private readonly accept: Accept<unknown>,
    private readonly resolve: (accepted: unknown) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    super();
    const { signal } = call;
    this.state = call.deadline <= call.askedAt ? 'overdue' : 'waiting';
    this.stopWatchingSignal =
      signal && onAbort(signal, () => this.events.onCancel(this, signal.reason));
  }

  get keepsProcessAlive(): boolean {
    return true;
  }

  get hasLeft(): boolean {
    return this.state === 'settled';
  }

  enter(grant: Granted, provenAt: number): void {
    this.settle();
    this.resolve(this.accept(this.claim, grant, provenAt));
  }

  answerBusy(): void {
    this.settle();
    this.resolve(null);
  }

  fail(error: unknown): void {
    this.settle();
    this.reject(error);
  }

  waitsThroughOutage(since: number, time: number): boolean {
    const { deadline, askedAt, options } = this.call;
    return time < Math.min(deadline, Math.max(since, askedAt) + options.outageMs);
  }

  onAnswer(answer: Attempt, sentAt: number): void {
    this.call.options.afterAttempt?.(answer.granted ? 'granted' : 'refused');
    this.events.onAnswer(this, answer, sentAt);
  }

  onFailure(failure: Failure, sentAt: number): void {
    this.call.options.afterAttempt?.('failed');
    this.events.onFailure(this, failure, sentAt);
  }

  fire(): void {
    this.events.onDeadline(this);
  }

  private settle(): void {
    this.state = 'settled';
    this.stopWatchingSignal?.();
  }
}
