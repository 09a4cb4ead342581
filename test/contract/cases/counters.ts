import { setImmediate as nextTurn } from 'node:timers/promises';
import { LockBusyError, LockUnavailableError } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.js';
import { failureOf, range, watched } from '../../support/promises.js';
import type { Leased } from '../support/kinds.js';
import type { Case, Scene } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';

async function replicaOf(scene: Scene) {
  const { locks } = await scene.replica();
  return {
    locks,
    semaphore: locks.getSemaphore(`${scene.name}:semaphore`),
    latch: locks.getCountDownLatch(`${scene.name}:latch`),
  };
}

/** The plain semaphore and the latch, which have no lease and no owner. */
export function counters(it: Case): void {
  it('admits no more callers than the semaphore has permits, and serves them all', async (scene) => {
    const replicas = await Promise.all(range(3).map(() => replicaOf(scene)));
    const { semaphore: pool } = replicas[0]!;
    expect([await pool.trySetPermits(3), await pool.trySetPermits(9)]).toEqual([true, false]);
    let taken = 0;
    const callers = replicas.flatMap(({ semaphore }) =>
      [1, 2, 3, 1, 2, 1].map(async (permits) => {
        await semaphore.acquire(permits);
        expect((taken += permits)).toBeLessThanOrEqual(3);
        await nextTurn();
        taken -= permits;
        await semaphore.release(permits);
      }),
    );
    await Promise.all(callers);
    expect([await pool.drainPermits(), await pool.availablePermits()]).toEqual([3, 0]);
  });

  it('takes no permit for a caller that timed out or was cancelled', async (scene) => {
    const { semaphore } = await replicaOf(scene);
    await semaphore.trySetPermits(1);
    const cancel = new AbortController();
    const cancelled = failureOf(semaphore.acquire({ permits: 2, signal: cancel.signal }));
    expect(await semaphore.tryAcquire({ permits: 2, waitTime: 50 })).toBe(false);
    await expect(semaphore.acquire({ permits: 2, waitTime: 50 })).rejects.toThrow(LockBusyError);
    cancel.abort();
    expect(await cancelled).toBe(cancel.signal.reason);
    await semaphore.addPermits(1);
    expect(await semaphore.availablePermits()).toBe(2);
  });

  it('opens the latch for every waiter at 0, and not before', async (scene) => {
    const [a, b] = [await replicaOf(scene), await replicaOf(scene)];
    expect([await a.latch.trySetCount(2), await b.latch.trySetCount(5)]).toEqual([true, false]);
    const waiters = [a, b, b].map(({ latch }) => watched(latch.await()));
    await a.latch.countDown();
    expect(await b.latch.await({ waitTime: 50 })).toBe(false);
    expect(waiters.map((waiter) => waiter.isSettled)).toEqual([false, false, false]);

    await b.latch.countDown();
    expect(await Promise.all(waiters)).toEqual([true, true, true]);
    await a.latch.countDown();
    expect(await a.latch.getCount()).toBe(0);
  });

  it('ends a wait for the latch on cancellation, and on deletion', async (scene) => {
    const { latch } = await replicaOf(scene);
    await latch.trySetCount(1);
    const signal = AbortSignal.timeout(20);
    const patient = latch.await();
    expect(await failureOf(latch.await({ signal }))).toBe(signal.reason);
    expect([await latch.delete(), await patient, await latch.delete()]).toEqual([
      true,
      true,
      false,
    ]);
  });

  it('turns waiters away when the client closes', async (scene) => {
    const { locks, semaphore, latch } = await replicaOf(scene);
    await latch.trySetCount(1);
    const waiters = [semaphore.acquire(), latch.await()].map(failureOf);
    await locks.close();
    for (const error of await Promise.all(waiters)) {
      expect(error).toBeInstanceOf(LockUnavailableError);
    }
    await expect(latch.countDown()).rejects.toThrow(LockUnavailableError);
  });
}

export function countersOnBrokenLinks(it: Case<Leased, NetworkWorld>): void {
  it('applies each change to a semaphore once when its reply is lost', async (scene) => {
    const { locks, link } = await scene.replicaByProxy();
    const semaphore = locks.getSemaphore(scene.name);
    const after = async (change: () => Promise<unknown>) => [
      await link.losingReply(change),
      await semaphore.availablePermits(),
    ];
    expect(await after(() => semaphore.trySetPermits(5))).toEqual([true, 5]);
    expect(await after(() => semaphore.tryAcquire(2))).toEqual([true, 3]);
    expect(await after(() => semaphore.release())).toEqual([undefined, 4]);
    expect(await after(() => semaphore.drainPermits())).toEqual([4, 0]);
    expect(await after(() => semaphore.delete())).toEqual([true, 0]);
  });

  it('counts a latch down once when the reply is lost', async (scene) => {
    const { locks, link } = await scene.replicaByProxy();
    const latch = locks.getCountDownLatch(scene.name);
    expect(await link.losingReply(() => latch.trySetCount(3))).toBe(true);
    await link.losingReply(() => latch.countDown());
    expect(await latch.getCount()).toBe(2);
  });

  it('gives back permits that arrive after their caller was cancelled', async (scene) => {
    const { locks, link } = await scene.replicaByProxy();
    const semaphore = locks.getSemaphore(scene.name);
    await semaphore.trySetPermits(2);
    const cancel = new AbortController();
    const granted = link.holdReplies();
    const call = failureOf(semaphore.acquire({ permits: 2, signal: cancel.signal }));
    await granted;
    cancel.abort();
    expect(await call).toBe(cancel.signal.reason);
    link.resume();
    await eventually(() => semaphore.availablePermits(), 2);
  });
}
