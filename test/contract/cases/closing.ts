import { LockLostError, LockUnavailableError, type RLock } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { AGES, STURDY_LEASE } from '../../support/clients.js';
import { failureOf, watched } from '../../support/promises.js';
import { type Case, expectBusy, expectFree } from '../support/scene.js';

export function closing(it: Case): void {
  it('turns waiters and newcomers away when its client closes', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    await using _held = await a.rival.lock();
    const waiter = failureOf(b.lock.lock());
    await expectBusy(b.lock);

    await b.locks.close();
    expect(await waiter).toBeInstanceOf(LockUnavailableError);
    await expect(b.lock.tryLock()).rejects.toThrow(LockUnavailableError);
  });

  it('aborts a hold that outlasts shutdownTimeout, and leaves it to lapse', async (scene) => {
    const a = await scene.replica({ watchdogTimeout: STURDY_LEASE, shutdownTimeout: 50 });
    const b = await scene.replica();
    const { signal } = await a.lock.lock();
    await a.locks.close();
    expect(signal.reason).toBeInstanceOf(LockLostError);
    await expectBusy(b.rival);
    await expectFree(b.rival);
  });
}

export function closingHolders(it: Case<RLock>): void {
  it('is renewed, re-entered and released while its client closes', async (scene) => {
    const a = await scene.replica({ watchdogTimeout: STURDY_LEASE, shutdownTimeout: AGES });
    const b = await scene.replica();
    const handle = await a.lock.lock();
    const closed = watched(a.locks.close());

    expect(await b.rival.tryLock({ waitTime: 1.1 * STURDY_LEASE })).toBeNull();
    expect(await handle.run(() => a.lock.withLock(() => a.lock.getHoldCount()))).toBe(2);
    expect(closed.isSettled).toBe(false);
    await handle.unlock();
    await closed;
  });
}
