import { beforeAll, beforeEach, describe, expect, it } from 'vitest';
import type { Address, Options } from '../support/clients.js';
import { scripts, startProxy } from '../support/proxy.js';
import { type Endpoint, lacks, startHaproxy, startTwemproxy } from '../support/real-proxies.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { startShardedEndpoint } from '../support/sharded-endpoint.js';
import { startReplicated, times, untilReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';
import { open, ownClient } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';

const NAMES = Array.from({ length: 20 }, (_, n) => `${n * 7919}:job`);
const NO_PUB_SUB = expect.stringMatching(/has no pub\/sub.*waiters poll/);

let shards: RedisServer[];
beforeAll(async () => void (shards = await times(2, () => startRedis())));
beforeEach(async () => {
  for (const { admin } of shards) await admin.flushall();
});

async function pairOn(redis: Address['redis'], options?: Options) {
  const pair = [open({ redis }, options), open({ redis }, options)] as const;
  await Promise.all(pair.map((locks) => locks.ping()));
  return pair;
}

/** Locks that were asked for together are held against a rival that asks for each alone. */
async function expectOneHolder(redis: Address['redis']) {
  const [holder, rival] = await pairOn(redis);
  const members = NAMES.map((name) => `${name}:member`);
  await Promise.all(NAMES.map((name) => holder.getLock(name).lock()));
  await holder.getMultiLock(...members.map((name) => holder.getFencedLock(name))).lock();
  for (const name of [...NAMES, ...members]) {
    expect(await rival.getLock(name).tryLock(), name).toBeNull();
  }
}

async function expectBothShardsInUse() {
  for (const { admin } of shards) expect(await admin.dbsize()).toBeGreaterThan(0);
}

describe.skipIf(lacks('nutcracker'))('behind twemproxy', () => {
  let twemproxy: Endpoint;
  beforeAll(async () => void (twemproxy = await startTwemproxy(shards)));

  it.each([
    { wakeUp: undefined, warnings: [NO_PUB_SUB] },
    { wakeUp: 'poll', warnings: [] },
  ] as const)(
    'every kind works from a plain URL, with wakeUp $wakeUp',
    async ({ wakeUp, warnings }) => {
      const [holder, waiter] = await pairOn(twemproxy.url, { wakeUp });
      const handOver = await contestEveryKind(holder, waiter);
      await handOver();
      expect(waiter.warnings).toEqual(warnings);
    },
  );

  it("never costs the user's own client its connection", async () => {
    const bare = { enableReadyCheck: false, disableClientInfo: true, protocol: 2 } as const;
    const client = ownClient(twemproxy.url, { ...bare, retryStrategy: null });
    const [holder, waiter] = await pairOn(client as any);
    const handOver = await contestEveryKind(holder, waiter);
    await handOver();
    expect(await client.ping()).toBe('PONG');
  });

  it('keeps each lock on its own shard', async () => {
    await expectOneHolder(twemproxy.url);
    await expectBothShardsInUse();
  });

  it("reads a token on its lock's shard, wherever the counter's own name would lead", async () => {
    const [locks] = await pairOn(twemproxy.url);
    for (const name of NAMES) {
      const lock = locks.getFencedLock(`${name}}:${name}`);
      const { fencingToken } = await lock.lock();
      expect(await lock.getToken(), name).toBe(fencingToken);
    }
  });
});

describe.skipIf(lacks('haproxy'))('behind HAProxy', () => {
  it('still sends the locks of one tick as one script', async () => {
    const counter = await startProxy(await startHaproxy([shards[0]!]));
    const [locks] = await pairOn(counter.url);
    await Promise.all(NAMES.map((name) => locks.getLock(name).lock()));
    expect(counter.count(scripts)).toBe(1);
    expect(locks.warnings).toEqual([]);
  });

  it('keeps holders and waiters of every kind through a change of primary', async () => {
    const { primary, replicas } = await startReplicated(1);
    const next = replicas[0]!;
    const [holder, waiter] = await pairOn((await startHaproxy([primary, next])).url);
    const handOver = await contestEveryKind(holder, waiter);
    await untilReplicated(primary, 1);
    // On Redis 6.2, only its uptime tells a promoted replica from a primary that has restarted.
    await until(async () =>
      /total_net_repl_input_bytes|uptime_in_seconds:([5-9]|\d\d)/.test(await next.admin.info()),
    );
    await next.admin.replicaof('NO', 'ONE');
    await primary.admin.replicaof(next.host, next.port);
    await handOver();
    expect(await holder.withLock('after', () => next.admin.exists('after'))).toBe(1);
  });
});

it("does not take a replica's word that a latch is open, and waits for the primary", async () => {
  const { primary, replicas } = await startReplicated(1);
  const replica = replicas[0]!;
  const proxy = await startProxy(replica);
  const opened = open({ redis: proxy.url }).getCountDownLatch('done').await();
  // However many connections lead to the replica, as behind a proxy that is slow to switch.
  for (let connection = 0; connection < 6; connection++) {
    proxy.cut();
    const sent = proxy.count({ command: /^EVALSHA$/ });
    await Promise.race([opened, until(() => proxy.count({ command: /^EVALSHA$/ }) > sent + 3)]);
  }
  proxy.target = primary;
  await opened;
  expect(await primary.admin.info('commandstats')).toMatch(/cmdstat_eval/);
});

describe('behind a mock that routes a script by its first key, and passes INFO on', () => {
  it('keeps each lock on its own shard', async () => {
    await expectOneHolder((await startShardedEndpoint(shards)).url);
    await expectBothShardsInUse();
  });

  it('does so before the endpoint has answered anything', async () => {
    const { url, shardOf } = await startShardedEndpoint(shards);
    const locks = open({ redis: url });
    await Promise.all(NAMES.map((name) => locks.getLock(name).lock()));
    for (const name of NAMES) expect(await shards[shardOf(name)]!.admin.exists(name)).toBe(1);
  });

  it('polls, since a release is published on one shard only', async () => {
    const [holder, waiter] = await pairOn((await startShardedEndpoint(shards)).url);
    const handOver = await contestEveryKind(holder, waiter);
    await handOver();
    expect(waiter.warnings).toEqual([NO_PUB_SUB]);
  });
});

describe('on a mock of one endpoint that answers CROSSSLOT', () => {
  it('takes many locks at once, and every kind works', async () => {
    const { url } = await startShardedEndpoint([shards[0]!], true);
    await expectOneHolder(url);
    const handOver = await contestEveryKind(...(await pairOn(url)));
    await handOver();
  });

  it('fails no call when the endpoint is sharded under it', async () => {
    const endpoint = await startShardedEndpoint([shards[0]!]);
    const [locks] = await pairOn(endpoint.url);
    endpoint.checksSlots = true;
    await Promise.all(NAMES.map((name) => locks.getLock(name).lock()));
    expect(await shards[0]!.admin.exists(NAMES)).toBe(NAMES.length);
  });
});

it.each([['SUBSCRIBE'], ['PUBLISH']])(
  'polls on a server with no %s, and says so once',
  async (name) => {
    const { url } = await startRedis({ args: ['--rename-command', name, ''] });
    const [holder, waiter] = await pairOn(url);
    const handOver = await contestEveryKind(holder, waiter);
    await until(() => waiter.warnings.length > 0);
    await handOver();
    expect(waiter.warnings).toEqual([NO_PUB_SUB]);
  },
);
