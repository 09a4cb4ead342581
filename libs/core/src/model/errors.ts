import { type DeadlockCycle, describeCycle } from './deadlocks.js';

/** The `code` of a `LockError`. There is one for each class. */
export type LockErrorCode = 'LOCK_BUSY' | 'LOCK_LOST' | 'LOCK_UNAVAILABLE' | 'LOCK_USAGE';

/** The base of every error that this library raises. Match on the class or on `code`. */
export abstract class LockError extends Error {
  /** Names the class, and stays the same when a message is reworded. */
  abstract readonly code: LockErrorCode;
}

/** Someone else held the lock for the whole of `waitTime`. The work did not run. */
export class LockBusyError extends LockError {
  override readonly name = 'LockBusyError';
  readonly code = 'LOCK_BUSY';

  constructor(
    /** The lock's name, without the prefix. */
    readonly lockName: string,
    /** Milliseconds between the call and giving up. */
    readonly waitedMs: number,
    advice?: string,
  ) {
    const message = `Lock ${JSON.stringify(lockName)} is busy: gave up after ${waitedMs} ms`;
    super(advice ? `${message}. ${advice}` : message);
  }
}

/** The call was the last to join a deadlock, and was rejected to break it. Its work did not run. */
export class LockDeadlockError extends LockBusyError {
  constructor(
    lockName: string,
    waitedMs: number,
    /** Who waits for whom, starting with this call. */
    readonly cycle: DeadlockCycle,
  ) {
    super(lockName, waitedMs);
    // Not a field: the type of a `LockBusyError`'s name is that one word.
    Object.assign(this, { name: 'LockDeadlockError' });
    this.message = `Lock ${JSON.stringify(lockName)} is part of a deadlock: ${describeCycle(cycle)}`;
  }
}

/** The lock expired or was taken away before its release, so someone else may have entered. */
export class LockLostError extends LockError {
  override readonly name = 'LockLostError';
  readonly code = 'LOCK_LOST';
  /** What the locked work returned, when it finished in spite of the loss. */
  declare readonly result: unknown;

  constructor(
    /** The lock's name, without the prefix. */
    readonly lockName: string,
    /** Why it was lost, in words. */
    readonly reason: string,
    result?: unknown,
  ) {
    super(`Lock ${JSON.stringify(lockName)} was lost: ${reason}`);
    // Not enumerable, so that logging the error does not print the caller's data.
    Object.defineProperty(this, 'result', { value: result });
  }
}

/** Redis, its replicas or a quorum did not answer, or the client is closed. */
export class LockUnavailableError extends LockError {
  override readonly name = 'LockUnavailableError';
  readonly code = 'LOCK_UNAVAILABLE';
}

/** A bad key, name, option or set-up, or a wait that can only deadlock on itself. */
export class LockUsageError extends LockError {
  override readonly name = 'LockUsageError';
  readonly code = 'LOCK_USAGE';
}
