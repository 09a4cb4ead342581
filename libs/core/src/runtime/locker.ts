import { AsyncResource } from 'node:async_hooks';
import { FinalRefusal } from '../model/claim.js';
import { LockBusyError } from '../model/errors.js';
import type { LockCall } from '../model/events.js';
import type { LockHandle } from '../model/handle.js';
import { isLazyResult, refuseLazyResult } from '../model/lazy-results.js';
import type { ResolvedOptions, Settings } from '../model/settings.js';
import type { Waitable } from '../model/store-queue.js';
import type { Primitive } from '../model/store.js';
import type { DeadlineQueue } from '../time/deadline-queue.js';
import type { Acquirer } from './acquirer.js';
import type { Call } from './call.js';
import type { Acquisition } from './leases/acquisition.js';
import { Handle, type HandleServices } from './leases/handle.js';
import { membersOf, type MultiLock, type MultiLocks } from './multi-locks/multi-locks.js';
import { traceAwaits } from './scopes/await-trace.js';
import {
  currentScope,
  type LockScope,
  type NestedCall,
  openScope,
  runInScope,
} from './scopes/lock-scope.js';
import { type NestedCalls, NOT_REENTERED } from './scopes/nested-calls.js';

type Lockable = Primitive | MultiLock;

/**
 * Takes the lock over from work whose result goes on working, as an Observable does. It runs in the
 * work's scope, and gives what the caller gets. It must either throw or call `releaseAfter`.
 */
export type KeepLock = (
  result: unknown,
  handle: LockHandle | undefined,
  releaseAfter: (work: Promise<void>) => Promise<unknown>,
) => unknown;

type Acquired = Acquisition | Acquisition[] | null;

/** Surrounds the wait of a call whose scope holds locks. */
export interface WaitWatcher {
  watch<T>(
    wanted: readonly Primitive[],
    call: NestedCall,
    acquire: (call: NestedCall) => Promise<T>,
  ): Promise<T>;
}

interface Dependencies extends HandleServices {
  readonly acquirer: Acquirer;
  readonly nestedCalls: NestedCalls;
  readonly multiLocks: MultiLocks;
  readonly deadlocks: WaitWatcher;
  readonly deadlines: DeadlineQueue;
  readonly settings: Pick<Settings, 'watchdogMs' | 'logger'>;
}

/** Runs a call for a lock from its start to its handle, and for `withLock` to its release. */
export class Locker {
  constructor(private readonly dependencies: Dependencies) {}

  /** Gives `null` if it stayed busy. */
  async tryAcquire(target: Lockable, options: ResolvedOptions): Promise<Handle | null> {
    const call = this.begin(target, options);
    return this.handleOf(call, await this.startAcquiring(target, call));
  }

  async acquire(target: Lockable, options: ResolvedOptions): Promise<Handle> {
    const call = this.begin(target, options);
    return this.handleOf(call, await this.startAcquiring(target, call)) ?? this.busy(target, call);
  }

  /** For a lock that `take` gets in some other way than by waiting for it. */
  async acquireBy(
    target: Primitive,
    options: ResolvedOptions,
    take: (call: Call) => Promise<Acquisition>,
  ): Promise<Handle> {
    const call = this.begin(target, options);
    return this.handleOf(call, await this.reportFailure(call, take(call)))!;
  }

  /** The work's own error passes unchanged. Otherwise a loss is an error, and a failed release is not. */
  runLocked<T>(
    target: Lockable,
    options: ResolvedOptions,
    work: (handle: Handle) => T | PromiseLike<T>,
    keepLock?: KeepLock,
  ): Promise<T> {
    // A function for each call, by which a nested call can tell its own holder in a stack trace.
    const frame = async (): Promise<T> => {
      // Not by way of `acquire`: with async scopes in use, each promise is a measurable cost.
      const call = this.begin(target, options);
      const handle =
        this.handleOf(call, await this.startAcquiring(target, call)) ?? this.busy(target, call);
      const scope = openScope(handle, frame);
      let result: T;
      try {
        result = await handle.runIn(scope, work);
        if (isLazyResult(result)) return keepLockFor(result, handle, scope, keepLock) as T;
      } catch (error) {
        await handle.unlockAfterError();
        throw error;
      }
      try {
        await handle.unlock();
      } catch (error) {
        handle.onFailedUnlock(error, result);
      }
      return result;
    };
    return frame();
  }

  /** Waits for something that has no lease and no owner, and says whether it was granted. */
  waitFor(target: Waitable, options: ResolvedOptions): Promise<boolean> {
    return this.dependencies.acquirer.waitFor(target, this.begin(target, options));
  }

