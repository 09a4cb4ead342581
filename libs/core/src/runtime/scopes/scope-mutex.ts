import type { Access } from '../../model/kind-rules.js';

/** A hold on a scope mutex, or a request for one. */
export class Guard {
  constructor(
    readonly mutex: ScopeMutex,
    readonly access: Access,
  ) {}

  unlock(): void {
    this.mutex.unlock(this);
  }
}

/**
 * A nested call takes this first, so that parallel branches of one scope run one at a time. To the
 * store they are all one owner, so it is a small read-write lock in memory.
 */
export class ScopeMutex {
  private readonly guards = new Set<Guard>();
  /** In arrival order, each with the way to let it in. */
  private readonly waiting = new Map<Guard, () => void>();
  private writers = 0;
  private isDisabled = false;

  constructor(private readonly onFree: () => void) {}

  get isFree(): boolean {
    return this.guards.size === 0;
  }

  /** A reader does not wait for a waiting writer, which may be waiting for the reader's own holder. */
  tryLock(guard: Guard): boolean {
    if (this.isDisabled) return true;
    return (guard.access === 'exclusive' ? this.isFree : this.writers === 0) && this.lock(guard);
  }

  /** Gives exclusive access to a call nested in `reader`, if that reader is all alone. */
  tryUpgrade(guard: Guard, reader: Guard): boolean {
    return this.guards.size === 1 && this.guards.has(reader) && this.lock(guard);
  }

  /** Calls `admit` once `guard` holds it. Gives the way to stop waiting. */
  enqueue(guard: Guard, admit: () => void): () => void {
    this.waiting.set(guard, admit);
    return () => void this.waiting.delete(guard);
  }

  unlock(guard: Guard): void {
    if (!this.guards.delete(guard)) return;
    if (guard.access === 'exclusive') this.writers--;
    if (guard.access === 'exclusive' || this.isFree) this.admitWaiting();
    if (this.isFree) this.onFree();
  }

  /** Lets every waiter through without a hold: the scope no longer has the lock. */
  disable(): void {
    this.isDisabled = true;
    this.admitWaiting();
  }

  private admitWaiting(): void {
    for (const [guard, admit] of this.waiting) {
      if (this.tryLock(guard)) admit();
      else if (this.writers > 0) return;
    }
  }

  private lock(guard: Guard): true {
    this.guards.add(guard);
    if (guard.access === 'exclusive') this.writers++;
    return true;
  }
}
