import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'vitest';
import { range, watched } from '../../support/promises.js';
import { type Case, expectBusy, expectFree } from '../support/scene.js';

export function exclusion(it: Case): void {
  it('keeps out other replicas, and other callers of the same object', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    const handle = await a.lock.lock();
    expect(handle).toMatchObject({ name: a.lock.name, isHeld: true });
    await expectBusy(b.rival);
    await expectBusy(a.rival);

    await handle.unlock();
    expect(handle).toMatchObject({ isHeld: false, signal: { aborted: false } });
    await expectFree(b.rival);
  });

  it('never has two conflicting callers inside, and serves them all', async (scene) => {
    const replicas = await Promise.all(range(3).map(() => scene.replica()));
    const inside: boolean[] = [];
    let served = 0;
    const callers = replicas.flatMap(({ lock, rival }) =>
      [lock, rival, lock].map(async (one) => {
        const isExclusive = one === rival;
        for (const _ of range(4)) {
          await one.withLock({ waitTime: Infinity }, async () => {
            expect(isExclusive ? inside : inside.filter(Boolean)).toEqual([]);
            inside.push(isExclusive);
            await nextTurn();
            inside.splice(inside.indexOf(isExclusive), 1);
            served++;
          });
        }
      }),
    );
    await Promise.all(callers);
    expect(served).toBe(36);
  });

  it('lets a waiter in at the release, long before the lease would end', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    const held = await a.lock.lock();
    const waiter = watched(b.rival.lock());
    await expectBusy(b.rival);
    expect(waiter.isSettled).toBe(false);

    await held.unlock();
    await (await waiter).unlock();
  });

  it("passes the work's own error on unchanged, and releases", async (scene) => {
    const { lock, rival } = await scene.replica();
    const error = new Error('out of stock');
    await expect(lock.withLock(() => Promise.reject(error))).rejects.toBe(error);
    await expectFree(rival);
  });

  it('is released by await using, and a second unlock leaves the next holder alone', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    let first;
    {
      await using handle = await a.lock.lock();
      first = handle;
    }
    await using second = await b.rival.lock();
    await first.unlock();
    await expectBusy(a.lock);
    expect(second.isHeld).toBe(true);
  });
}
