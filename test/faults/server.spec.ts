import { setImmediate as nextTurn } from 'node:timers/promises';
import { freePort } from '#scripts/children';
import { LockLostError, LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { eventually } from '../support/eventually.js';
import { failureOf, range } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { open, useRedis } from '../support/use-redis.js';

const redis = useRedis();

it('settles every call as unavailable while Redis is down, and works once it is up', async () => {
  const port = await freePort();
  const locks = open({ redis: `redis://127.0.0.1:${port}` }, { commandTimeout: 500 });
  const lock = locks.getLock('job');
  const calls = [
    lock.lock(),
    lock.tryLock(),
    lock.isLocked(),
    lock.forceUnlock(),
    locks.getMultiLock('a', 'b').lock(),
    locks.getSemaphore('s').release(),
    locks.getCountDownLatch('l').await(),
    locks.ping(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toBeInstanceOf(LockUnavailableError);
    expect(error.message).toContain('ECONNREFUSED');
  }

  // With the clock stopped, the next call cannot time out, however long it takes to reconnect.
  const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  const server = await startRedis({ port });
  expect(await locks.withLock('job', () => true)).toBe(true);
  // None of the calls that gave up is carried out late.
  expect(await server.admin.keys('*')).toEqual([]);
});

it('keeps a call for all of commandTimeout, though ioredis runs out of retries', async () => {
  const proxy = await startProxy(redis.server);
  proxy.refuse();
  let retries = 0;
  const retryStrategy = () => (++retries === 20 && proxy.resume(), 5);
  const locks = open({
    redis: { port: proxy.port, host: proxy.host, maxRetriesPerRequest: 1, retryStrategy },
  });
  expect(await locks.withLock('job', () => retries)).toBe(20);
});

it('undoes a grant whose reply was lost, though its last resend never left', async () => {
  const proxy = await startProxy(redis.server);
  const source = { port: proxy.port, host: proxy.host, maxRetriesPerRequest: 1 };
  let retries = 0;
  // ioredis gives the first send up at its second retry, and the third outlasts commandTimeout.
  const retryStrategy = () => (++retries === 3 ? 2500 : 5);
  const locks = open({ redis: { ...source, retryStrategy } }, { commandTimeout: 2000 });
  const semaphore = locks.getSemaphore('pool');
  await semaphore.trySetPermits(1);
  const call = failureOf(semaphore.acquire());
  await proxy.dropNextReply();
  proxy.refuse();
  expect(await call).toBeInstanceOf(LockUnavailableError);
  expect(await redis.admin.get('pool')).toBe('0');
  proxy.resume();
  await eventually(() => redis.admin.get('pool'), '1');
});

it('keeps up full renewals between shorter extensions', async () => {
  const handle = await redis.client({ watchdogTimeout: 6000 }).getLock('job').lock();
  let last = Infinity;
  const renewedTo = await until(async () => {
    await handle.extend(3000);
    const [before, left] = [last, (last = await redis.admin.pttl('job'))];
    return left > before && left;
  });
  expect(renewedTo).toBeGreaterThan(3000);
});

it('carries on after SCRIPT FLUSH', async () => {
  const handle = await redis.client().getLock('job').lock();
  await redis.admin.script('FLUSH');
  await handle.unlock();
  expect(await redis.leftovers()).toEqual([]);
});

it('retries a failed renewal while the lease lasts', async () => {
  const { locks, proxy } = await redis.proxied({ watchdogTimeout: 6000, commandTimeout: 500 });
  const handle = await until(() => locks.getLock('job').lock());
  proxy.refuse();
  await new Promise<void>((resolve) => {
    locks.observe({ onEvent: ({ type }) => type === 'renewalFailed' && resolve() });
  });
  const before = await redis.admin.pttl('job');
  proxy.resume();
  await until(async () => (await redis.admin.pttl('job')) > before);
  expect(handle.isHeld).toBe(true);
});

it('retries a failed release once the link is back, well within the lease', async () => {
  const { locks, proxy } = await redis.proxied({ commandTimeout: 500 });
  const handle = await until(() => locks.getLock('job').lock());
  proxy.refuse();
  await expect(handle.unlock()).rejects.toThrow(LockUnavailableError);
  proxy.resume();
  await eventually(redis.leftovers, []);
});

it('knows of a loss straight after a stall, before any timer has run', async () => {
  const handle = await redis.client({ watchdogTimeout: 300 }).getLock('job').lock();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  expect(handle.isHeld).toBe(false);
  expect(() => handle.assertHeld()).toThrow(LockLostError);
});

it('does not hand over a grant whose lease ran out on the way', async () => {
  const { locks, proxy } = await redis.proxied();
  const reply = proxy.holdReplies(scripts);
  const slow = locks.getLock('job').tryLock({ leaseTime: 200 });
  await reply.reached;
  await using _next = await redis.client().getLock('job').lock();
  reply.release();
  expect(await slow).toBeNull();
});

it('renews and releases while memory is full, and reports a new grant as unavailable', async () => {
  const locks = redis.client();
  const write = locks.getReadWriteLock('write').writeLock();
  const locksHeld = [locks.getLock('plain'), locks.getFairLock('fair'), write];
  const handles = await Promise.all(locksHeld.map((lock) => lock.lock()));
  await redis.admin.config('SET', 'maxmemory', '1');
  onTestFinished(async () => {
    await redis.admin.config('SET', 'maxmemory', '0');
  });

  await expect(locks.getLock('new').tryLock()).rejects.toThrow(/OOM/);
  for (const handle of handles) {
    await handle.extend(700_000);
    await nextTurn();
    await handle.unlock();
  }
  expect(await redis.leftovers()).toEqual([]);
});

it('keeps a healthy connection through a pause of this process that outlasts its silence limit', async () => {
  const { locks, proxy } = await redis.proxied({ commandTimeout: 500 });
  const hasRun = proxy.holdReplies(scripts).reached;
  const call = locks.withLock('job', () => 'done');
  await hasRun;
  proxy.resume();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2200);
  expect([await call, proxy.count(scripts)]).toEqual(['done', 2]);
});

// ioredis 5 does not follow the notice.
it.skipIf(process.env.IOREDIS_MAJOR === '5')(
  'replaces a silent connection that a MOVING notice has led to',
  async () => {
    const { locks, proxy } = await redis.proxied({ commandTimeout: 500 });
    const moved = await startProxy(redis.server);
    proxy.push('MOVING', 1, 15, `${moved.host}:${moved.port}`);
    await until(async () => (await locks.withLock('job', () => true)) && moved.count(scripts) > 0);
    moved.dropSilently();
    await expect(locks.getLock('job').isLocked()).rejects.toThrow(LockUnavailableError);
    await until(() => locks.withLock('after', () => true));
  },
);

it('serves 5,000 waiters of a limiter that arrive while Redis is down', async () => {
  const { locks, proxy } = await redis.proxied({ commandTimeout: 500, outageTimeout: Infinity });
  const lost = proxy.holdReplies(scripts);
  const limiter = locks.getLimiter('job', 100);
  const calls = range(5000).map(() => limiter.withLock({ waitTime: Infinity }, () => 1));
  await lost.reached;
  await until(() => proxy.abandoned.size > 0);
  // Each operation that was sent has two keys.
  const keys = proxy.commands.filter(scripts.command as any).map(({ args }) => Number(args[1]));
  expect(keys.reduce((a, b) => a + b) / 2).toBeLessThan(5000);
  proxy.resume();
  expect(await Promise.all(calls)).toHaveLength(5000);
});

describe('where scripts cannot read the time', () => {
  const startWithoutTime = () => startRedis({ args: ['--rename-command', 'TIME', ''] });

  it('takes, hands over and inspects plain locks', async () => {
    const { url } = await startWithoutTime();
    const [one, other] = [open({ redis: url }), open({ redis: url })];
    const held = await one.getMultiLock('a', 'b').lock();
    const waiting = range(20).map(() => other.withLock('a', { waitTime: Infinity }, () => 'ran'));
    expect((await other.getLock('a').inspect()).holders).toMatchObject([{ pid: process.pid }]);
    await held.unlock();
    expect(new Set(await Promise.all(waiting))).toEqual(new Set(['ran']));
  });

  it('refuses the kinds that need it, says why, and leaves nothing', async () => {
    const server = await startWithoutTime();
    const locks = open({ redis: server.url });
    const calls = [
      locks.getFencedLock('a').lock(),
      locks.getLimiter('b', 1).lock(),
      locks.getJob('c').run(1, () => {}),
    ];
    for (const error of await Promise.all(calls.map(failureOf))) {
      expect(error).toBeInstanceOf(LockUsageError);
      expect(error.message).toContain('does not let scripts use TIME');
    }
    expect(await server.admin.keys('*')).toEqual([]);
  });
});
