import { LockLostError, LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { AGES, type Options, STURDY_LEASE } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { keysOf } from '../support/leftovers.js';
import { aborted, failureOf, range, watched } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { open, useRedis } from '../support/use-redis.js';

const main = useRedis();
let nodes: RedisServer[];
beforeEach(async () => {
  nodes = await Promise.all(range(5).map(() => startRedis()));
  // Registered first, so that it runs after the clients have closed.
  onTestFinished(async () => {
    await Promise.all(nodes.map((node) => node.stop()));
  });
});

// With this commandTimeout, a call that waited for a silent node would fail its test.
const connect = (options?: Options, servers: { url: string }[] = nodes) =>
  open(
    { redis: main.server.url, nodes: servers.map(({ url }) => url) },
    { commandTimeout: AGES, ...options },
  );

const occupy = (node: RedisServer, owner: string, ms = AGES) =>
  node.admin.multi().hset('job', owner, 1).pexpire('job', ms).exec();

it('is taken on every node and released on every node, and not on the main server', async () => {
  const handle = await connect().getRedLock('job').lock();
  await eventually(() => keysOf([main.server, ...nodes]), Array(5).fill('job'));
  expect(await main.admin.dbsize()).toBe(0);
  await handle.unlock();
  await eventually(() => keysOf(nodes), []);
});

it.each(['won', 'lost'])(
  'takes back late copies of the votes of a round that it %s',
  async (how) => {
    const proxies = await Promise.all(nodes.map((node) => startProxy(node)));
    const lock = connect({}, proxies).getRedLock('job', { quorum: 'all' });
    const rival = connect().getRedLock('job', { quorum: 'all' });
    await lock.withLock(() => {});
    const blocker = how === 'lost' ? await rival.lock() : undefined;
    const votes = Promise.all(proxies.map((proxy) => proxy.dropNextReply()));
    const handle = await lock.tryLock();
    expect(handle ? 'won' : 'lost').toBe(how);
    await (handle ?? blocker)!.unlock();
    await rival.withLock({ waitTime: Infinity }, () => {});

    // The very commands again, as the connections that were replaced would deliver them.
    const copies = (await votes).map((vote, n) => nodes[n]!.admin.call(vote!.name, ...vote!.args));
    expect(await Promise.all(copies)).toEqual([0, 0, 0, 0, 0]);
    await rival.withLock({ waitTime: Infinity }, () => {});
  },
);

it('is not kept waiting by late copies of its own votes', async () => {
  const proxies = await Promise.all(nodes.map((node) => startProxy(node)));
  const lock = connect({}, proxies).getRedLock('job', { quorum: 'all' });
  await lock.withLock(() => {});
  await Promise.all(nodes.map((node) => occupy(node, 'rival:1')));
  const votes = Promise.all(proxies.map((proxy) => proxy.dropNextReply()));
  const waiter = lock.withLock({ waitTime: Infinity, leaseTime: AGES }, () => 'entered');

  // Once it has lost that round, the rival leaves and the copies arrive in the same instant.
  await until(() => proxies.every((proxy) => proxy.count({ command: /^SUBSCRIBE$/ }) > 0));
  for (const [n, vote] of (await votes).entries()) {
    await nodes[n]!.admin.multi().del('job').call(vote!.name, vote!.args).exec();
  }
  expect(await waiter).toBe('entered');
});

describe.each(['kill', 'freeze'] as const)('after a %s', (fault) => {
  const strike = (count: number) =>
    Promise.all(nodes.slice(0, count).map(async (node) => node[fault]()));

  it('of a minority before start-up, excludes, renews, hands over and closes with no delay', async () => {
    await strike(2);
    const [a, b] = [connect({ watchdogTimeout: STURDY_LEASE }), connect()];
    await a.ping();
    const first = await a.getRedLock('job').lock();
    expect(await b.getRedLock('job').tryLock({ waitTime: 1.1 * STURDY_LEASE })).toBeNull();
    const waiter = b.getRedLock('job').lock();
    await first.unlock();
    await (await waiter).unlock();
    await Promise.all([a.close(), b.close()]);
    expect(await keysOf(nodes.slice(2))).toEqual([]);
  });

  it('of a majority, tells the holder, and is unavailable and not busy', async () => {
    const locks = connect({ watchdogTimeout: 1500, commandTimeout: 1000 });
    const handle = await until(() => locks.getRedLock('job').lock());
    await strike(3);
    expect(await aborted(handle.signal)).toBeInstanceOf(LockLostError);
    await expect(locks.getRedLock('other').tryLock()).rejects.toThrow(
      'Fewer than 3 of the 5 nodes',
    );
    await expect(locks.ping()).rejects.toThrow(LockUnavailableError);
    await eventually(() => keysOf(nodes.slice(3), 'other'), []);
  });

  it("of one node, is unavailable with quorum: 'all'", async () => {
    await strike(1);
    const lock = connect({ commandTimeout: 1000 }).getRedLock('job', { quorum: 'all' });
    await expect(lock.lock()).rejects.toThrow(LockUnavailableError);
    await eventually(() => keysOf(nodes.slice(1)), []);
  });
});

it('survives losing its key on a minority, and not on a majority', async () => {
  const handle = await connect().getRedLock('job').lock();
  await eventually(async () => (await keysOf(nodes)).length, 5);
  for (const node of nodes.slice(0, 2)) await node.admin.del('job');
  await handle.extend(AGES);
  await nodes[2]!.admin.del('job');
  await expect(handle.extend(AGES)).rejects.toThrow(LockLostError);
});

it('waits for a slow node whose answer decides a renewal', async () => {
  const slow = await startProxy(nodes[2]!);
  const handle = await connect({}, [nodes[0]!, nodes[1]!, slow]).getRedLock('job').lock();
  await eventually(async () => (await keysOf(nodes)).length, 3);
  await nodes[0]!.admin.del('job');
  slow.delay(250);
  await handle.extend(AGES);
  expect(handle.isHeld).toBe(true);
});

it('does not let a slow node force open a hold that began after forceUnlock', async () => {
  const slow = await startProxy(nodes[2]!);
  const forcer = connect({}, [nodes[0]!, nodes[1]!, slow]);
  const requests = slow.holdRequests(scripts);
  expect(await forcer.getRedLock('job').forceUnlock()).toBe(false);
  const handle = await connect({}, nodes.slice(0, 3)).getRedLock('job', { quorum: 'all' }).lock();
  requests.release();
  // Two round trips to every node, by which time the slow one has done all that it will.
  await forcer.getRedLock('other', { quorum: 'all' }).withLock(() => {});
  expect(await keysOf([nodes[2]!])).toEqual(['job']);
  await handle.unlock();
});

it("with quorum: 'all', sees and forces open a hold that only the slowest node has", async () => {
  const slow = await startProxy(nodes[2]!);
  slow.delay(100);
  await occupy(nodes[2]!, 'gone/1@host:1');
  const lock = connect({}, [nodes[0]!, nodes[1]!, slow]).getRedLock('job', { quorum: 'all' });
  expect([await lock.isLocked(), await lock.forceUnlock()]).toEqual([true, true]);
  expect(await keysOf(nodes)).toEqual([]);

  await Promise.all([1, 1, 2].map((owner, node) => occupy(nodes[node]!, `gone/1@host:${owner}`)));
  expect(await lock.forceUnlock()).toBe(true);
  expect(await keysOf(nodes)).toEqual([]);
});

it('takes its votes back after a split, and votes again with no message to wake it', async () => {
  await Promise.all([occupy(nodes[0]!, 'x:1'), occupy(nodes[1]!, 'x:1'), occupy(nodes[2]!, 'y:1')]);
  const lock = connect().getRedLock('job');
  expect(await lock.tryLock()).toBeNull();
  await eventually(() => keysOf(nodes.slice(3)), []);

  const waiter = watched(lock.lock());
  expect(await lock.tryLock({ waitTime: 200 })).toBeNull();
  expect(waiter.isSettled).toBe(false);
  await nodes[2]!.admin.del('job');
  expect((await waiter).isHeld).toBe(true);
});

it('looks again after votes that seemed a hold are taken back in silence', async () => {
  await Promise.all(nodes.slice(0, 4).map((node) => occupy(node, 'x:1')));
  const lock = connect().getRedLock('job', { quorum: 'all' });
  const waiter = lock.lock();
  expect(await lock.tryLock({ waitTime: 200 })).toBeNull();
  for (const node of nodes.slice(0, 4)) await node.admin.del('job');
  expect((await waiter).isHeld).toBe(true);
});

it('counts the time that the votes took against its lease', async () => {
  const proxies = await Promise.all(nodes.map(startProxy));
  const held = proxies.map((proxy) => proxy.holdReplies(scripts));
  const slow = connect({}, proxies).getRedLock('job').lock({ leaseTime: 3000 });
  await Promise.all(held.map(({ reached }) => reached));
  await until(async () => (await nodes[0]!.admin.pttl('job')) < 2000);
  for (const replies of held) replies.release();

  const handle = await slow;
  expect(
    await connect()
      .getRedLock('job')
      .withLock({ waitTime: Infinity }, () => handle.isHeld),
  ).toBe(false);
});

it('lets a second holder in if nodes restart empty within the lease: the restart rule', async () => {
  const proxies = await Promise.all(nodes.map((node) => startProxy(node)));
  // On all, so that no vote is still under way, to be sent again after the restart.
  const first = await connect({}, proxies).getRedLock('job', { quorum: 'all' }).lock();
  // A holder that can reach the nodes sees the restart, and gives its lock up.
  for (const proxy of proxies) proxy.refuse();
  await Promise.all(nodes.slice(0, 3).map((node) => node.restart()));
  expect([first.isHeld, (await connect().getRedLock('job').lock()).isHeld]).toEqual([true, true]);
});

it('refuses the same server given twice, however it is spelt', async () => {
  const [a, b] = nodes as [RedisServer, RedisServer];
  for (const url of [a.url, `${a.url}/1`, `localhost:${a.port}`]) {
    expect(() => connect({}, [a, b, { url }])).toThrow('nodes[0] and nodes[2] are the same');
  }
  b.freeze();
  const disguised = connect({}, [a, b, await startProxy(a)]);
  await disguised.ping();
  await expect(disguised.getRedLock('job').lock()).rejects.toThrow('are the same Redis server');
});

it('needs nodes, and a name that no plain lock has on them', async () => {
  expect(() => main.client().getRedLock('job')).toThrow('needs the nodes option');
  await connect().getRedLock('job', { quorum: 'all' }).lock();
  await expect(open({ redis: nodes[0]!.url }).getLock('job').lock()).rejects.toThrow(
    LockUsageError,
  );
});

describe('with both quorums on one name', () => {
  it("does not fail a majority's caller with one that needs every node", async () => {
    const [holder, locks] = [connect(), connect({ commandTimeout: 1000 })];
    const held = await holder.getRedLock('job').lock();
    await nodes[0]!.kill();
    const all = failureOf(locks.getRedLock('job', { quorum: 'all' }).lock());
    const majority = locks.getRedLock('job').lock();
    await held.unlock();
    await (await majority).unlock();
    expect(await all).toBeInstanceOf(LockUnavailableError);
  });

  it("refuses a call that needs every node inside a majority's hold, and keeps that hold", async () => {
    const locks = connect({ commandTimeout: 1000 });
    await nodes[0]!.kill();
    await using handle = await until(() => locks.getRedLock('job').lock());
    const nested = handle.run(() => locks.getRedLock('job', { quorum: 'all' }).tryLock());
    await expect(nested).rejects.toThrow(LockUnavailableError);
    expect(handle.isHeld).toBe(true);
  });

  it('loses only the nested call that needs every node, when one stops', async () => {
    const locks = connect({ watchdogTimeout: STURDY_LEASE, commandTimeout: 1000 });
    await using outer = await until(() => locks.getRedLock('job').lock());
    const inner = await outer.run(() => locks.getRedLock('job', { quorum: 'all' }).lock());
    await nodes[0]!.kill();
    expect(await aborted(inner.signal)).toBeInstanceOf(LockLostError);
    await inner.unlock().catch(() => {});
    await outer.extend(AGES);
    expect(outer.isHeld).toBe(true);
  });

  it('gathers no votes for a nested call once the lock is released', async () => {
    const proxy = await startProxy(nodes[0]!);
    const locks = connect({}, [proxy, ...nodes.slice(1)]);
    await occupy(nodes[0]!, 'other:1');
    const outer = await locks.getRedLock('job').lock();
    await until(() => proxy.count(scripts) > 0);
    const [cancel, replies] = [new AbortController(), proxy.holdReplies(scripts)];
    const all = locks.getRedLock('job', { quorum: 'all' });
    const nested = failureOf(outer.run(() => all.lock({ signal: cancel.signal })));
    // The vote, the re-entry, and the renewal that finds a vote missing. They are counted by their
    // key, because the last two share a script if the other nodes answer within a turn of the loop.
    const operations = () =>
      proxy.commands.flatMap(({ args }) => args).filter((it) => it === 'job');
    await until(() => operations().length === 3);
    cancel.abort();
    await Promise.all([nested, outer.unlock()]);
    replies.release();
    await all.isLocked();
    await locks.close();
    await eventually(() => keysOf(nodes.slice(1)), []);
  });

  it("gathers the votes that a majority's hold lacks, for a nested call that needs them", async () => {
    const locks = connect();
    await occupy(nodes[0]!, 'other:1');
    await using handle = await locks.getRedLock('job').lock();
    const all = locks.getRedLock('job', { quorum: 'all' });
    await expect(handle.run(() => all.tryLock())).rejects.toThrow('Only 4 of the 5');
    await nodes[0]!.admin.del('job');
    expect(await handle.run(() => all.withLock(() => keysOf(nodes)))).toHaveLength(5);
  });
});
