import { describe, expect, it } from 'vitest';
import { LONG_LEASE, newName, type Arena } from '../support/arena.js';
import { wakeByMessagesOnly } from '../support/messages-only.js';
import { javaLock, nodeLock } from '../support/kinds.js';
import { DIRECTIONS, ownerOn, type Conflict } from '../support/owners.js';

export function exclusionCases(arena: () => Arena, [held, wanted]: Conflict) {
  describe.each(DIRECTIONS)('$first holds and $second asks', ({ first, second }) => {
    function rivals(name = newName()) {
      const holder = ownerOn(arena(), first, held, name);
      return { name, holder, rival: ownerOn(arena(), second, wanted, name) };
    }

    it('keeps the other out, and shows it the hold', async () => {
      const { name, holder, rival } = rivals();
      const onlooker = ownerOn(arena(), second, held, name);
      await holder.lock();
      expect(await rival.tryLock()).toBe(false);
      expect(await onlooker.isLocked()).toBe(true);

      await holder.unlock();
      expect(await onlooker.isLocked()).toBe(false);
      expect(await rival.tryLock()).toBe(true);
      await rival.unlock();
      expect(await arena().redis.exists(name)).toBe(0);
    });

    it.each([
      ['a plain name', () => newName()],
      ['a name with a hash tag and accents', () => `café:{${newName()}}:注文`],
    ])('wakes the waiter on release of %s', async (_, makeName) => {
      wakeByMessagesOnly();
      const { holder, rival } = rivals(makeName());
      await holder.lock();
      const granted = rival.lock();
      await rival.untilWaiting();
      await holder.unlock();
      await granted;
      expect(await holder.tryLock()).toBe(false);
      await rival.unlock();
    });

    it('frees a re-entered lock only at the last release', async () => {
      const { holder, rival } = rivals();
      await holder.lock();
      await holder.lock();
      expect(await rival.tryLock()).toBe(false);
      expect([await holder.holdCount(), await rival.holdCount()]).toEqual([2, 0]);

      await holder.unlock();
      expect(await rival.tryLock()).toBe(false);
      await holder.unlock();
      expect(await rival.tryLock()).toBe(true);
      await rival.unlock();
    });

    it('lets the waiter in when a fixed lease ends', async () => {
      const { holder, rival } = rivals();
      await holder.lock(150);
      await rival.lock();
      await expect(holder.unlock()).rejects.toThrow(/IllegalMonitorState|was lost/);
      expect(await rival.isLocked()).toBe(true);
      await rival.unlock();
    });

    it('wakes a waiter of the holder’s language when the other forces the lock', async () => {
      wakeByMessagesOnly();
      const { name, holder } = rivals();
      const waiter = ownerOn(arena(), first, wanted, name, { id: 'elsewhere' });
      await holder.lock();
      const granted = waiter.lock();
      await waiter.untilWaiting();
      expect(await ownerOn(arena(), second, held, name).forceUnlock()).toBe(true);
      await granted;
      await waiter.unlock();
    });
  });

  it('refuses a Java release of a Node hold', async () => {
    const name = newName();
    await using _hold = await nodeLock(arena().node(), held, name).lock();
    const before = await arena().redis.hgetall(name);
    const unlock = javaLock(arena().java(), held, name).call('unlock');
    await expect(unlock).rejects.toThrow('IllegalMonitorStateException');
    expect(await arena().redis.hgetall(name)).toEqual(before);
  });

  it('shows a Java holder by its owner id', async () => {
    const name = newName();
    const redisson = arena().java();
    const theirs = javaLock(redisson, held, name);
    await theirs.call('lock');
    await theirs.call('lock');

    const { holders } = await nodeLock(arena().node(), held, name).inspect();
    const owner = expect.stringContaining(await redisson.call('getId'));
    expect(holders).toMatchObject([{ owner, holdCount: 2 }]);
    expect(holders[0]!.remainingLeaseMs).toBeGreaterThan(LONG_LEASE / 2);
    await theirs.call('unlock');
    await theirs.call('unlock');
  });

  it('keeps Java out for holdAtLeast', async () => {
    const name = newName();
    await nodeLock(arena().node(), held, name).withLock({ holdAtLeast: LONG_LEASE }, () => {});
    expect(await javaLock(arena().java(), wanted, name).call('tryLock')).toBe(false);
  });

  it('lets a Java waiter in when holdAtLeast ends', async () => {
    const name = newName();
    const hold = await nodeLock(arena().node(), held, name).lock({ holdAtLeast: 300 });
    const waiter = ownerOn(arena(), 'Java', wanted, name);
    const granted = waiter.lock();
    await waiter.untilWaiting();
    await hold.unlock();
    await granted;
    expect(await waiter.holdCount()).toBe(1);
    await waiter.unlock();
  });
}
