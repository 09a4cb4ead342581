import { expect, it } from 'vitest';
import { stopClock } from '../../support/hand-off.js';
import { newName, type Arena, type ClientSettings } from '../support/arena.js';
import { nodeLock, type Kind } from '../support/kinds.js';
import { ownerOn } from '../support/owners.js';

/** A Node caller that Java has kept out may keep the lock for a while. Java must not be left asleep. */
export function loneCallerCases(arena: () => Arena, kind: Kind) {
  /** With the clock stopped, the time that the caller has lost is never made up. */
  async function afterBeingKeptOut(settings?: ClientSettings) {
    const name = newName();
    const java = ownerOn(arena(), 'Java', kind, name);
    const lock = nodeLock(arena().node(settings), kind, name);
    await java.lock();
    const waiting = lock.lock();
    await arena().untilNodeListens(name, settings);
    const restartClock = stopClock();
    await java.unlock();
    return { name, java, lock, handle: await waiting, restartClock };
  }

  it('keeps the lock for 16 grants if it asks again at once, and then lets Java in', async () => {
    const { java, lock, handle, restartClock } = await afterBeingKeptOut();
    const javaTurn = java.lock();
    await java.untilWaiting();
    let held = handle;
    for (let grants = 1; grants < 16; grants++) {
      await held.unlock();
      held = await lock.lock();
    }
    await held.unlock();
    const next = lock.lock();
    await javaTurn;
    restartClock();
    await java.unlock();
    await (await next).unlock();
  });

  // Java sleeps until the lease that it saw ends, which is after the test, so only a message wakes it.
  it('leaves the lock to Java if it does not ask again', async () => {
    const { java, handle } = await afterBeingKeptOut();
    const javaTurn = java.lock();
    await java.untilWaiting();
    await handle.unlock();
    await javaTurn;
    expect(await java.holdCount()).toBe(1);
    await java.unlock();
  });

  it.for(['after', 'during'])(
    'leaves the lock to Java if it closes %s its release',
    async (when) => {
      const settings = { id: newName() };
      const { java, handle, restartClock } = await afterBeingKeptOut(settings);
      const javaTurn = java.lock();
      await java.untilWaiting();
      const released = handle.unlock();
      if (when === 'after') await released;
      restartClock();
      await Promise.all([released, arena().node(settings).close()]);
      await javaTurn;
      await java.unlock();
    },
  );

  it('leaves the lock free at unlock() if nobody waits', async () => {
    const { name, java, handle } = await afterBeingKeptOut();
    await handle.unlock();
    expect(await arena().redis.exists(name)).toBe(0);
    expect(await java.tryLock()).toBe(true);
    await java.unlock();
  });
}
