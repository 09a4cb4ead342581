import type { Claim, Waitable } from '../model/store.js';
import { onAbort } from './abort.js';
import type { Watchdog, Watched } from './watchdog.js';

/** How long a caller is willing to wait. */
export interface Patience {
  readonly deadline: number;
  readonly signal: AbortSignal | undefined;
}

/** A run of grants within one process, during which other processes wait. */
export interface Turn {
  readonly startedAt: number;
  readonly grants: number;
}

export interface Grant {
  /** When the attempt was sent: the lease cannot have started before. */
  readonly sentAt: number;
  readonly fencingToken: number | undefined;
  readonly turn: Turn | undefined;
}

export interface WaiterHost {
  readonly deadlines: Watchdog<Waiter>;
  onOverdue(waiter: Waiter): void;
  onCancel(waiter: Waiter, reason: unknown): void;
}

/** One caller in a line. It is a node of the line's list, so that it can leave in constant time. */
export class Waiter implements Watched {
  position = -1;
  previous: Waiter | undefined;
  next: Waiter | undefined;
  trying = false;
  settled = false;
  /** Its time is up, and it only waits to hear the store's answer. */
  overdue: boolean;
  /** Grants that arrived with their lease already spent. */
  staleGrants = 0;
  private readonly stopCancel: (() => void) | undefined;

  constructor(
    readonly target: Waitable,
    readonly claim: Claim,
    readonly patience: Patience,
    private readonly host: WaiterHost,
    private readonly accept: (grant: Grant) => unknown,
    private readonly resolve: (accepted: never) => void,
    readonly reject: (error: unknown) => void,
  ) {
    const { signal, deadline } = patience;
    this.overdue = deadline <= claim.askedAt;
    this.stopCancel = signal && onAbort(signal, () => host.onCancel(this, signal.reason));
  }

  get dueAt(): number {
    return this.patience.deadline;
  }

  /** Called once it really has to wait, so that taking a free lock sets no timer. */
  watchDeadline(): void {
    if (this.dueAt < Infinity && !this.overdue) this.host.deadlines.watch(this);
  }

  onDue(): void {
    this.host.deadlines.forget(this);
    this.host.onOverdue(this);
  }

  /** `null` says that it stayed busy. */
  answer(grant: Grant | null): void {
    this.resolve((grant && this.accept(grant)) as never);
  }

  settle(): void {
    this.settled = true;
    this.host.deadlines.forget(this);
    this.stopCancel?.();
  }
}

/** Waiters in arrival order. */
export class WaiterList {
  first: Waiter | undefined;
  private last: Waiter | undefined;

  push(waiter: Waiter): void {
    waiter.previous = this.last;
    if (this.last) this.last.next = waiter;
    else this.first = waiter;
    this.last = waiter;
  }

  remove(waiter: Waiter): void {
    const { previous, next } = waiter;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    waiter.previous = waiter.next = undefined;
  }

  toArray(): Waiter[] {
    const waiters: Waiter[] = [];
    for (let waiter = this.first; waiter; waiter = waiter.next) waiters.push(waiter);
    return waiters;
  }
}
