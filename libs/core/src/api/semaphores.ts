import { LockBusyError, LockUsageError } from '../model/errors.js';
import type { LockedWork, LockHandle } from '../model/handle.js';
import type { RPermitExpirableSemaphore, RSemaphore } from '../model/locks.js';
import { MAX_NUMBER, readDuration } from '../model/numbers.js';
import type { Duration, LossOptions, Numeric, PermitCount } from '../model/options.js';
import type { PermitOptions, WaitOptions } from '../model/options.js';
import type { ResolvedOptions } from '../model/settings.js';
import type { PermitCounter, PermitPrimitive, SemaphorePrimitive } from '../model/store.js';
import { LEASE_OPTIONS, readAcquireOptions, unbounded, WAIT_OPTIONS } from './acquire-options.js';
import type { Defaults } from './acquire-options.js';
import { checkWork, requireCount } from './checks.js';
import type { OrWork } from './lock.js';
import { Synchronizer } from './synchronizer.js';

/** Each expiring permit is a member of a sorted set, and one script writes them all. */
const MAX_EXPIRING_AT_ONCE = 1000;
const PERMIT_OPTIONS = ['permits', ...LEASE_OPTIONS];
const WITH_PERMIT_OPTIONS = [...PERMIT_OPTIONS, 'onLost'];

abstract class Pool<Counter extends PermitCounter> extends Synchronizer<Counter> {
  async trySetPermits(permits: Numeric): Promise<boolean> {
    const count = requireCount('permits', permits, { min: 0 });
    return this.command((counter, changeId) => counter.trySet(count, changeId));
  }

  async addPermits(permits: Numeric): Promise<void> {
    const count = requireCount('permits', permits, { min: -MAX_NUMBER });
    return this.command((counter, changeId) => counter.add(count, changeId));
  }

  availablePermits(): Promise<number> {
    return this.command((counter) => counter.count());
  }

  async expire(time: Duration): Promise<boolean> {
    const ms = readDuration('The time to expire in', time, { min: 1 });
    if (ms === undefined) throw new LockUsageError("expire() needs a time, such as '1h'");
    return this.command((counter, changeId) => counter.expire(ms, changeId));
  }

  clearExpire(): Promise<boolean> {
    return this.command((counter, changeId) => counter.expire(Infinity, changeId));
  }

  remainTimeToLive(): Promise<number> {
    return this.command((counter) => counter.timeToLive());
  }

  async isExists(): Promise<boolean> {
    return (await this.remainTimeToLive()) !== -2;
  }
}

type Wanted = number | (PermitCount & WaitOptions) | undefined;

export class Semaphore extends Pool<SemaphorePrimitive> implements RSemaphore {
  async acquire(permits?: Wanted): Promise<void> {
    const askedAt = this.engine.clock.now();
    if (await this.take(permits, unbounded(this.engine.settings))) return;
    throw new LockBusyError(this.name, Math.round(this.engine.clock.now() - askedAt));
  }

  tryAcquire(permits?: Wanted): Promise<boolean> {
    return this.take(permits, this.engine.settings);
  }

  async release(permits?: number | PermitCount): Promise<void> {
    return this.addPermits(readAcquireOptions(asOptions(permits), undefined, ['permits']).permits);
  }

  drainPermits(): Promise<number> {
    return this.command((semaphore, changeId) => semaphore.drain(changeId));
  }

  private async take(permits: Wanted, defaults: Defaults): Promise<boolean> {
    const resolved = readAcquireOptions(asOptions(permits), defaults, ['permits', ...WAIT_OPTIONS]);
    return resolved.permits === 0 || this.engine.locker.waitFor(this.primitive, resolved);
  }
}

export class ExpirableSemaphore extends Pool<PermitPrimitive> implements RPermitExpirableSemaphore {
  async acquire(options?: PermitOptions): Promise<LockHandle> {
    const { engine, primitive } = this;
    return engine.locker.acquire(primitive, readPermitOptions(options, unbounded(engine.settings)));
  }

  async tryAcquire(options?: PermitOptions): Promise<LockHandle | null> {
    const { engine, primitive } = this;
    return engine.locker.tryAcquire(primitive, readPermitOptions(options, engine.settings));
  }

  async release(permit: LockHandle): Promise<void> {
    if (permit?.name === this.name) return permit.unlock();
    throw new LockUsageError(`release() needs a permit of ${JSON.stringify(this.name)}`);
  }

  async withPermit<T>(options: OrWork<PermitOptions & LossOptions, T>, work?: LockedWork<T>): Promise<T> {
    if (typeof options === 'function') return this.withPermit(undefined, options);
    const resolved = readPermitOptions(options, this.engine.settings, WITH_PERMIT_OPTIONS);
    return this.engine.locker.runLocked(this.primitive, resolved, checkWork(work));
  }

  acquiredPermits(): Promise<number> {
    return this.command((permits) => permits.acquired());
  }

  getPermits(): Promise<number> {
    return this.command((permits) => permits.total());
  }

  async setPermits(permits: Numeric): Promise<void> {
    const total = requireCount('permits', permits, { min: 0 });
    return this.command((pool, changeId) => pool.setTotal(total, changeId));
  }
}

function asOptions(permits: Wanted): (PermitCount & WaitOptions) | undefined {
  return typeof permits === 'number' || typeof permits === 'string' ? { permits } : permits;
}

function readPermitOptions(
  options: PermitOptions | undefined,
  defaults: Defaults,
  known = PERMIT_OPTIONS,
): ResolvedOptions {
  const resolved = readAcquireOptions(options, defaults, known);
  requireCount('permits', resolved.permits, { min: 1, max: MAX_EXPIRING_AT_ONCE });
  return resolved;
}
