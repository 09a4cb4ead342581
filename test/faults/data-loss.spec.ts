// Redis loses locks that it has granted: it restarts empty, or evicts them.
import { LockLostError, LockUnavailableError, type LockClient } from 'nestjs-rlock/core';
import { describe, it, type TestContext } from 'vitest';
import { type Address, AGES, connect, type Options } from '../support/clients.js';
import { aborted, failureOf } from '../support/promises.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { startCluster } from '../support/topologies.js';
import { until } from '../support/until.js';
import { GRANTS } from '../support/writes.js';

const MAX_BYTES = 16_000_000;
const EVICTS = ['--maxmemory', String(MAX_BYTES), '--maxmemory-policy', 'volatile-lru'];

function clientOf(test: TestContext, address: Address, options?: Options) {
  const locks = connect(address, options);
  test.onTestFinished(() => locks.close());
  return locks;
}

async function serverOf(test: TestContext, args: string[] = []) {
  const server = await startRedis({ args });
  test.onTestFinished(() => server.stop());
  return server;
}

/** What can be held, each under a lease that no renewal or expiry ends within a test. */
const HOLDS: Record<string, (locks: LockClient, name: string) => Promise<AbortSignal>> = {
  renewed: async (locks, name) => (await locks.getLock(name).lock()).signal,
  fixed: async (locks, name) => (await locks.getLock(name).lock({ leaseTime: AGES })).signal,
  fair: async (locks, name) => (await locks.getFairLock(name).lock()).signal,
  write: async (locks, name) => (await locks.getReadWriteLock(name).writeLock().lock()).signal,
  limiter: async (locks, name) => (await locks.getLimiter(name, 1).lock()).signal,
  async permit(locks, name) {
    const pool = locks.getPermitExpirableSemaphore(name);
    await pool.trySetPermits(1);
    return (await pool.acquire()).signal;
  },
  async leader(locks, name) {
    const election = locks.getLeaderElection(name, { watchdogTimeout: AGES });
    election.start();
    await new Promise((resolve) => election.onChange(resolve));
    // It must not stand again, or it could win before the other client.
    election.onChange(() => void election.stop());
    return election.term!.signal;
  },
  job: (locks, name) =>
    new Promise((resolve) => {
      const run = locks.getJob(name).run(1, ({ signal }) => (resolve(signal), aborted(signal)));
      run.catch(() => {});
    }),
};

/** Gives the kinds that `next` got while `holder` had not been told of its loss. */
async function overlapsAfter(
  holder: LockClient,
  next: LockClient,
  loseAll: () => Promise<unknown>,
) {
  const kinds = Object.entries(HOLDS);
  const signals = await Promise.all(kinds.map(([kind, hold]) => hold(holder, `{one}${kind}`)));
  await next.withLock('{one}other', () => {});
  await loseAll();
  const overlaps = await Promise.all(
    kinds.map(async ([kind, hold], at) => {
      await until(() => hold(next, `{one}${kind}`));
      return signals[at]!.aborted ? [] : [kind];
    }),
  );
  return overlaps.flat();
}

/** Writes keys that expire, as a cache does, until Redis has evicted every one of `keys`. */
async function fillCache({ admin }: RedisServer, ...keys: string[]) {
  let count = 0;
  await until(async () => {
    await Promise.all(
      Array.from({ length: 20 }, () =>
        admin.set(`cache:${count++}`, 'x'.repeat(50_000), 'EX', 600),
      ),
    );
    return (await admin.exists(keys)) === 0;
  });
}

describe.concurrent('when Redis restarts empty', () => {
  it('tells every holder before it grants again, also one that is slow to reconnect', async (test) => {
    const server = await serverOf(test);
    const { host, port } = server;
    const holder = clientOf(test, { redis: { host, port, retryStrategy: () => 700 } });
    const next = clientOf(test, { redis: server.url });
    test.expect(await overlapsAfter(holder, next, () => server.restart())).toEqual([]);
  });

  it('does so on a node of a cluster', async (test) => {
    const cluster = await startCluster({ nodeTimeout: 60_000 });
    test.onTestFinished(() => cluster.stop());
    const node = await cluster.primaryOf('{one}');
    const client = () => clientOf(test, { redis: { seeds: cluster.seeds } });
    test.expect(await overlapsAfter(client(), client(), () => node.restart())).toEqual([]);
  });

  it('does so when it comes back from an old snapshot', async (test) => {
    const server = await serverOf(test, ['--dbfilename', 'old.rdb']);
    await server.admin.save();
    const client = () => clientOf(test, { redis: server.url });
    test.expect(await overlapsAfter(client(), client(), () => server.restart())).toEqual([]);
  });

  it('does so on the nodes of a RedLock', async (test) => {
    const nodes = await Promise.all([1, 2, 3].map(() => serverOf(test)));
    const address = { redis: (await serverOf(test)).url, nodes: nodes.map(({ url }) => url) };
    const [holder, next] = [clientOf(test, address), clientOf(test, address)];
    const held = await holder.getRedLock('job').lock();
    await next.getRedLock('other', { quorum: 'all' }).withLock(() => {});
    await Promise.all(nodes.map((node) => node.restart()));
    test
      .expect(await next.getRedLock('job').withLock({ waitTime: AGES }, () => held.isHeld))
      .toBe(false);
  });

  it("fails a latch's waiters, and does not say that all is done", async (test) => {
    const server = await serverOf(test);
    const latch = clientOf(test, { redis: server.url }).getCountDownLatch('import');
    await latch.trySetCount(3);
    const waits = [failureOf(latch.await()), failureOf(latch.await())];
    await until(async () => (await server.admin.pubsub('CHANNELS', '*import*')).length);
    await server.restart();
    for (const error of await Promise.all(waits)) {
      test.expect(error).toBeInstanceOf(LockLostError);
      test.expect(error.message).toContain('Redis restarted');
    }
  });
});

