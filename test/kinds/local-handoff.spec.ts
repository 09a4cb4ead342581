// What passing a lock on in memory asks of Redis. test/runtime has its rules, on a virtual clock.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type LockClient, LockLostError } from 'nestjs-rlock/core';
import { expect, it, onTestFinished } from 'vitest';
import type { Options } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { stopClock } from '../support/hand-off.js';
import { range } from '../support/promises.js';
import { type Hold, scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
const CHANNEL = 'redisson_lock__channel:{job}';

/** Keeps the lock hot until the test is over, or calls the function that this gives. */
async function keepHot(locks: LockClient) {
  let [isOver, grants] = [false, 0];
  const loop = async () => {
    while (!isOver) await locks.withLock('job', forever, () => (grants++, nextTurn()));
  };
  const loops = Promise.all(range(16).map(loop));
  const stop = async () => {
    isOver = true;
    await loops;
  };
  onTestFinished(stop);
  await until(() => grants > 100);
  return stop;
}

it('serves 200 callers with a few commands', async () => {
  const { locks, proxy } = await redis.proxied();
  const restartClock = stopClock();
  await Promise.all(range(200).map(() => locks.withLock('job', forever, () => {})));
  expect(proxy.count(scripts)).toBeLessThanOrEqual(5);
  restartClock();
  await eventually(redis.leftovers, []);
});

it.each([{ leaseTime: 5000 }, { holdAtLeast: 1 }])(
  'asks Redis for each caller with %j',
  async (options) => {
    const { locks, proxy } = await redis.proxied();
    await Promise.all(
      range(20).map(() => locks.withLock('job', { ...forever, ...options }, () => {})),
    );
    expect(proxy.count(scripts)).toBeGreaterThan(20);
  },
);

it('tells everyone who ran after the lock was deleted in mid-turn, until Redis grants it anew', async () => {
  const { locks, proxy } = await redis.proxied();
  stopClock();
  const wasInRedis: boolean[] = [];
  let confirmations: Hold;
  const work = async (id: number) => {
    if (id === 10) {
      await calls[9];
      // So that five more callers follow before any confirmation reports the deletion.
      confirmations = proxy.holdReplies(scripts);
      await redis.admin.del('job');
    }
    if (id === 15) await confirmations.reached;
    wasInRedis[id] = (await redis.admin.exists('job')) === 1;
    if (id === 15) confirmations.release();
  };
  const calls: Promise<unknown>[] = range(30).map((id) =>
    locks
      .withLock('job', forever, () => work(id))
      .then(
        () => (wasInRedis[id] ? 'safe' : 'not told'),
        (error) => (error instanceof LockLostError ? 'lost' : error),
      ),
  );
  expect((await Promise.all(calls)).join(' ')).toMatch(/^(safe ){10}(lost ){6,}(safe ?)+$/);
});

it('shows the label of the caller that the lock has passed to', async () => {
  const locks = redis.client();
  stopClock();
  const lock = locks.getLock('job');
  const passers = range(3).map(() => lock.withLock({ ...forever, label: 'early' }, () => {}));
  const last = await lock.lock({ label: 'last' });
  await Promise.all(passers);
  expect((await lock.inspect()).holders).toMatchObject([{ label: 'last', holdCount: 1 }]);
  await last.unlock();
});

it("leaves a ticket with its own holder's label", async () => {
  const lock = redis.client().getLock('job');
  stopClock();
  const passers = range(3).map(() => lock.withLock({ ...forever, label: 'early' }, () => {}));
  // With callers behind it, no confirmation has been sent yet when it detaches.
  const detaching = lock.lock({ label: 'last' });
  const behind = range(20).map(() => lock.withLock(forever, () => {}));
  const ticket = await (await detaching).detach({ leaseTime: '10m' });
  expect((await lock.inspect()).holders).toMatchObject([{ label: 'last', detached: true }]);
  await (await redis.client().adopt(ticket)).unlock();
  await Promise.all([...passers, ...behind]);
});

it.each<Options>([{}, { wakeUp: 'poll' }])(
  'ends its turn for another process, with %j',
  async (options) => {
    const stop = await keepHot(redis.client(options));
    expect(await redis.client(options).withLock('job', forever, () => 'entered')).toBe('entered');
    await stop();
  },
);

it.each<Options>([{}, { wakeUp: 'poll' }])(
  'ends its turn when Java begins to wait, with %j',
  async (options) => {
    const stop = await keepHot(redis.client(options));
    const java = redis.admin.duplicate();
    onTestFinished(() => java.disconnect());
    const messages: string[] = [];
    await java.on('message', (_, message) => messages.push(message)).subscribe(CHANNEL);
    await eventually(() => messages.includes('00'), true);
    await stop();
  },
);
