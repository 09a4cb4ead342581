import type { LockedWork, LockHandle } from './handle.js';
import type { LockInspection } from './inspection.js';
import type {
  AcquireOptions,
  Numeric,
  PermitCount,
  PermitOptions,
  WaitOptions,
} from './options.js';

/** A named lock. It has no state, so it is safe to share: each acquisition is its own owner. */
export interface RLock<Handle extends LockHandle = LockHandle> {
  readonly name: string;
  /** Waits without limit. Only a `waitTime` given here bounds it, with `LockBusyError`. */
  lock(options?: AcquireOptions): Promise<Handle>;
  /** Gives `null` if the lock stayed busy for `waitTime`. */
  tryLock(options?: AcquireOptions): Promise<Handle | null>;
  /** Acquires, runs `work` in the hold's scope, and releases. Busy is a `LockBusyError`. */
  withLock<T>(work: LockedWork<T, Handle>): Promise<T>;
  withLock<T>(options: AcquireOptions | undefined, work: LockedWork<T, Handle>): Promise<T>;
  /** Whether anyone holds it. */
  isLocked(): Promise<boolean>;
  /** Whether the calling scope holds it. Asks nothing of Redis. */
  isHeldByCurrentScope(): boolean;
  /** How many times the calling scope's hold has been entered; 0 outside one. */
  getHoldCount(): number;
  /** Milliseconds left on the lease: -2 if nobody holds it, -1 if it has no expiry. */
  remainTimeToLive(): Promise<number>;
  /** Frees it whoever holds it, and says if anyone did. The holder sees a loss. */
  forceUnlock(): Promise<boolean>;
  inspect(): Promise<LockInspection>;
}

/** Many readers or one writer. A writer may take the read lock; a reader may not upgrade. */
export interface RReadWriteLock {
  readonly name: string;
  readLock(): RLock;
  writeLock(): RLock;
}

interface PermitPool {
  readonly name: string;
  /** Sets the number of permits unless it is set already, and says if it did. */
  trySetPermits(permits: Numeric): Promise<boolean>;
  /** Adds permits, or takes them away if `permits` is negative. */
  addPermits(permits: Numeric): Promise<void>;
  availablePermits(): Promise<number>;
  /** Removes the semaphore from Redis, and says if it was there. */
  delete(): Promise<boolean>;
}

/** Permits without owners: anyone may release, and a crashed holder's permits stay taken. */
export interface RSemaphore extends PermitPool {
  /** Waits without limit. Only a `waitTime` given here bounds it, with `LockBusyError`. */
  acquire(permits?: number | (PermitCount & WaitOptions)): Promise<void>;
  tryAcquire(permits?: number | (PermitCount & WaitOptions)): Promise<boolean>;
  release(permits?: number | PermitCount): Promise<void>;
  /** Takes every available permit, and says how many. */
  drainPermits(): Promise<number>;
}

/** Permits with leases: a crashed holder's come back, and a live holder's are renewed. */
export interface RPermitExpirableSemaphore extends PermitPool {
  /** Waits without limit. Only a `waitTime` given here bounds it, with `LockBusyError`. */
  acquire(options?: PermitOptions): Promise<LockHandle>;
  tryAcquire(options?: PermitOptions): Promise<LockHandle | null>;
  /** The same as `permit.unlock()`. */
  release(permit: LockHandle): Promise<void>;
  /** Acquires, runs `work`, and releases. Busy is a `LockBusyError`. */
  withPermit<T>(work: LockedWork<T>): Promise<T>;
  withPermit<T>(options: PermitOptions | undefined, work: LockedWork<T>): Promise<T>;
  acquiredPermits(): Promise<number>;
}

export interface RCountDownLatch {
  readonly name: string;
  /** Sets the count unless the latch is counting already, and says if it did. */
  trySetCount(count: Numeric): Promise<boolean>;
  countDown(): Promise<void>;
  getCount(): Promise<number>;
  /** Waits for the count to reach 0: without limit, or `false` after a `waitTime` given here. */
  await(options?: WaitOptions): Promise<boolean>;
  /** Removes the latch, which opens it, and says if it was there. */
  delete(): Promise<boolean>;
}
