import {
  type AcquireOptions,
  LockBusyError,
  type LockHandle,
  LockUsageError,
  type WithLockOptions,
} from '../../../core/src/index.js';
import { isGenerator, type KeepLock, markScopeAsStream } from '../../../core/src/internal.js';
import type { LockPlan } from './lock-plan.js';

export type CallPlan = Pick<LockPlan, 'label' | 'options' | 'signal' | 'fallback'>;

export type Work<T> = (handle?: LockHandle) => T | PromiseLike<T>;

/** What a call needs of its lock. The work runs in a scope of its own, and may be given no handle. */
export interface CallLock {
  readonly name: string;
  withLock<T>(options: WithLockOptions, work: Work<T>, keepLock?: KeepLock): Promise<T>;
}

/** One call, with its key derived. It has no `lock` if its `condition` said that it needs none. */
export class LockedCall {
  constructor(
    readonly plan: CallPlan,
    private readonly lock: CallLock | undefined,
    private readonly self: unknown,
    private readonly args: readonly unknown[],
  ) {}

  get hasLock(): boolean {
    return this.lock !== undefined;
  }

  /** The same call, with its lock taken through `adapt`. */
  through(adapt: (lock: CallLock, self: unknown) => CallLock): LockedCall {
    const { plan, lock, self, args } = this;
    return lock ? new LockedCall(plan, adapt(lock, self), self, args) : this;
  }

  /** Call this from the work, if that goes on in rxjs. Its nested calls then count as awaited. */
  markAsStream(): void {
    if (this.hasLock) markScopeAsStream();
  }

  /** Acquires, runs `work` in the lock's scope, and releases. `cancel` ends the wait. */
  withLock<T>(work: Work<T>, cancel?: AbortController, keepLock?: KeepLock): Promise<T> {
    if (!this.lock) return new Promise((resolve) => resolve(work()));
    const { options, signal: signalOf } = this.plan;
    if (!signalOf && !cancel) return this.lock.withLock(options, work, keepLock);

    const signal = (signalOf?.(this.self, this.args) ?? options.signal) as AcquireOptions['signal'];
    // The client refuses what is not a signal, and rejects at once for one that has aborted.
    if (!cancel || (signal && signal.aborted !== false)) {
      return this.lock.withLock({ ...options, signal }, work, keepLock);
    }
    // Not AbortSignal.any, which on Node 20 leaks into a signal that outlives the call.
    const forward = (): void => cancel.abort(signal?.reason);
    signal?.addEventListener('abort', forward);
    return this.lock
      .withLock({ ...options, signal: cancel.signal }, work, keepLock)
      .finally(() => signal?.removeEventListener('abort', forward));
  }

  /**
   * Applies `onBusy` to the error of a call whose work never started. A `LockBusyError` from work
   * that has started belongs to a nested call, and must not be passed here.
   */
  async recover(error: unknown): Promise<unknown> {
    if (!this.plan.fallback || !(error instanceof LockBusyError)) throw error;
    return this.plan.fallback(this.self, this.args);
  }
}

/** Returns the result, or throws if it is a generator, whose body would run after the release. */
export function refuseGenerator<T>(result: T, label: string): T {
  if (!isGenerator(result)) return result;
  throw new LockUsageError(
    `${label} returned a generator, which would run unlocked. Put @DistributedLock directly on ` +
      'the "async *" method, below any decorator that wraps it',
  );
}
