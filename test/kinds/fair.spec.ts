import { expect, it } from 'vitest';
import { WAITER_LIFE_MS } from '../../libs/core/src/kinds/shared/timing.js';
import { STURDY_LEASE } from '../support/clients.js';
import { startContender } from '../support/contender.js';
import { eventually } from '../support/eventually.js';
import { failureOf, range } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const fair = () => redis.client().getFairLock('job');
const forever = { waitTime: Infinity };

/** How long until each queued waiter lapses, unless it shows that it is alive. */
async function lapses(): Promise<number[]> {
  const scores = await redis.admin.zrange('rlock:alive:{job}', 0, -1, 'WITHSCORES');
  const time = await redis.time();
  return scores.filter((_, index) => index % 2 === 1).map((score) => Number(score) - time);
}

it('serves waiters in arrival order across clients, however long they wait', async () => {
  const replicas = range(3).map(fair);
  const held = await fair().lock();
  const [order, calls] = [[] as number[], [] as Promise<unknown>[]];
  for (const [arrival, replica] of [0, 0, 1, 2, 1, 0, 2, 2, 1].entries()) {
    calls.push(replicas[replica]!.withLock(forever, () => order.push(arrival)));
    await redis.untilQueued(replicas[0]!, arrival + 1);
  }
  expect(await fair().tryLock({ waitTime: WAITER_LIFE_MS + 500 })).toBeNull();

  await held.unlock();
  await Promise.all(calls);
  expect(order).toEqual(range(9));
  await eventually(redis.leftovers, []);
});

it('lets no newcomer past a waiter that is slow to take its turn', async () => {
  const { locks, proxy } = await redis.proxied();
  const lock = fair();
  const held = await lock.lock();
  const slow = locks.getFairLock('job').lock();
  await redis.untilQueued(lock, 1);
  proxy.silence();
  await held.unlock();
  expect(await lock.tryLock()).toBeNull();
  proxy.resume();
  await (await slow).unlock();
});

it('wakes the next waiter when the first gives up with the lock free', async () => {
  const { locks, proxy } = await redis.proxied();
  const lock = fair();
  const held = await lock.lock();
  const cancel = new AbortController();
  const first = failureOf(locks.getFairLock('job').lock({ signal: cancel.signal }));
  await redis.untilQueued(lock, 1);
  const next = lock.lock();
  await redis.untilQueued(lock, 2);
  const { owner } = (await lock.inspect()).waiters[1]!;
  const spy = redis.admin.duplicate();
  await spy.subscribe(`redisson_lock__channel:{job}:${owner}`);
  const woken = new Promise((resolve) => spy.once('message', (_, message) => resolve(message)));

  proxy.silence();
  await held.unlock();
  cancel.abort();
  await first;
  proxy.resume();
  expect(await woken).toBe('0');
  spy.disconnect();
  await (await next).unlock();
});

it('drops all the waiters of a dead process together, within 5 s', async () => {
  const options = { watchdogTimeout: STURDY_LEASE };
  const doomed = await startContender(redis.server.url, {
    kind: 'fair',
    name: 'job',
    callers: 51,
    options,
  });
  doomed.ask();
  await doomed.next('holds');
  const lock = fair();
  await redis.untilQueued(lock, 50);
  await doomed.kill();

  const left = await lapses();
  expect(left).toHaveLength(1);
  expect(Math.max(...left)).toBeLessThan(5000);
  await lock.withLock(forever, async () => expect((await lock.inspect()).waiters).toEqual([]));
  await eventually(redis.leftovers, []);
});

it("keeps a dead head's delay short, however long the queue has been churning", async () => {
  const lock = fair();
  const held = await lock.lock();
  const head = await startContender(redis.server.url, { kind: 'fair', name: 'job' });
  head.ask();
  await redis.untilQueued(lock, 1);
  await Promise.all(
    range(10).map(async () => {
      for (const _ of range(20)) expect(await lock.tryLock({ waitTime: 5 })).toBeNull();
    }),
  );
  await head.kill();
  await held.unlock();

  await until(async () => (await lapses()).length <= 1);
  expect(Math.max(...(await lapses()))).toBeLessThan(5000);
  await lock.withLock(forever, () => {});
  await eventually(redis.leftovers, []);
});

it('refuses a waiter past 10,000', async () => {
  const lock = fair();
  await lock.lock();
  const others = range(10_000).map((index) => `java:${index}`);
  const deadline = (await redis.time()) + 600_000;
  await redis.admin.rpush('redisson_lock_queue:{job}', ...others);
  await redis.admin.zadd('redisson_lock_timeout:{job}', ...others.flatMap((it) => [deadline, it]));
  await expect(lock.lock()).rejects.toThrow('has 10000 waiters');
});
