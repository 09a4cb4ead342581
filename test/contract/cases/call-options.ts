import { LockLostError, lockKey } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { AGES } from '../../support/clients.js';
import { eventually } from '../../support/eventually.js';
import { failureOf } from '../../support/promises.js';
import { type Case, expectBusy, expectFree } from '../support/scene.js';

export function callOptions(it: Case): void {
  it("renews with a call's own watchdogTimeout, in place of the default leaseTime", async (scene) => {
    const { locks } = await scene.replica({ defaults: { leaseTime: '1h' } });
    const lock = locks.getLock(scene.name);
    await lock.withLock({ watchdogTimeout: '6s' }, async () => {
      const leases = [await lock.remainTimeToLive()];
      await eventually(
        async () => (leases.unshift(await lock.remainTimeToLive()), leases[0]! > leases[1]!),
        true,
      );
      expect(Math.max(...leases)).toBeLessThanOrEqual(6000);
    });
  });

  it("gives the result of work that lost its lock with onLost: 'return', and logs it", async (scene) => {
    const { lock, locks } = await scene.replica();
    const work = async () => (await scene.erase(), 'paid');
    expect(await failureOf(lock.withLock(work))).toBeInstanceOf(LockLostError);
    expect(await lock.withLock({ onLost: 'return' }, work)).toBe('paid');
    expect(locks.warnings).toEqual([
      expect.stringContaining('was lost'),
      expect.stringContaining('was lost'),
    ]);
  });

  it('cuts holdAtLeast short only for work that throws with releaseOnError', async (scene) => {
    const { lock } = await scene.replica();
    const fail = () => Promise.reject(new Error('no'));
    await failureOf(lock.withLock({ holdAtLeast: AGES, releaseOnError: true }, fail));
    await expectFree(lock);
    await lock.withLock({ holdAtLeast: AGES, releaseOnError: true }, () => {});
    await expectBusy(lock);
    await scene.erase();
    await failureOf(lock.withLock({ holdAtLeast: AGES }, fail));
    await expectBusy(lock);
    await scene.erase();
  });

  it('takes the parts of a name wherever a name goes', async (scene) => {
    const [{ locks }, other] = [await scene.replica(), await scene.replica()];
    const parts = [scene.name, 'eu:42'];
    expect(lockKey(...parts)).toBe(`${scene.name}:eu%3A42`);
    await locks.withLock(parts, async () => {
      await expectBusy(other.locks.getLock(lockKey(...parts)));
      await expectBusy(other.locks.getMultiLock(parts, [scene.name, 1]));
      await expectFree(other.locks.getLock([scene.name, 'eu', 42]));
    });
  });

  it('gives the latest fencing token', async (scene) => {
    const lock = (await scene.replica()).locks.getFencedLock(scene.name);
    expect(await lock.getToken()).toBeNull();
    await lock.withLock(() => {});
    const [own, latest] = await lock.withLock(async (it) => [
      it.fencingToken,
      await lock.getToken(),
    ]);
    expect([latest, await lock.getToken()]).toEqual([own, own]);
  });

  it('gives either semaphore a lifetime, and takes it away', async (scene) => {
    const { locks } = await scene.replica();
    const pools = [
      locks.getSemaphore([scene.name, 1]),
      locks.getPermitExpirableSemaphore([scene.name, 2]),
    ];
    for (const pool of pools) {
      const state = async () => [await pool.isExists(), await pool.remainTimeToLive()];
      expect([await pool.expire('1h'), await state()]).toEqual([false, [false, -2]]);
      await pool.trySetPermits(2);
      await pool.acquire();
      expect([await pool.clearExpire(), await state()]).toEqual([false, [true, -1]]);
      expect(await pool.expire('1h')).toBe(true);
      expect(await pool.remainTimeToLive()).toBeGreaterThan(3_500_000);
      expect([await pool.clearExpire(), await state()]).toEqual([true, [true, -1]]);
      await pool.expire(1);
      await eventually(state, [false, -2]);
    }
  });

  it('sets the total of expiring permits, whatever is taken', async (scene) => {
    const pool = (await scene.replica()).locks.getPermitExpirableSemaphore(scene.name);
    await pool.setPermits(3);
    const held = await pool.acquire({ permits: 3 });
    const waiting = pool.acquire();
    await Promise.all([pool.setPermits(8), pool.setPermits('8')]);
    await (await waiting).unlock();
    expect([await pool.getPermits(), await pool.availablePermits()]).toEqual([8, 5]);
    await pool.setPermits(1);
    expect([await pool.tryAcquire(), held.isHeld]).toEqual([null, true]);
    await held.unlock();
    expect([await pool.getPermits(), await pool.availablePermits()]).toEqual([1, 1]);
  });
}
