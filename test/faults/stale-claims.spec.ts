// A lock that nobody holds must not stay taken, and a holder must learn that its key is gone.
import { LockLostError, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { type Kind, leasedKinds } from '../contract/support/kinds.js';
import { AGES, STURDY_LEASE } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { keysOf } from '../support/leftovers.js';
import { failureOf } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { open, useRedis } from '../support/use-redis.js';

const redis = useRedis();
const kinds = leasedKinds.filter(({ name }) => !name.startsWith('red') && name !== 'spin');

/** A RedLock's only node is the same server. */
function clientFor({ name, options }: Kind) {
  return redis.client(name.startsWith('red') ? { nodes: [redis.server.url] } : options);
}

/** Makes Redis refuse whatever needs memory, until the test ends. */
async function fillMemory(): Promise<void> {
  await redis.admin.config('SET', 'maxmemory', '1');
  onTestFinished(async () => {
    await redis.admin.config('SET', 'maxmemory', '0');
  });
  await expect(redis.client().getLock('new').tryLock()).rejects.toThrow(/OOM/);
}

describe.each(leasedKinds)('$name', (kind) => {
  it('tells its holder at the next renewal that its keys were overwritten', async () => {
    const locks = clientFor(kind);
    await kind.prepare?.(locks, 'job');
    const handle = await kind.open(locks, 'job').lock();
    const keys = await keysOf([redis.server]);
    for (const key of keys) await redis.admin.set(key, 'mine');
    await expect(handle.extend(AGES)).rejects.toThrow(LockLostError);
    await expect(handle.unlock()).rejects.toThrow(LockLostError);
    await locks.close();
    const others = keys.filter((key) => !key.includes('rwlock_timeout'));
    expect(await redis.admin.mget(others)).toEqual(others.map(() => 'mine'));
  });

  it('is renewed and released while memory is full', async () => {
    const locks = clientFor(kind);
    await kind.prepare?.(locks, 'job');
    const handle = await kind.open(locks, 'job').lock();
    await fillMemory();
    // One at a time: within one script, an earlier write would let the next through.
    await handle.extend(2 * AGES);
    await handle.unlock();
    expect(await redis.leftovers()).toEqual([]);

    await redis.admin.config('SET', 'maxmemory', '0');
    const rival = (kind.openRival ?? kind.open)(clientFor(kind), 'job');
    expect(await rival.tryLock()).not.toBeNull();
  });
});

describe.each(kinds)('$name', (kind) => {
  it('repeats its release on a primary that has not heard of it', async () => {
    const successor = await startRedis();
    onTestFinished(() => successor.stop());
    const { locks, proxy } = await redis.proxied();
    await kind.prepare?.(locks, 'job');
    const handle = await kind.open(locks, 'job').lock();
    for (const key of await keysOf([redis.server])) {
      const life = Math.max(await redis.admin.pttl(key), 0);
      await successor.admin.restore(key, life, await redis.admin.dumpBuffer(key));
    }
    await handle.unlock();
    const other = open({ redis: successor.url });
    const rival = (kind.openRival ?? kind.open)(other, 'job');
    expect(await rival.tryLock()).toBeNull();

    proxy.target = successor;
    proxy.cut();
    await rival.withLock({ waitTime: Infinity }, () => {});
  });
});

it('frees what an acquire takes when it arrives after its caller has gone, for every kind', async () => {
  const run = async (kind: (typeof kinds)[number]) => {
    const proxy = await startProxy(redis.server);
    const locks = open({ redis: proxy.url }, { commandTimeout: 2000 });
    const lock = kind.open(locks, kind.name);
    await until(async () => (await kind.prepare?.(locks, kind.name), lock.withLock(() => true)));
    proxy.commands.length = 0;
    const replies = proxy.holdReplies(scripts);
    expect(await failureOf(lock.lock())).toBeInstanceOf(LockUnavailableError);
    const acquire = proxy.commands.find(({ name }) => name.startsWith('EVAL'))!;
    replies.release();
    const rival = (kind.openRival ?? kind.open)(redis.client(), kind.name);
    await rival.withLock({ waitTime: Infinity }, () => {});

    // The very command again, as a connection that was replaced would deliver it.
    const reply = await redis.admin.call(acquire.name, ...acquire.args);
    expect([0, [1, 0, expect.any(Number)]]).toContainEqual(kind.name === 'fenced' ? 0 : reply);
    await rival.withLock({ waitTime: Infinity }, () => {});
  };
  await Promise.all(kinds.map(run));
  await eventually(redis.leftovers, []);
});

it('looks again every second behind a holder that is not ours, and that publishes nothing', async () => {
  const { locks, proxy } = await redis.proxied();
  await redis.admin.multi().hset('job', 'java:1', 1).pexpire('job', AGES).exec();
  const waiter = locks.getLock('job').lock();
  await until(() => proxy.count(scripts) >= 2);
  await redis.admin.ping();
  await redis.admin.del('job');
  expect((await waiter).isHeld).toBe(true);
});

it('renews and gives back permits, and counts a latch down, while memory is full', async () => {
  const locks = redis.client();
  const [plain, latch] = [locks.getSemaphore('plain'), locks.getCountDownLatch('latch')];
  const expiring = locks.getPermitExpirableSemaphore('expiring');
  await Promise.all([plain.trySetPermits(1), expiring.trySetPermits(1), latch.trySetCount(2)]);
  await plain.acquire();
  const permit = await expiring.acquire();
  const reader = await locks.getReadWriteLock('doc').readLock().lock();
  await fillMemory();

  // One at a time: within one script, an earlier write would let the next through.
  await plain.release();
  await latch.countDown();
  for (const handle of [permit, reader]) {
    await handle.extend(2 * AGES);
    await handle.unlock();
  }
  expect(await redis.admin.mget('plain', 'expiring', 'latch', 'doc')).toEqual([
    '1',
    '1',
    '1',
    null,
  ]);
});

it("renews and ends a leader's term while memory is full", async () => {
  const election = redis.client().getLeaderElection('boss', { watchdogTimeout: STURDY_LEASE });
  election.start();
  await new Promise((resolve) => election.onChange(resolve));
  const { term } = election;
  const key = 'rlock:leader:boss';
  await fillMemory();

  // Only a renewal makes the time to live rise.
  let life = Infinity;
  await until(async () => {
    const before = life;
    life = await redis.admin.pttl(key);
    return life > before;
  });
  expect(election.term).toBe(term);
  await election.stop();
  expect(await redis.admin.exists(key)).toBe(0);
});

it("renews and ends a job's run while memory is full", async () => {
  const job = redis.client().getJob('report', { watchdogTimeout: STURDY_LEASE });
  const result = await job.run(1, async ({ signal }) => {
    await fillMemory();
    // The run's expiry is a value in the job's record.
    const stored = async () => (await redis.admin.hvals('rlock:job:report')).join();
    const before = await stored();
    await until(async () => (await stored()) !== before);
    return signal.aborted;
  });
  expect(result).toEqual({ ran: true, result: false });
  expect(await job.inspect()).toMatchObject({ running: [], lastRun: { outcome: 'succeeded' } });
});
