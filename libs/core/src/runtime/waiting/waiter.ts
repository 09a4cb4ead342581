import type { Turn } from '../../model/kind-rules.js';
import type { Claim, Waitable } from '../../model/store.js';
import { Timer } from '../../time/deadline-queue.js';
import { onAbort } from '../abort.js';
import type { LocalHandoff } from './local-handoff.js';
import type { WaitQueue } from './wait-queue.js';

export interface WaitLimit {
  readonly deadline: number;
  readonly signal: AbortSignal | undefined;
  /** How long it waits through an outage of the store. */
  readonly outageMs: number;
  /** Whether its lease may be passed to it, and on from it, in memory. */
  readonly allowsLocalHandoff: boolean;
  /** Whether it is made inside a lock, whose holder may go on while the client is closing. */
  readonly isInsideLock: boolean;
}

export interface Grant {
  /** When the attempt was sent: the lease cannot have started before. */
  readonly sentAt: number;
  readonly fencingToken: number | undefined;
  readonly turn: Turn | undefined;
  readonly localHandoff?: LocalHandoff | undefined;
}

/** Runs as a grant arrives, so that no grant is ever without a lease to watch it. */
export type Accept<T> = (grant: Grant, claim: Claim) => T;

/** One caller in a wait queue. As a timer, it fires at its deadline. */
export class Waiter extends Timer {
  /** `overdue`: its time is up, and it only waits for the store's answer. */
  state: 'waiting' | 'overdue' | 'settled';
  hasAttemptInFlight = false;
  /** Whether the store's own queue may have a place for its claim. */
  hasOwnPlace = false;
  previous: Waiter | undefined;
  next: Waiter | undefined;
  readonly stopWatchingSignal: (() => void) | undefined;

  constructor(
    readonly target: Waitable,
    /** Replaced after an attempt whose outcome is unknown. */
    public claim: Claim,
    readonly limit: WaitLimit,
    readonly queue: WaitQueue,
    /** `null` says that it stayed busy. */
    readonly resolve: (grant: Grant | null) => void,
    readonly reject: (error: unknown) => void,
  ) {
    super(true);
    const { signal, deadline } = limit;
    this.state = deadline <= claim.askedAt ? 'overdue' : 'waiting';
    this.stopWatchingSignal = signal && onAbort(signal, () => queue.onCancel(this, signal.reason));
  }

  waitsThroughOutage(since: number, time: number): boolean {
    const { deadline, outageMs } = this.limit;
    return time < Math.min(deadline, Math.max(since, this.claim.askedAt) + outageMs);
  }

  fire(): void {
    this.queue.onDeadline(this);
  }
}
