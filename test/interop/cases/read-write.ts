import { describe, expect, it } from 'vitest';
import { newName, PAST_THE_LEASE, SHORT_LEASE, type Arena } from '../support/arena.js';
import type { JavaObject } from '../support/jvm.js';
import { wakeByMessagesOnly } from '../support/messages-only.js';
import { javaLock } from '../support/kinds.js';
import { DIRECTIONS, ownerOn } from '../support/owners.js';

export function readWriteCases(arena: () => Arena) {
  describe.each(DIRECTIONS)('$first reads first', ({ first, second }) => {
    it('shares with the other’s reader, whose hold survives its release', async () => {
      const name = newName();
      const early = ownerOn(arena(), first, 'read', name);
      const late = ownerOn(arena(), second, 'read', name);
      const writers = [first, second].map((side) => ownerOn(arena(), side, 'write', name));
      await early.lock();
      expect(await late.tryLock()).toBe(true);
      await late.lock();

      for (const reader of [early, late]) {
        await reader.unlock();
        for (const writer of writers) expect(await writer.tryLock()).toBe(false);
      }
      await late.unlock();
      expect(await arena().redis.exists(name)).toBe(0);
    });

    it('wakes every one of the other’s readers when its writer leaves', async () => {
      wakeByMessagesOnly();
      const name = newName();
      const writer = ownerOn(arena(), first, 'write', name);
      const readers = [1, 2, 3].map(() => ownerOn(arena(), second, 'read', name));
      await writer.lock();
      const granted = readers.map((reader) => reader.lock());
      for (const reader of readers) await reader.untilWaiting();

      await writer.unlock();
      await Promise.all(granted);
      expect(await writer.tryLock()).toBe(false);
      for (const reader of readers) await reader.unlock();
    });
  });

  it('wakes a Java reader, but keeps Java’s writer out, when Node downgrades', async () => {
    const name = newName();
    const ours = arena().node().getReadWriteLock(name);
    const writing = await ours.writeLock().lock();
    await using _reading = await writing.run(() => ours.readLock().lock());
    const reader = ownerOn(arena(), 'Java', 'read', name);
    const granted = reader.lock();
    await reader.untilWaiting();

    await writing.unlock();
    await granted;
    await reader.unlock();
    expect(await ownerOn(arena(), 'Java', 'write', name).tryLock()).toBe(false);
  });

  it('admits a Node reader, but no Node writer, after Java downgrades', async () => {
    const name = newName();
    const reading = await downgrade(arena().java(), name);
    const reader = ownerOn(arena(), 'Node', 'read', name);
    expect(await reader.tryLock()).toBe(true);
    await reader.unlock();
    expect(await ownerOn(arena(), 'Node', 'write', name).tryLock()).toBe(false);
    await reading.call('unlock');
  });

  it('keeps a Node write hold when the same owner stops reading', async () => {
    const name = newName();
    const ours = arena().node().getReadWriteLock(name);
    await ours.writeLock().withLock(async () => {
      await ours.readLock().withLock(() => {});
      expect(await ownerOn(arena(), 'Java', 'read', name).tryLock()).toBe(false);
    });
  });

  it('lets a Java reader pass a waiting Node writer, which then waits for it too', async () => {
    const name = newName();
    const [early, late] = [1, 2].map(() => ownerOn(arena(), 'Java', 'read', name));
    const writer = ownerOn(arena(), 'Node', 'write', name);
    await early!.lock();
    const granted = writer.lock();
    await writer.untilWaiting();
    expect(await late!.tryLock()).toBe(true);

    await early!.unlock();
    expect(await late!.holdCount()).toBe(1);
    await late!.unlock();
    await granted;
    await writer.unlock();
  });
}

/** In each of these, Redisson 3.52.0 renews the hash but lets the reader's timeout keys lapse. */
const WAYS_TO_READ: [string, (redisson: JavaObject, name: string) => Promise<unknown>][] = [
  ['has re-entered', (redisson, name) => read(redisson, name, name)],
  ['has downgraded', downgrade],
  ['reads other names too', (redisson, name) => read(redisson, newName(), name, newName())],
];

export function slowReadWriteCases(arena: () => Arena) {
  it.for(WAYS_TO_READ)('respects a renewed Java reader that %s', async ([, start], { expect }) => {
    const name = newName();
    const redisson = arena().java({ id: name, watchdogTimeout: SHORT_LEASE });
    await start(redisson, name);
    const writer = ownerOn(arena(), 'Node', 'write', name);
    expect(await writer.tryLock(PAST_THE_LEASE)).toBe(false);

    const reader = ownerOn(arena(), 'Node', 'read', name);
    await reader.lock();
    await reader.unlock();
    expect(await writer.tryLock()).toBe(false);
    const theirs = javaLock(redisson, 'read', name);
    expect(await theirs.call('getHoldCount')).toBeGreaterThan(0);
    await theirs.call('forceUnlock');
  });

  it('keeps a re-entered Node reader and a Java reader renewed side by side', async ({
    expect,
  }) => {
    const name = newName();
    const ours = ownerOn(arena(), 'Node', 'read', name, { watchdogTimeout: SHORT_LEASE });
    const theirs = ownerOn(arena(), 'Java', 'read', name, {
      id: name,
      watchdogTimeout: SHORT_LEASE,
    });
    await ours.lock();
    await ours.lock();
    await theirs.lock();
    const writer = ownerOn(arena(), 'Java', 'write', name);
    expect(await writer.tryLock(PAST_THE_LEASE)).toBe(false);

    await theirs.unlock();
    expect(await writer.tryLock()).toBe(false);
    await ours.unlock();
    await ours.unlock();
    expect(await writer.tryLock()).toBe(true);
    await writer.unlock();
  });
}

async function read(redisson: JavaObject, ...names: string[]) {
  for (const name of names) await javaLock(redisson, 'read', name).call('lock');
}

async function downgrade(redisson: JavaObject, name: string) {
  const writing = javaLock(redisson, 'write', name);
  await writing.call('lock');
  await read(redisson, name);
  await writing.call('unlock');
  return javaLock(redisson, 'read', name);
}
