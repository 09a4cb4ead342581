// Nobody starves. These count grants, and assert nothing about time.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LockClient } from 'nestjs-rlock/core';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { type Claim, engineOf } from '../../libs/core/src/internal.js';
import type { Waitable } from '../../libs/core/src/model/store-queue.js';
import type { Options } from '../support/clients.js';
import { startContender } from '../support/contender.js';
import { eventually } from '../support/eventually.js';
import { failureOf, range, watched } from '../support/promises.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
let nodes: string[];
beforeAll(async () => {
  nodes = (await Promise.all(range(3).map(() => startRedis()))).map(({ url }) => url);
});

type Take = (permits: number, signal?: AbortSignal) => Promise<() => Promise<void>>;

const pools = [
  {
    pool: 'semaphore',
    open: (locks: LockClient, fair: boolean): Take => {
      const semaphore = locks.getSemaphore('pool', { fair });
      return async (permits, signal) => {
        await semaphore.acquire({ permits, signal });
        return () => semaphore.release(permits);
      };
    },
  },
  {
    pool: 'expiring permits',
    open: (locks: LockClient, fair: boolean): Take => {
      const semaphore = locks.getPermitExpirableSemaphore('pool', { fair });
      return async (permits, signal) => {
        const permit = await semaphore.acquire({ permits, signal });
        return () => permit.unlock();
      };
    },
  },
];

/** The shares of 600 grants that go to clients with 1, 4 and 16 callers. */
async function sharesOf(open: (locks: LockClient) => () => Promise<() => Promise<void>>) {
  const clients = range(3).map(() => redis.client({ nodes }));
  await Promise.all(clients.map((locks) => locks.ping()));
  const grants: number[] = [];
  const callers = clients.flatMap((locks, client) =>
    range(4 ** client).map(async () => {
      while (grants.length < 600) {
        const release = await open(locks)();
        grants.push(client);
        await nextTurn();
        await release();
      }
    }),
  );
  await Promise.all(callers);
  return range(3).map((client) => grants.slice(0, 600).filter((it) => it === client).length / 600);
}

it('gives processes even shares of a hot RedLock', async () => {
  const shares = await sharesOf((locks) => async () => {
    const handle = await locks.getRedLock('job').lock();
    return () => handle.unlock();
  });
  expect(Math.min(...shares)).toBeGreaterThan(0.2);
});

describe.each(pools)('$pool', ({ open }) => {
  const setPermits = (permits: number) =>
    redis.client().getSemaphore('pool').trySetPermits(permits);
  const untilQueued = (count: number) =>
    until(async () => (await redis.admin.zcard('rlock:queue:{pool}')) === count);

  it('gives processes even shares when it is hot', async () => {
    await setPermits(1);
    const shares = await sharesOf((locks) => () => open(locks, false)(1));
    expect(Math.min(...shares)).toBeGreaterThan(0.3);
    await eventually(redis.leftovers, []);
  });

  it('serves a request that fits, behind one of the same client that does not', async () => {
    await setPermits(4);
    const take = open(redis.client(), false);
    const large = watched(take(5));
    await redis.untilListening('redisson_sc:{pool}');
    await take(1);
    expect(large.isSettled).toBe(false);
  });

  it('passes over a process that is silent when its turn comes', async () => {
    await setPermits(1);
    const take = open(redis.client(), false);
    const release = await take(1);
    const { locks, proxy } = await redis.proxied();
    void failureOf(open(locks, false)(1));
    await redis.untilListening('redisson_sc:{pool}');
    proxy.silence();
    await release();
    await take(1);
    proxy.resume();
  });

  it('with fair, lets no small request overtake one for 8 of 10 permits', async () => {
    await setPermits(10);
    const replicas = range(3).map(() => open(redis.client(), true));
    const release = await replicas[0]!(5);
    const [order, calls] = [[] as number[], [] as Promise<void>[]];
    for (const [arrival, permits] of [8, 3, 8, 3, 8, 3, 8].entries()) {
      const take = replicas[[1, 1, 2, 0, 1, 2, 2][arrival]!]!;
      calls.push(take(permits).then((giveBack) => (order.push(arrival), giveBack())));
      await untilQueued(arrival + 1);
    }
    expect(await redis.client().getSemaphore('pool', { fair: true }).tryAcquire()).toBe(false);
    await release();
    await Promise.all(calls);
    expect(order).toEqual(range(7));
    await eventually(redis.leftovers, []);
  });

  it('with fair, serves the next when the first gives up or goes silent', async () => {
    await setPermits(2);
    const cancel = new AbortController();
    const { locks, proxy } = await redis.proxied();
    const take = open(redis.client(), true);
    const cancelled = failureOf(take(3, cancel.signal));
    await untilQueued(1);
    void failureOf(open(locks, true)(3));
    await untilQueued(2);
    const next = take(1);
    await untilQueued(3);
    proxy.silence();
    cancel.abort();
    await Promise.all([cancelled, next]);
    proxy.resume();
  });
});

