import type { FencedLockHandle, LockedWork, LockHandle } from './handle.js';
import type { LockInspection } from './inspection.js';
import type {
  AcquireOptions,
  Duration,
  LossOptions,
  Numeric,
  PermitCount,
  PermitOptions,
  WaitOptions,
  WithLockOptions,
} from './options.js';

/**
 * A named lock. The object has no state, so it is safe to share: each call is a holder of its own.
 * Every method that asks Redis rejects with {@link LockUnavailableError} if Redis does not answer.
 */
export interface RLock<Handle extends LockHandle = LockHandle> {
  /** The lock's name, without the client's prefix. */
  readonly name: string;
  /**
   * Waits for the lock, without limit unless `waitTime` is given here.
   * @throws {@link LockBusyError} if it stayed busy for `waitTime`.
   */
  lock(options?: AcquireOptions): Promise<Handle>;
  /** Takes the lock, or gives `null` if it stayed busy for `waitTime`. */
  tryLock(options?: AcquireOptions): Promise<Handle | null>;
  /**
   * Takes the lock, runs `work`, and releases the lock.
   * @throws {@link LockBusyError} if it is busy. The work has not run.
   * @throws {@link LockLostError} if it was lost during the work.
   */
  withLock<T>(work: LockedWork<T, Handle>): Promise<T>;
  /**
   * Takes the lock, runs `work`, and releases the lock.
   * @throws {@link LockBusyError} if it stayed busy for `waitTime`. The work has not run.
   * @throws {@link LockLostError} if it was lost during the work, unless `onLost` is `'return'`.
   */
  withLock<T>(options: WithLockOptions | undefined, work: LockedWork<T, Handle>): Promise<T>;
  /** Whether anyone holds it. */
  isLocked(): Promise<boolean>;
  /** Whether the calling code runs inside this lock. It asks nothing of Redis. */
  isHeldByCurrentScope(): boolean;
  /** How many times the calling code has entered this lock. It is 0 outside the lock. */
  getHoldCount(): number;
  /** Milliseconds left on the lease: -2 if nobody holds it, and -1 if it has no expiry. */
  remainTimeToLive(): Promise<number>;
  /** Frees it whoever holds it, and says whether it was locked. The holder is told that it is lost. */
  forceUnlock(): Promise<boolean>;
  /** Who holds it and who waits for it. */
  inspect(): Promise<LockInspection>;
}

/** A lock that gives each holder a higher token than the one before. */
export interface RFencedLock extends RLock<FencedLockHandle> {
  /** The latest token that was given out, or `null` if there has been none. */
  getToken(): Promise<number | null>;
}

/** A lock that up to `limit` callers hold at once. They are served in arrival order. */
export interface RLimiter extends RLock {
  /** A call through this object enters only while fewer than this many hold it. */
  readonly limit: number;
}

/** Many readers or one writer. A writer may take the read lock, but a reader may not upgrade. */
export interface RReadWriteLock {
  /** The lock's name, without the client's prefix. */
  readonly name: string;
  /** The lock that readers share. */
  readLock(): RLock;
  /** The lock that keeps out readers and other writers. */
  writeLock(): RLock;
}

/** What both kinds of semaphore have. */
export interface PermitPool {
  /** The semaphore's name, without the client's prefix. */
  readonly name: string;
  /** Sets the number of permits unless it is set already, and says whether it did. */
  trySetPermits(permits: Numeric): Promise<boolean>;
  /** Adds permits, or takes them away if `permits` is negative. */
  addPermits(permits: Numeric): Promise<void>;
  /** How many permits can be taken now. */
  availablePermits(): Promise<number>;
  /** Removes the semaphore from Redis, and says whether it was there. */
  delete(): Promise<boolean>;
  /** Makes Redis remove the whole semaphore after this time, and says whether it exists. */
  expire(time: Duration): Promise<boolean>;
  /** Undoes `expire`, and says whether there was an expiry. */
  clearExpire(): Promise<boolean>;
  /** Milliseconds until the semaphore expires: -2 if it does not exist, and -1 if it never expires. */
  remainTimeToLive(): Promise<number>;
  /** Whether its permits have been set, and it has not been removed since. */
  isExists(): Promise<boolean>;
}

/** Permits without owners: anyone may release, and a crashed holder's permits stay taken. */
export interface RSemaphore extends PermitPool {
  /**
   * Waits for permits, without limit unless `waitTime` is given here.
   * @throws {@link LockBusyError} if there were too few for the whole of `waitTime`.
   */
  acquire(permits?: number | (PermitCount & WaitOptions)): Promise<void>;
  /** Takes permits, or gives `false` if there were too few for the whole of `waitTime`. */
  tryAcquire(permits?: number | (PermitCount & WaitOptions)): Promise<boolean>;
  /** Gives permits back. */
  release(permits?: number | PermitCount): Promise<void>;
  /** Takes every available permit, and says how many. */
  drainPermits(): Promise<number>;
}

/** Permits with leases: a crashed holder's come back, and a live holder's are renewed. */
export interface RPermitExpirableSemaphore extends PermitPool {
  /**
   * Waits for permits, without limit unless `waitTime` is given here.
   * @throws {@link LockBusyError} if there were too few for the whole of `waitTime`.
   */
  acquire(options?: PermitOptions): Promise<LockHandle>;
  /** Takes permits, or gives `null` if there were too few for the whole of `waitTime`. */
  tryAcquire(options?: PermitOptions): Promise<LockHandle | null>;
  /** The same as `permit.unlock()`. */
  release(permit: LockHandle): Promise<void>;
  /**
   * Takes a permit, runs `work`, and gives the permit back.
   * @throws {@link LockBusyError} if there is none. The work has not run.
   * @throws {@link LockLostError} if the permit was lost while the work ran.
   */
  withPermit<T>(work: LockedWork<T>): Promise<T>;
  /**
   * Takes permits, runs `work`, and gives them back.
   * @throws {@link LockBusyError} if there were too few for the whole of `waitTime`.
   * @throws {@link LockLostError} if the permits were lost while the work ran.
   */
  withPermit<T>(
    options: (PermitOptions & LossOptions) | undefined,
    work: LockedWork<T>,
  ): Promise<T>;
  /** How many permits are taken now. */
  acquiredPermits(): Promise<number>;
  /** How many permits there are, available and taken together. */
  getPermits(): Promise<number>;
  /** Sets the number that `getPermits` gives. Holders keep their permits, even if it is lower. */
  setPermits(permits: Numeric): Promise<void>;
}

/** A count that callers wait on until others have counted it down to 0. */
export interface RCountDownLatch {
  /** The latch's name, without the client's prefix. */
  readonly name: string;
  /** Sets the count unless the latch is counting already, and says whether it did. */
  trySetCount(count: Numeric): Promise<boolean>;
  /** Lowers the count by one. At 0 every waiter goes on. */
  countDown(): Promise<void>;
  /** The count, which is 0 for a latch that is open or was never set. */
  getCount(): Promise<number>;
  /** Waits for the count to reach 0. It gives `false` if a `waitTime` given here runs out first. */
  await(options?: WaitOptions): Promise<boolean>;
  /** Removes the latch, which lets every waiter go on, and says whether it was there. */
  delete(): Promise<boolean>;
}
