import { setImmediate as nextTurn } from 'node:timers/promises';
import { currentLock, LockLostError, LockUsageError, type RLock } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { AGES } from '../../support/clients.js';
import { eventually } from '../../support/eventually.js';
import { deferred, range } from '../../support/promises.js';
import { type Case, expectBusy, expectFree } from '../support/scene.js';

async function storedCounts(lock: RLock): Promise<number[]> {
  return [...new Set((await lock.inspect()).holders.map(({ holdCount }) => holdCount))];
}

export function reentry(it: Case<RLock>): void {
  it('re-enters by any route, and the stored hold count shows it', async (scene) => {
    const [{ lock }, other] = [await scene.replica(), await scene.replica()];
    await lock.withLock(async (outer) => {
      await lock.withLock(async (inner) => {
        await using _third = await lock.tryLock();
        expect(currentLock()).toBe(inner);
        expect(inner.fencingToken).toBe(outer.fencingToken);
        expect(lock.getHoldCount()).toBe(3);
        await eventually(() => storedCounts(other.lock), [3]);
      });
      expect(currentLock()).toBe(outer);
      await eventually(() => storedCounts(other.lock), [1]);
      await expectBusy(other.rival);
    });
    expect([lock.isHeldByCurrentScope(), lock.getHoldCount()]).toEqual([false, 0]);
  });

  it('opens a scope with handle.run, and none with lock alone', async (scene) => {
    const { lock, rival } = await scene.replica();
    await using handle = await lock.lock();
    expect(lock.isHeldByCurrentScope()).toBe(false);
    await expectBusy(rival);
    expect(await handle.run(() => lock.withLock(() => lock.getHoldCount()))).toBe(2);
    expect(handle.isHeld).toBe(true);
  });

  it('lets the branches of one scope in one at a time, each by its own waitTime', async (scene) => {
    const { rival: lock } = await scene.replica();
    const steps: string[] = [];
    const branch = (id: number) =>
      lock.withLock({ waitTime: Infinity }, async () => {
        steps.push(`in ${id}`);
        await nextTurn();
        steps.push(`out ${id}`);
      });
    await lock.withLock(() => Promise.all([...range(3).map(branch), expectBusy(lock)]));
    expect(steps).toEqual(range(3).flatMap((id) => [`in ${id}`, `out ${id}`]));
  });

  it('treats a task that asks after its scope has ended as a newcomer', async (scene) => {
    const [{ lock }, other] = [await scene.replica(), await scene.replica()];
    const later = deferred();
    const { task } = await lock.withLock(() => ({
      task: later.promise.then(() => lock.tryLock()),
    }));
    await using _stranger = await other.rival.lock();
    later.resolve();
    expect(await task).toBeNull();
  });

  it('makes a call that the holder does not await wait for its turn', async (scene) => {
    const { rival: lock } = await scene.replica();
    const steps: string[] = [];
    const { later } = await lock.withLock(async () => {
      const later = lock.withLock({ waitTime: Infinity }, () => steps.push('nested'));
      // A second listener hides the await.
      const refused = lock.withLock(() => steps.push('beside'));
      refused.catch(() => {});
      await expect(refused).rejects.toThrow('give the call reentrant: true');
      steps.push('holder');
      return { later };
    });
    await later;
    expect(steps).toEqual(['holder', 'nested']);
  });

  it('lets a waiting call re-enter once the holder begins to await it', async (scene) => {
    const { rival: lock } = await scene.replica();
    const count = await lock.withLock(async () => {
      const nested = lock.withLock({ waitTime: Infinity }, () => lock.getHoldCount());
      await lock.inspect();
      await lock.inspect();
      return nested;
    });
    expect(count).toBe(2);
    await expectFree(lock);
  });

  it('re-enters with reentrant: true, awaited or not', async (scene) => {
    const { lock } = await scene.replica();
    const entered = deferred<number>();
    await lock.withLock(async () => {
      const nested = lock.withLock({ reentrant: true }, () => entered.resolve(lock.getHoldCount()));
      expect(await entered.promise).toBe(2);
      await nested;
    });
  });

  it('keeps the lease that the holder chose through a call with the default', async (scene) => {
    const [renewed, fixed] = [{ watchdogTimeout: AGES }, { defaults: { leaseTime: AGES } }];
    for (const [defaults, chosen] of [
      [renewed, { watchdogTimeout: AGES / 10 }],
      [renewed, { leaseTime: AGES / 10 }],
      [fixed, { watchdogTimeout: AGES / 10 }],
    ] as const) {
      const { lock } = await scene.replica(defaults);
      const nested = () => lock.withLock(() => lock.remainTimeToLive());
      const leaseMs = await lock.withLock({ ...chosen, waitTime: Infinity }, nested);
      expect(leaseMs).toBeLessThanOrEqual(AGES / 10);
    }
  });

  it('stays held until a branch that outlives its parent leaves', async (scene) => {
    const [{ lock }, other] = [await scene.replica(), await scene.replica()];
    const branch = await lock.withLock(() => lock.lock());
    expect(branch.isHeld).toBe(true);
    await expectBusy(other.rival);
    await branch.unlock();
    await expectFree(other.rival);
  });

  it('never shortens the lease on re-entry', async (scene) => {
    const { lock } = await scene.replica();
    await lock.withLock({ leaseTime: AGES }, async () => {
      await lock.withLock({ leaseTime: 1 }, async () => {});
      expect(await lock.remainTimeToLive()).toBeGreaterThan(AGES / 2);
    });
  });

  it('does not re-enter with reentrant: false, nor wait for itself', async (scene) => {
    const { lock } = await scene.replica();
    await lock.withLock(async () => {
      expect(await lock.tryLock({ reentrant: false })).toBeNull();
      await expect(lock.lock({ reentrant: false })).rejects.toThrow(LockUsageError);
    });
  });

  it('does not re-enter a hold that is gone', async (scene) => {
    const { lock } = await scene.replica();
    const handle = await lock.lock();
    await eventually(async () => (await scene.erase(), lock.isLocked()), false);
    const nested = handle.run(() => lock.withLock(() => lock.getHoldCount()));
    // A limiter's nested call takes the place that has become free.
    if ('limit' in lock) expect(await nested).toBe(1);
    else await expect(nested).rejects.toThrow(LockLostError);
    await expect(handle.unlock()).rejects.toThrow(LockLostError);
  });
}
