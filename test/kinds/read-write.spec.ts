import { LockUsageError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { startContender } from '../support/contender.js';
import { eventually } from '../support/eventually.js';
import { failureOf, range, watched } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

function sides(locks = redis.client()) {
  const lock = locks.getReadWriteLock('doc');
  return { read: lock.readLock(), write: lock.writeLock() };
}

it('lets all the readers behind a writer in together', async () => {
  const [a, b] = [sides(), sides()];
  const writer = await sides().write.lock();
  const readers = [a, a, b].map(({ read }) => read.lock());
  await redis.untilListening('redisson_rwlock:{doc}', 2);
  await writer.unlock();
  const handles = await Promise.all(readers);
  expect((await a.read.inspect()).holders).toHaveLength(3);
  expect([await a.read.isLocked(), await a.write.isLocked()]).toEqual([true, false]);

  for (const handle of handles) await handle.unlock();
  await eventually(redis.leftovers, []);
});

it('ends each reader by its own lease', async () => {
  const { read, write } = sides();
  const options = { watchdogTimeout: 1000 };
  const doomed = await startContender(redis.server.url, { kind: 'read', name: 'doc', options });
  const long = await read.lock({ leaseTime: 600_000 });
  doomed.ask();
  await doomed.next('holds');
  await doomed.kill();

  await until(async () => (await read.inspect()).holders.length === 1);
  expect(await write.tryLock()).toBeNull();
  expect(await read.remainTimeToLive()).toBeGreaterThan(500_000);
  await long.unlock();
  expect(await write.tryLock()).not.toBeNull();
});

it('does not keep a dead reader for the lease of one that has left', async () => {
  const { read, write } = sides();
  const long = await read.lock();
  await read.lock({ leaseTime: 300 });
  await long.unlock();
  expect(await write.tryLock({ waitTime: 20_000 })).not.toBeNull();
});

it('downgrades, and wakes readers while writers stay out', async () => {
  const [a, b] = [sides(), sides()];
  const writer = await a.write.lock();
  const waiting = b.read.lock();
  await redis.untilListening('redisson_rwlock:{doc}');
  const reader = await writer.run(() => a.read.lock());
  await writer.unlock();

  await (await waiting).unlock();
  expect(await redis.admin.hget('doc', 'mode')).toBe('read');
  expect(await b.write.tryLock()).toBeNull();
  await reader.unlock();
  await eventually(redis.leftovers, []);
});

it('refuses an upgrade at once', async () => {
  const { read, write } = sides();
  const error = await read.withLock(() => failureOf(write.lock()));
  expect(error).toBeInstanceOf(LockUsageError);
  expect(error.message).toContain('cannot be upgraded');
});

it('lets a writer read and then write again', async () => {
  const { read, write } = sides();
  const count = write.withLock(() =>
    read.withLock(() => write.withLock(() => write.getHoldCount())),
  );
  expect(await count).toBe(2);
  expect(await redis.leftovers()).toEqual([]);
});

it('keeps a write inside a read inside a write apart from other branches that read', async () => {
  const { read, write } = sides();
  await write.withLock(() =>
    read.withLock(async () => {
      const sibling = await read.lock();
      await expect(write.lock()).rejects.toThrow(LockUsageError);
      await sibling.unlock();
      await using _writer = await write.lock();
      expect(await read.tryLock()).toBeNull();
    }),
  );
});

it('lets no writer past a reader that has waited longer', async () => {
  const { locks, proxy } = await redis.proxied();
  const { write } = sides();
  const held = await write.lock();
  const slow = sides(locks).read.lock();
  await redis.untilQueued(write, 1);
  proxy.silence();
  await held.unlock();
  expect(await write.tryLock()).toBeNull();
  proxy.resume();
  await (await slow).unlock();
  await eventually(redis.leftovers, []);
});

it('holds back new readers for a waiting writer, but not re-entry', async () => {
  const [a, b, c] = [sides(), sides(), sides()];
  const reader = await a.read.lock();
  const writer = b.write.lock();
  await redis.untilQueued(a.write, 1);

  await until(
    async () =>
      (await redis.time()) > Number.parseInt((await redis.admin.hvals('rlock:waiters:{doc}'))[0]!),
  );
  for (const { read } of [a, b, c]) expect(await read.tryLock()).toBeNull();
  expect(await reader.run(() => a.read.withLock(() => a.read.getHoldCount()))).toBe(2);
  await reader.unlock();
  await (await writer).unlock();
});

it('lets no writer past one that has waited longer', async () => {
  const { locks, proxy } = await redis.proxied();
  const { write } = sides();
  const held = await write.lock();
  const slow = sides(locks).write.lock();
  await redis.untilQueued(write, 1);
  proxy.silence();
  await held.unlock();
  expect(await write.tryLock()).toBeNull();
  proxy.resume();
  await (await slow).unlock();
});

it('wakes the readers that a writer held back when it gives up', async () => {
  const [a, b] = [sides(), sides()];
  await a.read.lock();
  const cancel = new AbortController();
  const writer = failureOf(b.write.lock({ signal: cancel.signal }));
  await until(async () => (await a.read.tryLock()) === null);
  const reader = watched(a.read.lock());
  await redis.untilListening('redisson_rwlock:{doc}', 2);
  expect(reader.isSettled).toBe(false);
  cancel.abort();
  await writer;
  expect((await reader).isHeld).toBe(true);
});

it('stops holding readers back for a writer that has died', async () => {
  const { read } = sides();
  await read.lock();
  const doomed = await startContender(redis.server.url, { kind: 'write', name: 'doc' });
  doomed.ask();
  await redis.untilQueued(read, 1);
  await doomed.kill();
  expect(await redis.admin.pttl('rlock:waiters:{doc}')).toBeLessThan(5000);
  expect((await read.lock()).isHeld).toBe(true);
});

it('serves writers among readers that never let up, and readers among writers', async () => {
  for (const [many, one] of [
    ['read', 'write'],
    ['write', 'read'],
  ] as const) {
    let isServed = false;
    let grants = 0;
    const lock = sides()[many];
    const crowd = range(4).map(async () => {
      while (!isServed)
        await lock.withLock({ waitTime: Infinity }, () => redis.admin.ping().then(() => grants++));
    });
    await until(() => grants > 20);
    await sides()[one].withLock({ waitTime: Infinity }, () => (isServed = true));
    await Promise.all(crowd);
  }
  await eventually(redis.leftovers, []);
});
