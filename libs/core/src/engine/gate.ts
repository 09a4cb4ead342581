import { GRANTED, RELEASED } from '../model/store.js';
import type { Attempt, Claim, Listener, Waitable } from '../model/store.js';

export type Access = 'exclusive' | 'shared';

/** A place at a gate, taken until `gate.leave(claim)`. */
export interface Seat {
  readonly gate: Gate;
  readonly claim: Claim;
}

const REFUSED: Attempt = { granted: false, retryInMs: Infinity };
let gates = 0;

/**
 * Keeps apart the branches of one scope that each re-enter its lock. To Redis they are all one
 * owner, so this is a small read-write lock in memory, waited for like any other.
 */
export class Gate {
  private readonly id = ++gates;
  private readonly listeners = new Set<Listener>();
  private readonly seated = new Map<Claim, Access>();
  private writers = 0;
  private isOpen = false;

  constructor(
    private readonly name: string,
    private readonly onEmpty: () => void,
  ) {}

  get isEmpty(): boolean {
    return this.seated.size === 0;
  }

  /** Takes a seat if nobody is in the way or waits for one. */
  trySit(claim: Claim, access: Access): boolean {
    return this.listeners.size === 0 && this.sit(claim, access);
  }

  /** Gives the exclusive seat to a caller inside `reader`, if that reader is all alone. */
  tryUpgrade(claim: Claim, reader: Claim): boolean {
    if (this.seated.size !== 1 || !this.seated.has(reader)) return false;
    this.take(claim, 'exclusive');
    return true;
  }

  leave(claim: Claim): void {
    if (this.seated.get(claim) === 'exclusive') this.writers--;
    if (!this.seated.delete(claim)) return;
    this.wakeAll();
    if (this.isEmpty) this.onEmpty();
  }

  /** Lets every waiter through without a seat: the scope has nothing more to confer. */
  open(): void {
    this.isOpen = true;
    this.wakeAll();
  }

  waitable(access: Access): Waitable {
    return {
      name: this.name,
      kind: 'gate',
      id: `${this.id}:${access}`,
      admits: access === 'exclusive' ? 'some' : 'all',
      attempt: async (claim) => (this.isOpen || this.sit(claim, access) ? GRANTED : REFUSED),
      release: async (claim) => (this.leave(claim), RELEASED),
      listen: (_claim, listener) => {
        this.listeners.add(listener);
        // The gate may have emptied since the refusal. Fake timers would hold a queueMicrotask back.
        void Promise.resolve().then(() => listener.wake(0));
        return () => this.listeners.delete(listener);
      },
    };
  }

  private sit(claim: Claim, access: Access): boolean {
    if (access === 'exclusive' ? !this.isEmpty : this.writers > 0) return false;
    this.take(claim, access);
    return true;
  }

  private take(claim: Claim, access: Access): void {
    this.seated.set(claim, access);
    if (access === 'exclusive') this.writers++;
  }

  private wakeAll(): void {
    for (const listener of this.listeners) listener.wake(0);
  }
}
