// The `replicas` option with a number. test/failover has what happens without it.
import { LockLostError, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Link } from '../../libs/core/src/stores/redis/server/link.js';
import { AGES } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { leftoversOf } from '../support/leftovers.js';
import { aborted, failureOf, watched } from '../support/promises.js';
import { type Filter, startProxy } from '../support/proxy.js';
import type { RedisServer } from '../support/redis-server.js';
import { startReplicated } from '../support/topologies.js';
import { until } from '../support/until.js';
import { open, ownClient } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';
import { WRITES } from '../support/writes.js';

async function start(count: number) {
  const set = await startReplicated(count);
  onTestFinished(() => set.stop());
  return { primary: set.primary, replica: set.replicas[0]! };
}

const promote = (replica: RedisServer) => replica.admin.replicaof('NO', 'ONE');

describe('a primary that dies before it has replicated', () => {
  it('lets a second holder in, with a count of 0', async () => {
    const { primary, replica } = await start(1);
    const options = { replicas: { count: 0 } };
    const locks = open({ redis: primary.url }, options);
    await locks.ping();
    await promote(replica);
    const first = await locks.getLock('job').lock();
    await primary.kill();
    const second = await open({ redis: replica.url }, options).getLock('job').lock();
    expect([first.isHeld, second.isHeld]).toEqual([true, true]);
  });

  it('has granted nothing with a count of 1', async () => {
    const { primary, replica } = await start(1);
    await promote(replica);
    const locks = open({ redis: primary.url }, { replicas: { count: 1, timeout: 100 } });
    await expect(locks.getFencedLock('job').lock()).rejects.toThrow('0 of 1 did within 100 ms');
  });
});

it('keeps a confirmed grant and its token through a failover', async () => {
  const { primary, replica } = await start(1);
  const options = { replicas: { count: 1, timeout: 20_000 }, fencing: 'counter' } as const;
  const locks = open({ redis: primary.url }, options);
  const first = await locks.getFencedLock('job').lock();
  await primary.kill();
  await promote(replica);

  const lock = open({ redis: replica.url }, { fencing: 'counter' }).getFencedLock('job');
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
  await eventually(() => leftoversOf([primary]), []);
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

it('releases other locks while a grant waits for a replica', async () => {
  const { primary, replica } = await start(1);
  const locks = open({ redis: primary.url }, { replicas: { count: 1, timeout: 50_000 } });
  const held = await locks.getLock('held').lock();
  replica.freeze();
  const call = watched(locks.getLock('new').lock());
  await until(() => primary.admin.exists('new'));

  await held.unlock();
  expect([await primary.admin.exists('held'), call.isSettled]).toEqual([0, false]);
  replica.thaw();
  await call;
});

it("never blocks the user's own connection", async () => {
  const { primary } = await start(1);
  const proxy = await startProxy(primary);
  const client = ownClient(proxy.url);
  await client.echo('the app');
  await open({ redis: client as any }, { replicas: { count: 1 } }).withLock('job', () => {});
  const connectionsOf = (name: string) =>
    proxy.commands.filter((it) => it.name === name).map(({ connection }) => connection);
  expect([connectionsOf('ECHO'), new Set(connectionsOf('WAIT'))]).toEqual([[1], new Set([2])]);
});

it('does not count the time behind a WAIT against the time limit of a command', async () => {
  const { primary } = await start(1);
  const link = new Link({ client: ownClient(primary.url), isOurs: false });
  onTestFinished(() => link.close());
  const unheard = { onReply() {}, onErrorReply() {}, onFailure() {} };
  link.sendBlocking('wait', ['2', '100'], AGES, 1, unheard);
  expect(await link.call('ping', [], 1)).toBe('PONG');
});

// WAIT on a new connection counts nothing from the old one, so the repeat itself has to write.
describe('a write whose WAIT is lost with its connection is sent again, and still needs the replica', () => {
  it.each(Object.entries(WRITES))('%s', async (_kind, prepare) => {
    const { primary, replica } = await start(1);
    const proxy = await startProxy(primary);
    const locks = open({ redis: proxy.url }, { replicas: { count: 1, timeout: 50_000 } });
    const write = await prepare(locks, 'job');
    replica.freeze();

    const lost = proxy.dropNextReply({ command: /^WAIT$/ });
    const call = watched(write());
    const { connection } = (await lost)!;
    const waits: Filter = { command: (it) => it.name === 'WAIT' && it.connection !== connection };
    await until(() => proxy.count(waits) >= 4 || call.isSettled);
    expect(call.isSettled).toBe(false);
    replica.thaw();
    await call;
  });
});
