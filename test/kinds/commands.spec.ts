// What each piece of work costs in commands. Their speed is the benchmark's business.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LockClient } from 'nestjs-rlock/core';
import { expect, it, onTestFinished, vi } from 'vitest';
import { eventually } from '../support/eventually.js';
import { range } from '../support/promises.js';
import { type RedisProxy, scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
const keyCounts = (proxy: RedisProxy) =>
  proxy.commands.filter(({ name }) => name.startsWith('EVAL')).map(({ args }) => Number(args[1]));

it.each<[string, (locks: LockClient) => any]>([
  ['reentrant', (locks) => locks.getLock('job')],
  ['fenced', (locks) => locks.getFencedLock('job')],
  ['fair', (locks) => locks.getFairLock('job')],
  ['read', (locks) => locks.getReadWriteLock('job').readLock()],
  ['write', (locks) => locks.getReadWriteLock('job').writeLock()],
  ['multi', (locks) => locks.getMultiLock('a', 'b', 'c')],
])('takes and releases a free %s lock in two commands, with no subscription', async (_, open) => {
  const { locks, proxy } = await redis.proxied();
  await open(locks).withLock({ waitTime: 5000, label: 'Jobs.run' }, () => {});
  expect(proxy.commands.map(({ name }) => name)).toEqual(['EVAL', 'EVALSHA']);
});

it('sends the calls of one tick together, 64 at most', async () => {
  const { locks, proxy } = await redis.proxied();
  await Promise.all(range(200).map((id) => locks.getLock(`job:${id}`).lock()));
  // For none, one, and two or more commands that were in flight already, such as the client's INFO.
  expect([
    [32, 32, 64, 64, 8],
    [32, 64, 64, 40],
    [64, 64, 64, 8],
  ]).toContainEqual(keyCounts(proxy));
});

it('sends the calls of separate callbacks together while a command is under way', async () => {
  const { locks, proxy } = await redis.proxied();
  const take = (id: number) => nextTurn().then(() => locks.getLock(`job:${id}`).lock());
  await Promise.all(range(10).map(take));
  expect(keyCounts(proxy)).toEqual([1, 9]);
});

it('lets only the first waiter of a process talk to Redis, and it does not poll', async () => {
  const { locks, proxy } = await redis.proxied();
  const lock = locks.getLock('job');
  const held = await redis.client().getLock('job').lock();
  const calls = range(100).map(() => lock.withLock(forever, () => {}));
  await eventually(() => proxy.count(scripts), 2);
  expect(await redis.client().getLock('job').tryLock({ waitTime: 1200 })).toBeNull();
  expect([proxy.count(scripts), proxy.count({ command: /^SUBSCRIBE$/ })]).toEqual([2, 1]);
  await held.unlock();
  await Promise.all(calls);
});

it("with handoff: 'confirmed', sends a release and the next grant in one command, but between turns", async () => {
  const { locks, proxy } = await redis.proxied({ handoff: 'confirmed' });
  // With the clock stopped, only the count of grants ends a turn.
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  await Promise.all(range(200).map(() => locks.withLock('job', forever, () => {})));
  expect(proxy.count(scripts)).toBe(1 + 200 + Math.floor(200 / 16));
});

it('renews in batches of up to 512', async () => {
  const { locks, proxy } = await redis.proxied({ watchdogTimeout: 6000 });
  await locks.getMultiLock(...range(1000).map(String)).lock();
  await until(() => keyCounts(proxy).reduce((sum, count) => sum + count) >= 2000);
  // As above, the sizes depend on how many commands were in flight already.
  expect([
    [256, 256, 488],
    [256, 512, 232],
    [512, 488],
  ]).toContainEqual(keyCounts(proxy).slice(1));
});

it('opens no subscriber when it polls', async () => {
  const { locks, proxy } = await redis.proxied({ wakeUp: 'poll' });
  const held = await redis.client().getLock('job').lock();
  const waiter = locks.getLock('job').lock();
  await until(() => proxy.count(scripts) > 3);
  await held.unlock();
  await waiter;
  expect(proxy.connections()).toBe(1);
});