describe('the next process is woken', () => {
  const backlog = { waitedMs: 0, count: 1, nextWaitedMs: undefined };

  /** A client's store, without its wait loop, so that no retry can stand in for a wake-up. */
  function bareClient() {
    const engine = engineOf(redis.client());
    const nextClaim = () =>
      ({ owner: engine.nextOwner(), leaseMs: 60_000, permits: 1, askedAt: 0 }) as Claim;
    return { store: engine.store, nextClaim };
  }

  async function wakeUpsOf(target: Waitable, claim: Claim) {
    const listener = { wake: vi.fn(), setSubscribed: vi.fn() };
    onTestFinished(target.listen(claim, listener));
    await eventually(() => listener.setSubscribed.mock.lastCall, [true]);
    return () => listener.wake.mock.calls.length;
  }

  it("if the attempt that a limiter's release promised is not sent", async () => {
    const [first, second] = range(2).map(() => {
      const { store, nextClaim } = bareClient();
      return { limiter: store.open('limiter', 'job', 1), claim: nextClaim() };
    });
    const wakeUps = await wakeUpsOf(second!.limiter, second!.claim);
    for (const { limiter, claim } of [first!, second!])
      await limiter.attempt(claim, 'subscribed', backlog);
    await first!.limiter.release(first!.claim, 'local', 0);
    await first!.limiter.withdraw!(first!.claim);
    await eventually(wakeUps, 1);
  });

  // Only its own process can tell that an entry is stale. Without a wake-up, each would take a second.
  it.each([
    ['fairSemaphore', 'getSemaphore'],
    ['fairPermit', 'getPermitExpirableSemaphore'],
  ] as const)('when a stale entry is dropped from the queue of a %s', async (kind, getter) => {
    await redis.client()[getter]('pool').trySetPermits(1);
    const [first, second] = range(2).map(() => {
      const { store, nextClaim } = bareClient();
      return { pool: store.open(kind, 'pool'), nextClaim };
    });
    const waiting = second!.nextClaim();
    const wakeUps = await wakeUpsOf(second!.pool, waiting);
    await first!.pool.enqueue!(first!.nextClaim());
    await second!.pool.enqueue!(waiting);

    const attempt = await first!.pool.attempt(first!.nextClaim(), 'subscribed', backlog);
    expect(attempt.granted).toBe(false);
    await eventually(wakeUps, 1);
  });
});

describe('a fair waiter among plain callers of the same name', () => {
  /** The plain process holds, and is within its turn when the fair waiter has joined. */
  async function startTurn(options: Options, work: () => unknown) {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const [plain, fair] = [redis.client(options), redis.client().getFairLock('job')];
    const held = await plain.getLock('job').lock();
    const crowd = range(400).map(() => plain.withLock('job', forever, work));
    const served = fair.lock();
    await until(async () => (await redis.admin.pubsub('CHANNELS', '*:{job}:*')).length === 2);
    await held.unlock();
    return { served, crowd };
  }

  // A turn has two limits, and only its time counts for callers that get the lock in memory.
  it.each([
    { limit: '16 grants from Redis', handoff: 'confirmed', msEach: 0, most: 16 },
    { limit: '20 ms in memory', handoff: 'local', msEach: 1, most: 20 },
  ] as const)('is served after a turn of $limit', async ({ handoff, msEach, most }) => {
    let grants = 0;
    const { served, crowd } = await startTurn({ handoff }, () => {
      grants++;
      vi.advanceTimersByTime(msEach);
    });
    const handle = await served;
    expect(grants).toBeLessThanOrEqual(most);
    await handle.unlock();
    await Promise.all(crowd);
    await eventually(redis.leftovers, []);
  });
});

it("serves a fair lock's next process when one with many waiters is frozen", async () => {
  const lock = redis.client().getFairLock('job');
  const held = await lock.lock();
  const frozen = await startContender(redis.server.url, { kind: 'fair', name: 'job', callers: 3 });
  frozen.ask();
  await redis.untilQueued(lock, 3);
  frozen.freeze();
  await held.unlock();
  await lock.withLock(forever, async () => expect((await lock.inspect()).waiters).toEqual([]));
});

it("lets a process's multi-locks go in arrival order, except past one that cannot go yet", async () => {
  const locks = redis.client();
  const order: string[] = [];
  const pairs = ['bc', 'cd', 'ce', 'ab'];
  const held = await locks.getMultiLock('c', 'z').lock();
  const calls = pairs.map((it) =>
    locks.getMultiLock(it[0]!, it[1]!).withLock(forever, () => order.push(it)),
  );
  await calls.at(-1);
  await Promise.all([...calls, held.unlock()]);
  expect(order).toEqual(['ab', 'bc', 'cd', 'ce']);
});

it('does not keep a multi-lock whose members are free behind one that cannot advance', async () => {
  const locks = redis.client();
  await using _held = await locks.getMultiLock('a', 'x').lock();
  void failureOf(locks.getMultiLock('a', 'b').lock());
  await locks.getMultiLock('b', 'c').withLock(forever, () => {});
  await locks.getMultiLock('b', 'c').withLock({ waitTime: 0 }, () => {});
});
