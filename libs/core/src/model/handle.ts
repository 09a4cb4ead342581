/// <reference lib="esnext.disposable" preserve="true" />

import type { LockName } from './lock-key.js';
import type { DetachOptions, Duration } from './options.js';

/** A lock that you hold. Use it to check that you still do, and to release it. */
export interface LockHandle extends AsyncDisposable {
  /** The lock's name, without the client's prefix. */
  readonly name: string;
  /** Aborts with a `LockLostError` when the lock is lost. A release does not abort it. */
  readonly signal: AbortSignal;
  /**
   * For a fenced lock: a number that rises with each grant, and stays the same on re-entry.
   * @throws {@link LockUsageError} if the handle has several fenced locks. Use `tokenOf`.
   */
  readonly fencingToken: number | undefined;
  /**
   * The fencing token of one of the handle's locks, such as one account of a transfer.
   * @throws {@link LockUsageError} if the handle has no fenced lock of this name.
   */
  tokenOf(key: LockName): number;
  /** Whether the lock is still held. It reads the clock, so it is right even just after a stall. */
  readonly isHeld: boolean;
  /**
   * Checks `isHeld`. Call it just before a write.
   * @throws {@link LockLostError} if the lock has been lost or released.
   */
  assertHeld(): void;
  /**
   * Makes the lease last at least `leaseTime` from now. It never shortens the lease.
   * @throws {@link LockLostError} if the lock has been lost or released.
   */
  extend(leaseTime: Duration): Promise<void>;
  /**
   * Runs `work` as the lock's holder, so that a call for the same lock which it awaits re-enters.
   * It does not release the lock.
   * @throws {@link LockLostError} if the lock has been lost or released. The work has not run.
   */
  run<T>(work: (handle: this) => T): T;
  /**
   * Releases the lock. A second call does nothing.
   * @throws {@link LockLostError} if the lock had been lost.
   * @throws {@link LockUnavailableError} if Redis did not answer. The lock is then freed later.
   */
  unlock(): Promise<void>;
  /**
   * Ends this handle but keeps the lock, and gives a ticket with which any process can `adopt` it.
   * It works for reentrant and fenced locks, limiters and expiring permits.
   *
   * @throws {@link LockUsageError} for another kind, a lock that has been re-entered, or one with
   * `holdAtLeast`. The handle then still holds the lock.
   * @throws {@link LockLostError} if the lock had been lost or released.
   * @throws {@link LockUnavailableError} if Redis did not answer. The lock is then released.
   */
  detach(options: DetachOptions): Promise<string>;
}

/** The handle of a fenced lock, which always has a token. */
export interface FencedLockHandle extends LockHandle {
  /** Rises with each grant, so that a database can refuse a former holder. */
  readonly fencingToken: number;
}

/** The function that runs while a lock is held. */
export type LockedWork<T, Handle extends LockHandle = LockHandle> = (
  handle: Handle,
) => T | PromiseLike<T>;