  /** The hold count of the calling scope, if its lease is still good. */
  holdCount(primitive: Primitive): number {
    const { acquirer } = this.dependencies;
    const lease = acquirer.heldIn(currentScope(), primitive, primitive.rules.access)?.lease;
    return lease && !lease.detectLoss() ? lease.holders.length : 0;
  }

  private begin(target: Waitable | MultiLock, options: ResolvedOptions): Call {
    const { clock, settings, observers } = this.dependencies;
    const askedAt = clock.now();
    const leaseMs = options.leaseMs || (options.watchdogMs ?? settings.watchdogMs);
    return {
      id: observers.nextCallId(),
      name: target.name,
      kind: 'members' in target ? 'multi' : (target.rules.kind as LockCall['kind']),
      label: options.label,
      options,
      askedAt,
      deadline: askedAt + options.waitMs,
      signal: options.signal,
      // So that a holder that crashes keeps others out for `holdAtLeast` too.
      leaseMs: Math.max(leaseMs, options.holdAtLeastMs),
      renewMs: options.leaseMs === 0 ? leaseMs : 0,
      context: new AsyncResource('nestjs-rlock'),
      isInsideLock: currentScope() !== undefined,
    };
  }

  private startAcquiring(target: Lockable, call: Call): Promise<Acquired> {
    const { acquirer, multiLocks } = this.dependencies;
    if (call.isInsideLock) return this.reportFailure(call, this.acquireInScope(target, call));
    const acquiring =
      'members' in target
        ? multiLocks.acquire(target.members, call)
        : acquirer.acquire(target, call);
    return this.reportFailure(call, acquiring);
  }

  private acquireInScope(target: Lockable, call: Call): Promise<Acquired> {
    const { deadlocks, nestedCalls, multiLocks } = this.dependencies;
    const scope = currentScope()!;
    return traceAwaits((isAwaitedBy) =>
      deadlocks.watch<Acquired>(
        membersOf(target),
        Object.assign(call, { scope, isAwaitedBy }),
        (watched) =>
          'members' in target
            ? multiLocks.acquire(target.members, watched)
            : nestedCalls.acquire(target, watched),
      ),
    );
  }

  private reportFailure(call: Call, acquiring: Promise<Acquired>): Promise<Acquired> {
    const { observers, clock } = this.dependencies;
    if (!observers.active) return acquiring;
    return acquiring.catch((error: unknown) => {
      const waitedMs = clock.now() - call.askedAt;
      if (error instanceof FinalRefusal) observers.emit(call, { type: 'busy', waitedMs });
      else observers.emit(call, { type: 'failed', waitedMs, error });
      throw error;
    });
  }

  private handleOf(call: Call, acquired: Acquired): Handle | null {
    const { clock, deadlines, observers } = this.dependencies;
    const time = clock.now();
    const waitedMs = time - call.askedAt;
    if (!acquired) {
      observers.active?.emit(call, { type: 'busy', waitedMs });
      return null;
    }
    // A former holder in this process is told of its loss before the next one enters.
    deadlines.fireOverdueInProcess(time);
    const acquisitions = Array.isArray(acquired) ? acquired : [acquired];
    const handle = new Handle(this.dependencies, call, acquisitions, time);
    observers.active?.emit(call, {
      type: 'acquired',
      waitedMs,
      reentered: isReentry(acquisitions),
    });
    return handle;
  }

  private busy(target: Lockable, { askedAt, options }: Call): never {
    const { acquirer, clock } = this.dependencies;
    const isNested =
      options.reentrant === undefined &&
      membersOf(target).some((member) => acquirer.heldIn(currentScope(), member));
    const waitedMs = Math.round(clock.now() - askedAt);
    throw new LockBusyError(target.name, waitedMs, isNested ? NOT_REENTERED : undefined);
  }
}

function keepLockFor(
  result: unknown,
  handle: Handle,
  scope: LockScope,
  keepLock?: KeepLock,
): unknown {
  if (!keepLock) return refuseLazyResult(result, 'lock', handle.name);
  const releaseAfter = async (work: Promise<void>): Promise<void> => {
    try {
      await work;
    } catch (error) {
      await handle.unlockAfterError();
      throw error;
    }
    await handle.unlock().catch((error: unknown) => handle.onFailedUnlock(error, undefined));
  };
  return runInScope(scope, () => keepLock(result, handle, releaseAfter));
}

function isReentry(acquisitions: readonly Acquisition[]): boolean {
  return acquisitions.every((it) => it.lease.holders[0] !== it);
}
