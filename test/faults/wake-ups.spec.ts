import type { LockClient } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { watched } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

interface Row {
  /** Makes others wait, and gives the way to let them in. */
  block: (locks: LockClient) => Promise<() => Promise<unknown>>;
  pass: (locks: LockClient) => Promise<unknown>;
}

function locking(open: (locks: LockClient) => any, rival = open): Row {
  return {
    block: (locks) =>
      rival(locks)
        .lock()
        .then((handle: any) => () => handle.unlock()),
    pass: (locks) => open(locks).withLock({ waitTime: Infinity }, () => {}),
  };
}

const write = (locks: LockClient) => locks.getReadWriteLock('job').writeLock();
const ownerless: Record<string, Row> = {
  semaphore: {
    block: async (locks) => () => locks.getSemaphore('job').release(),
    pass: (locks) => locks.getSemaphore('job').acquire(),
  },
  'expiring permit': {
    block: async (locks) => () => locks.getPermitExpirableSemaphore('job').addPermits(1),
    pass: (locks) =>
      locks.getPermitExpirableSemaphore('job').withPermit({ waitTime: Infinity }, () => {}),
  },
  latch: {
    async block(locks) {
      await locks.getCountDownLatch('job').trySetCount(1);
      return () => locks.getCountDownLatch('job').countDown();
    },
    pass: (locks) => locks.getCountDownLatch('job').await(),
  },
};
const rows: Record<string, Row> = {
  reentrant: locking((locks) => locks.getLock('job')),
  fenced: locking((locks) => locks.getFencedLock('job')),
  fair: locking((locks) => locks.getFairLock('job')),
  write: locking(write),
  read: locking((locks) => locks.getReadWriteLock('job').readLock(), write),
  ...ownerless,
};

// Leases here last ten minutes, so a waiter that sleeps until one ends fails its test.
describe.each(Object.entries(rows))('a waiter for %s gets in', (_, { block, pass }) => {
  it('when the release lands while it is still subscribing', async () => {
    const { locks, proxy } = await redis.proxied();
    const release = await block(redis.client());
    const subscribing = proxy.holdRequests({ role: 'subscriber' });
    const waiter = pass(locks);
    await subscribing.reached;

    await release();
    subscribing.release();
    await waiter;
    await eventually(redis.leftovers, []);
  });

  it('when the message is lost with its subscriber connection', async () => {
    const { locks, proxy } = await redis.proxied();
    const release = await block(redis.client());
    const waiter = watched(pass(locks));
    // The second try is the one that follows the subscription.
    await until(() => proxy.count(scripts) >= 2);
    await locks.ping();
    expect(waiter.isSettled).toBe(false);

    const message = proxy.holdReplies({ role: 'subscriber' });
    await release();
    await message.reached;
    proxy.cut({ role: 'subscriber' });
    message.release();
    await waiter;
    await eventually(redis.leftovers, []);
  });
});

it.each(Object.entries(ownerless))(
  'a waiter for %s, which has no lease to wait for, gets in though no message ever comes',
  async (_, { block, pass }) => {
    const { locks, proxy } = await redis.proxied();
    const release = await block(redis.client());
    const waiter = pass(locks);
    await until(() => proxy.count(scripts) >= 2);
    await locks.ping();
    proxy.silence({ role: 'subscriber' });
    await release();
    await waiter;
    expect(proxy.connections('subscriber')).toBe(1);
  },
);

it('listens again once its subscriber has reconnected', async () => {
  const { locks, proxy } = await redis.proxied();
  const held = await redis.client().getLock('job').lock();
  const waiter = locks.getLock('job').lock();
  await redis.untilListening('redisson_lock__channel:{job}');
  proxy.cut({ role: 'subscriber' });
  await eventually(() => proxy.count({ command: /^SUBSCRIBE$/ }), 2);
  await held.unlock();
  await (await waiter).unlock();
});
