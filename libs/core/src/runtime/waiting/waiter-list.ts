import type { Backlog, WaitMode } from '../../model/claim.js';
import type { Waiter } from './waiter.js';

/** Waiters in arrival order. The list is linked, so that any of them can leave in constant time. */
export class WaiterList {
  first: Waiter | undefined;
  /** How many have time left. */
  waitingCount = 0;
  private last: Waiter | undefined;
  private attemptsSent = 0;
  /** Overdue waiters, each with the number of attempts that had been sent when its time was up. */
  private readonly overdue = new Map<Waiter, number>();

  get hasOverdue(): boolean {
    return this.overdue.size > 0;
  }

  /** The first waiter that has no attempt in flight. */
  get nextToAttempt(): Waiter | undefined {
    let waiter = this.first;
    while (waiter?.attempt) waiter = waiter.next;
    return waiter;
  }

  push(waiter: Waiter): void {
    waiter.previous = this.last;
    if (this.last) this.last.next = waiter;
    else this.first = waiter;
    this.last = waiter;
    if (waiter.state === 'waiting') this.waitingCount++;
    else this.overdue.set(waiter, this.attemptsSent);
  }

  markOverdue(waiter: Waiter): void {
    this.waitingCount--;
    waiter.state = 'overdue';
    this.overdue.set(waiter, this.attemptsSent);
  }

  markAttempting(waiter: Waiter, mode: WaitMode): void {
    waiter.attempt = { mode, number: ++this.attemptsSent };
  }

  /** Those whose time was up before the attempt of this number was sent, and who have none in flight. */
  overdueBefore(attemptNumber: number): Waiter[] {
    const waiters: Waiter[] = [];
    for (const [waiter, attemptsBefore] of this.overdue)
      if (attemptsBefore < attemptNumber && !waiter.attempt) waiters.push(waiter);
    return waiters;
  }

  backlogOf({ claim, state, previous, next }: Waiter, time: number): Backlog {
    // A caller whose time is up cannot retry, so an earlier caller's refusal must not refuse it too.
    const follows = state === 'waiting' && previous?.attempt;
    return {
      waitedMs: time - claim.askedAt,
      count: this.waitingCount,
      nextWaitedMs: next && time - next.claim.askedAt,
      previousOwner: follows ? previous.claim.owner : undefined,
    };
  }

  remove(waiter: Waiter): void {
    const { previous, next } = waiter;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    waiter.previous = waiter.next = undefined;
    if (waiter.state === 'waiting') this.waitingCount--;
    else this.overdue.delete(waiter);
  }

  toArray(): Waiter[] {
    const waiters: Waiter[] = [];
    for (let waiter = this.first; waiter; waiter = waiter.next) waiters.push(waiter);
    return waiters;
  }
}
