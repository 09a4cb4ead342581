import { once } from 'node:events';
import { LockLostError, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { AGES, STURDY_LEASE } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { leftoversOf } from '../support/leftovers.js';
import { aborted, failureOf, watched } from '../support/promises.js';
import { startProxy } from '../support/proxy.js';
import type { RedisServer } from '../support/redis-server.js';
import { startReplicated } from '../support/topologies.js';
import { until } from '../support/until.js';
import { open, ownClient } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';

async function start(count: number) {
  const set = await startReplicated(count);
  onTestFinished(() => set.stop());
  return { primary: set.primary, replica: set.replicas[0]! };
}

const promote = (replica: RedisServer) => replica.admin.replicaof('NO', 'ONE');

describe('a primary that dies before it has replicated', () => {
  it('lets a second holder in, with the same token: the failover hole', async () => {
    const { primary, replica } = await start(1);
    await promote(replica);
    const first = await open({ redis: primary.url }).getFencedLock('job').lock();
    await primary.kill();
    const second = await open({ redis: replica.url }).getFencedLock('job').lock();
    expect([first, second]).toMatchObject([
      { isHeld: true, fencingToken: 1 },
      { isHeld: true, fencingToken: 1 },
    ]);
  });

  it('has granted nothing with the replicas option', async () => {
    const { primary, replica } = await start(1);
    await promote(replica);
    const locks = open({ redis: primary.url }, { replicas: { count: 1, timeout: 100 } });
    await expect(locks.getFencedLock('job').lock()).rejects.toThrow('0 of 1 did within 100 ms');
  });
});

it('keeps a confirmed grant and its token through a failover', async () => {
  const { primary, replica } = await start(1);
  const locks = open({ redis: primary.url }, { replicas: { count: 1, timeout: 20_000 } });
  const first = await locks.getFencedLock('job').lock();
  await primary.kill();
  await promote(replica);

  const lock = open({ redis: replica.url }).getFencedLock('job');
  expect(await lock.tryLock()).toBeNull();
  await lock.forceUnlock();
  expect((await lock.lock()).fencingToken).toBe(first.fencingToken + 1);
});

it('confirms every kind, after SCRIPT FLUSH too', async () => {
  const { primary } = await start(2);
  const connect = () =>
    open({ redis: primary.url }, { replicas: { count: '2', timeout: '20000' } });
  const handOver = await contestEveryKind(connect(), connect());
  await primary.admin.script('FLUSH');
  await handOver();
  expect(await primary.admin.info('commandstats')).toMatch(/cmdstat_wait:calls=[1-9]/);
});

it('reports no success, and undoes the write, when one of two replicas is stopped', async () => {
  const { primary, replica } = await start(2);
  const locks = open({ redis: primary.url }, { replicas: { count: 2, timeout: 100 } });
  const pools = [locks.getSemaphore('plain'), locks.getPermitExpirableSemaphore('expiring')];
  await primary.admin.mset('plain', 1, 'expiring', 1);
  replica.freeze();

  const calls = [
    locks.getLock('a').lock(),
    locks.getFencedLock('b').lock(),
    locks.getFairLock('c').lock(),
    locks.getReadWriteLock('d').readLock().lock(),
    locks.getReadWriteLock('e').writeLock().lock(),
    locks.getMultiLock('f', 'g').lock(),
    ...pools.map((pool) => pool.acquire()),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toBeInstanceOf(LockUnavailableError);
  }
  expect(await leftoversOf([primary])).toEqual([]);
  expect(await Promise.all(pools.map((pool) => pool.availablePermits()))).toEqual([1, 1]);
});

it('reports no success for a count-down or a release that the replicas lack', async () => {
  const { primary, replica } = await start(1);
  await promote(replica);
  const locks = open({ redis: primary.url }, { replicas: { count: 1, timeout: 100 } });
  await expect(locks.getCountDownLatch('latch').countDown()).rejects.toThrow('did not confirm');
  await expect(locks.getSemaphore('pool').release()).rejects.toThrow('did not confirm');
});

it('does not count a renewal that the replicas lack', async () => {
  const { primary, replica } = await start(1);
  const locks = open(
    { redis: primary.url },
    { watchdogTimeout: 1500, replicas: { count: 1, timeout: 300 } },
  );
  const handle = await until(() => locks.getLock('job').lock());
  await promote(replica);
  const next = open({ redis: replica.url }).withLock(
    'job',
    { waitTime: Infinity },
    () => handle.isHeld,
  );
  expect(await aborted(handle.signal)).toBeInstanceOf(LockLostError);
  expect(await next).toBe(false);
});

it.each(['grant', 'renewal'])(
  "renews other locks while one %s's WAIT is stuck",
  async (stuckOn) => {
    const { primary } = await start(1);
    const proxy = await startProxy(primary);
    const locks = open(
      { redis: proxy.url },
      { watchdogTimeout: STURDY_LEASE, replicas: { count: 1, timeout: 20_000 } },
    );
    const fixed = await locks.getLock('fixed').lock({ leaseTime: AGES });
    const renewed = await locks.getLock('renewed').lock();

    let slow: number | undefined;
    const stuck = proxy.holdRequests({
      command: ({ name, args, connection }) =>
        name === 'WAIT'
          ? connection === slow
          : (args.includes('fixed') || args.includes('new')) && !(slow = connection),
    });
    const call = watched<unknown>(
      stuckOn === 'grant' ? locks.getLock('new').lock() : fixed.extend(AGES),
    );
    await stuck.reached;

    expect(
      await open({ redis: primary.url })
        .getLock('renewed')
        .tryLock({ waitTime: 1.2 * STURDY_LEASE }),
    ).toBeNull();
    expect([renewed.isHeld, call.isSettled]).toEqual([true, false]);
    stuck.release();
    await call;
  },
);

describe('a grant whose WAIT is unanswered when the main connection drops', () => {
  const waits = { command: /^WAIT$/ };

  async function interrupt(outageTimeout: number) {
    const { primary } = await start(1);
    const proxy = await startProxy(primary);
    const client = ownClient(proxy.url);
    const locks = open({ redis: client }, { replicas: { count: 1, timeout: 20_000 } });
    await locks.ping();
    const stuck = proxy.holdRequests(waits);
    const call = watched(locks.getLock('job').lock({ waitTime: AGES, outageTimeout }));
    await stuck.reached;
    client.disconnect(true);
    await once(client, 'close');
    stuck.release();
    return { primary, proxy, call };
  }

  it('fails, names the cause, and is undone', async () => {
    const { primary, call } = await interrupt(0);
    const error = await failureOf(call);
    expect(error).toBeInstanceOf(LockUnavailableError);
    expect(error.message).toContain('did not confirm the write: the connection to the primary');
    await eventually(() => leftoversOf([primary]), []);
  });

  it('is asked for and confirmed again with an outageTimeout', async () => {
    const { primary, proxy, call } = await interrupt(AGES);
    const handle = await call;
    expect([handle.isHeld, proxy.count(waits)]).toEqual([true, 2]);
    await handle.unlock();
    expect(await leftoversOf([primary])).toEqual([]);
  });
});
