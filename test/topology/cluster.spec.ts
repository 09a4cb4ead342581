import { Cluster } from 'ioredis';
import { LockUsageError } from 'nestjs-rlock/core';
import { beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { AGES, type Options } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { channelsOf, keysOf, leftoversOf } from '../support/leftovers.js';
import { range } from '../support/promises.js';
import { type RedisCluster, startCluster } from '../support/topologies.js';
import { untilReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';
import { open } from '../support/use-redis.js';
import { CONTESTS, contestEveryKind } from './every-kind.js';
import { expectWaitersToOutlast } from './under-load.js';
import { startProxy } from '../support/proxy.js';

let cluster: RedisCluster;
beforeAll(async () => void (cluster = await startCluster({ replicas: 1, nodeTimeout: 3000 })));

const connect = (options?: Options) =>
  open({ redis: { seeds: cluster.seeds } }, { commandTimeout: 50_000, ...options });
const hasShardedChannels = async () =>
  !(await cluster.nodes[0]!.info('redis_version'))!.startsWith('6');

it.each([
  { prefix: '', name: 'bare:#' },
  { prefix: '', name: '{tag}:#' },
  { prefix: '', name: 'a{tag}{other}}:#' },
  { prefix: 'app:', name: 'user:{7}:#' },
  { prefix: '{app}:', name: 'job:#' },
  { prefix: 'app:{', name: 'job}:#' },
])('keeps all the keys of $prefix $name in one slot', async ({ prefix, name }) => {
  for (const [kind, start] of Object.entries(CONTESTS)) {
    const unique = name.replace('#', `${kind}-${cluster.slotOf(prefix + name)}`);
    const handOver = await start(connect({ prefix }), connect({ prefix }), unique);
    const keys = await keysOf(await cluster.primaries(), `*${unique}*`);
    const namespace = kind === 'job' || kind === 'leader' ? `rlock:${kind}:` : '';
    const slot = cluster.slotOf(prefix + namespace + unique);
    expect(keys.filter((key) => cluster.slotOf(key) !== slot)).toEqual([]);
    await handOver();
  }
});

it.each(['a{}b', 'a{b', 'a}b', '}{', '{}{tag}'])('refuses %s up front', (name) => {
  expect(() => connect().getLock(name)).toThrow(LockUsageError);
});

it('listens on the shard of the lock, where the server has sharded channels', async () => {
  const handOver = await CONTESTS.reentrant!(connect(), connect(), 'sharded');
  const primary = await cluster.primaryOf('sharded');
  const count = (await hasShardedChannels()) ? 'SHARDNUMSUB' : 'NUMSUB';
  const channel = 'redisson_lock__channel:{sharded}';
  await eventually(() => primary.admin.call('PUBSUB', count, channel), [channel, 1]);
  await handOver();
});

it('takes a multi-lock of 1,000 members across all the primaries', async () => {
  const primaries = await cluster.primaries();
  const lock = connect().getMultiLock(...range(1000).map((id) => `member:${id}`));
  const counts = await lock.withLock(() =>
    Promise.all(primaries.map(async (primary) => (await keysOf([primary], 'member:*')).length)),
  );
  expect(counts.reduce((a, b) => a + b)).toBe(1000);
  expect(Math.min(...counts)).toBeGreaterThan(0);
  expect(await leftoversOf(primaries, 'member:*')).toEqual([]);
});

it.each([undefined, { count: 1, timeout: 20_000 }])(
  'keeps holders and waiters of every kind when their slot moves, with replicas: %j',
  async (replicas) => {
    const tag = replicas ? '{confirmed}' : '{moved}';
    const handOver = await contestEveryKind(
      connect({ replicas }),
      connect({ replicas }),
      (kind) => tag + kind,
    );
    const { to } = await cluster.moveSlot(tag);
    await handOver();
    // A job remembers its latest tick.
    await eventually(() => leftoversOf([to], `*${tag}*`), [`rlock:job:${tag}job`]);
  },
);

it('listens on the new shard after a move', async () => {
  const waiter = connect();
  const handOver = await CONTESTS.reentrant!(connect(), waiter, 'follows');
  const hasListener = async (servers: any) => (await channelsOf(servers, '*follows*')).length > 0;
  await until(() => hasListener(cluster.nodes));
  const { to } = await cluster.moveSlot('follows');
  // Classic channels reach every node, so there only a redirected command tells of the move.
  if (!(await hasShardedChannels())) await waiter.getLock('follows').isLocked();
  await until(() => hasListener([to]));
  await handOver();
});

it('wakes a waiter that has sent nothing since its slot moved', async () => {
  const held = await connect().getLock('quiet').lock({ leaseTime: 600_000 });
  const waiter = connect().getLock('quiet');
  const granted = waiter.lock();
  await until(async () => (await channelsOf(cluster.nodes, '*quiet*')).length > 0);
  // Answered after the try that follows the subscription.
  await waiter.isLocked();
  await cluster.moveSlot('quiet');
  await held.unlock();
  await using handle = await granted;
  expect(handle.isHeld).toBe(true);
});

it('excludes while a slot is half moved, and hands over by the time it has', async () => {
  const [holder, waiter] = [connect(), connect()];
  const handOver = await contestEveryKind(holder, waiter, (kind) => `{half}${kind}`);
  const move = await cluster.beginSlotMove('{half}');
  expect(await connect().getLock('{half}reentrant').tryLock()).toBeNull();
  await move.moveKeys(6);
  expect(await connect().getLock('{half}reentrant').tryLock()).toBeNull();
  expect(
    await holder.withLock('{half}new', () => move.to.admin.cluster('COUNTKEYSINSLOT', move.slot)),
  ).toBe(7);

  const handingOver = handOver();
  await until(async () => /TRYAGAIN|ASK/.test(await move.from.admin.info('errorstats')));
  await Promise.all([handingOver, move.finish()]);
});

it('goes on if a connection drops during a redirection, and leaves the client as it was', async () => {
  const move = await cluster.beginSlotMove('{asked}');
  const proxy = await startProxy(move.to);
  const natMap = { [`${move.to.host}:${move.to.port}`]: { host: proxy.host, port: proxy.port } };
  const redis = new Cluster(cluster.seeds, { natMap }).on('error', () => {});
  const locks = open({ redis: redis as any }, { commandTimeout: 50_000 });
  onTestFinished(() => redis.disconnect());
  await locks.ping();

  const asking = proxy.holdRequests({ command: /^ASKING$/ });
  const call = locks.withLock('{asked}new', () => 'done');
  await asking.reached;
  proxy.cut();
  asking.release();
  expect(await call).toBe('done');
  expect(redis.nodes().filter((node) => Object.hasOwn(node, 'asking'))).toEqual([]);
  await move.finish();
});

it('grants, confirms and renews while a slot is on its way', async () => {
  const locks = connect();
  const held = await locks.getLock('{ask}held').lock();
  const move = await cluster.beginSlotMove('{ask}');
  await move.moveKeys();
  await move.to.admin.config('RESETSTAT');
  await held.extend(2 * AGES);
  await locks.withLock('{ask}new', () => {});
  expect(await move.to.admin.info('commandstats')).toMatch(/cmdstat_wait:calls=[2-9]/);
  await held.unlock();
  await move.finish();
});

it('repeats a release on a new primary, however many other shards have had since', async () => {
  const locks = connect();
  const primary = await cluster.primaryOf('{undone}');
  const handle = await locks.getLock('{undone}').lock();
  const held = await primary.admin.dumpBuffer('{undone}');
  await handle.unlock();
  // As on a replica that has not heard of the release.
  await primary.admin.restore('{undone}', AGES, held);
  const primaries = await Promise.all(range(20).map((n) => cluster.primaryOf(`{${n}}`)));
  const elsewhere = `{${primaries.findIndex((it) => it !== primary)}}`;
  await Promise.all(range(1000).map((n) => locks.withLock(elsewhere + n, () => {})));

  await cluster.failover('{undone}');
  expect(await locks.withLock('{undone}', { waitTime: Infinity }, () => 'free')).toBe('free');
});

it('repeats the end of a run on a new primary, however many other shards have had since', async () => {
  const locks = connect();
  const primary = await cluster.primaryOf('{unended}');
  const [key, job] = ['rlock:job:{unended}', locks.getJob('{unended}', { watchdogTimeout: AGES })];
  let running!: Buffer;
  await job.run(1, async () => void (running = await primary.admin.dumpBuffer(key)));
  await primary.admin.restore(key, 0, running, 'REPLACE');
  const primaries = await Promise.all(range(20).map((n) => cluster.primaryOf(`{${n}}`)));
  const elsewhere = `{${primaries.findIndex((it) => it !== primary)}}`;
  await Promise.all(range(600).map((n) => locks.getJob(elsewhere + n).run(1, () => {})));

  await cluster.failover('{unended}');
  const work = vi.fn();
  let tick = 1;
  await until(() => job.run(++tick, work).then(() => work.mock.calls.length));
  expect(work).toHaveBeenCalledOnce();
});

it('fails no waiter that has an outageTimeout, when a primary dies under load', async () => {
  const primary = await cluster.primaryOf('load');
  const failOver = () => cluster.failover('load', 'kill');
  await expectWaitersToOutlast({ primary, replicas: 1, failOver }, connect, '{load}');
  await cluster.revive(primary);
});

it.each(['graceful', 'kill'] as const)(
  'keeps holders and waiters of every kind through a %s failover',
  async (how) => {
    const [holder, waiter] = [connect(), connect()];
    const handOver = await contestEveryKind(holder, waiter, (kind) => `{${how}}${kind}`);
    await untilReplicated(await cluster.primaryOf(how), 1);
    const { to } = await cluster.failover(how, how);
    await handOver();
    expect(await holder.withLock(how, () => to.admin.exists(how))).toBe(1);
  },
);