it.concurrent('keeps holders and a latch through a restart that loses nothing', async (test) => {
  const server = await serverOf(test, ['--appendonly', 'yes', '--appendfsync', 'always']);
  const locks = clientOf(test, { redis: server.url });
  const latch = locks.getCountDownLatch('import');
  await latch.trySetCount(1);
  const held = await locks.getLock('job').lock();
  const waits = [latch.await(), latch.await()];
  await until(async () => (await server.admin.pubsub('CHANNELS', '*import*')).length);
  await server.restart();
  await locks.withLock('other', () => {});
  await latch.countDown();
  test.expect([await Promise.all(waits), held.isHeld]).toEqual([[true, true], true]);
});

describe.concurrent('on a Redis that evicts', () => {
  it('grants nothing once a cache has filled it, and names the remedy and the opt-out', async (test) => {
    const server = await serverOf(test, EVICTS);
    const [holder, next] = [
      clientOf(test, { redis: server.url }),
      clientOf(test, { redis: server.url }),
    ];
    const held = await holder.getLock('job').lock();
    const grants = await Promise.all(
      Object.entries(GRANTS).map(([kind, prepare]) => prepare(next, kind)),
    );
    await fillCache(server, 'job');

    for (const grant of [...grants, () => next.getLock('job').lock(), () => next.ping()]) {
      const error = await failureOf(grant());
      test.expect(error).toBeInstanceOf(LockUnavailableError);
      test.expect(error.message).toMatch(/volatile-lru.*noeviction.*eviction: 'ignore'/);
    }
    test.expect(await aborted(held.signal)).toBeInstanceOf(LockLostError);
  });

  it('tells every holder before it grants again, when the memory is free again at once', async (test) => {
    const server = await serverOf(test, EVICTS);
    const client = () => clientOf(test, { redis: server.url });
    const fillAndEmpty = async () => {
      await fillCache(server, '{one}renewed');
      await server.admin.flushall();
    };
    test.expect(await overlapsAfter(client(), client(), fillAndEmpty)).toEqual([]);
  });

  it('does not deliver a grant that was evicted while it was held back', async (test) => {
    const server = await serverOf(test, EVICTS);
    const [first, second] = [0, 1].map(() => clientOf(test, { redis: server.url }));
    // In one step, so that no client sees the memory full.
    const evictAll = () =>
      server.admin
        .pipeline()
        .setrange('big', 2 * MAX_BYTES, '.')
        .ping()
        .del('big')
        .exec();
    await Promise.all([first!.ping(), second!.ping()]);
    await server.admin.set('cached', 1, 'EX', 600);
    await evictAll();
    await Promise.all([first!.ping(), second!.ping()]);

    const evicted = first!.getLock('job').tryLock();
    await until(() => server.admin.exists('job'));
    await evictAll();
    const later = second!.getLock('job').tryLock();
    test.expect([await evicted, (await later)?.isHeld]).toEqual([null, true]);
  });

  it('lets a holder renew and release while it is nearly full', async (test) => {
    const server = await serverOf(test, EVICTS);
    const locks = clientOf(test, { redis: server.url });
    const held = await locks.getLock('job').lock();
    await server.admin.setrange('data', MAX_BYTES / 2, '.');
    await server.admin.config(
      'SET',
      'maxmemory',
      Math.round(1.05 * Number(await server.info('used_memory'))),
    );
    await until(async () => (await failureOf(locks.ping())) instanceof LockUnavailableError);
    await held.extend(2 * AGES);
    await held.unlock();
    test.expect(await server.admin.exists('job')).toBe(0);
  });

  it("lets a second holder in with eviction: 'ignore'", async (test) => {
    const server = await serverOf(test, EVICTS);
    const client = () => clientOf(test, { redis: server.url }, { eviction: 'ignore' });
    const held = await client().getLock('job').lock();
    await fillCache(server, 'job');
    const second = await client().getLock('job').lock();
    test.expect([second.isHeld, held.isHeld]).toEqual([true, true]);
  });
});
