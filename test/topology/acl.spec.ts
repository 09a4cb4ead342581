// The rights that docs/deployments.md lists.
import { randomUUID } from 'node:crypto';
import { LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import type { Options } from '../support/clients.js';
import { channelsOf } from '../support/leftovers.js';
import type { RedisServer } from '../support/redis-server.js';
import { startCluster, startSentinel } from '../support/topologies.js';
import { until } from '../support/until.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';
import { documentedRights } from './documented-rights.js';
import { contestEveryKind, CONTESTS } from './every-kind.js';

const redis = useRedis();

const CHANNELS = 'Wake-ups';
/** The rows of the manual's table that each kind needs. */
const USES_BY_KIND: Record<string, string[]> = {
  reentrant: [],
  fenced: ['fenced'],
  fair: ['fair'],
  'read-write': ['read-write'],
  limiter: [],
  ticket: [],
  leader: ['fenced'],
  job: [],
  permits: ['expiring permits'],
  semaphore: [],
  latch: [],
};
const EVERY_KIND = [CHANNELS, ...Object.values(USES_BY_KIND).flat()];

/** What the manual of the first release gave, which deployments still have. */
const FIRST_RULE = '~app:* +@read +@write +@scripting +@connection +info +time';
const FIRST_KEYS_BY_KIND = {
  reentrant: '',
  fenced: '~redisson_lock_token:*',
  fair: '~redisson_lock_queue:* ~redisson_lock_timeout:*',
  'read-write': '~{app:*',
  permits: '~{app:*',
  semaphore: '',
  latch: '',
};

async function addUser(servers: readonly RedisServer[], rights: string[]) {
  const username = randomUUID();
  for (const { admin } of servers) {
    await admin.call('ACL', 'SETUSER', username, 'on', '>secret', 'resetchannels', ...rights);
  }
  return { username, password: 'secret' };
}

function twoClients(address: () => any, options?: Options) {
  const connect = () => open({ redis: address() }, { prefix: 'app:', ...options });
  return [connect(), connect()] as const;
}

async function replicasWith(rights: string[], db = 0) {
  const { host, port } = redis.server;
  const user = await addUser([redis.server], rights);
  return twoClients(() => ({ host, port, db, ...user }));
}

async function expectHandOver(kind: string, rights: string[]) {
  const [holder, waiter] = await replicasWith(rights);
  const handOver = await CONTESTS[kind]!(holder, waiter, 'job');
  await until(async () => (await channelsOf([redis.server])).length > 0);
  await handOver();
  expect([...holder.warnings, ...waiter.warnings]).toEqual([]);
}

async function expectEveryKindToWork([holder, waiter]: ReturnType<typeof twoClients>) {
  await (
    await contestEveryKind(holder, waiter)
  )();
  expect([...holder.warnings, ...waiter.warnings]).toEqual([]);
}

it.each(Object.entries(USES_BY_KIND))('runs %s with its documented rights', (kind, uses) =>
  expectHandOver(kind, documentedRights(CHANNELS, ...uses)),
);

it.each(Object.entries(FIRST_KEYS_BY_KIND))("runs %s with the first release's rule", (kind, keys) =>
  expectHandOver(kind, `${FIRST_RULE} &redisson_* +@pubsub ${keys}`.trim().split(' ')),
);

it.each(Object.entries(USES_BY_KIND))(
  'polls for %s without channel rights, and warns once',
  async (kind, uses) => {
    const [holder, waiter] = await replicasWith(documentedRights(...uses));
    await (
      await CONTESTS[kind]!(holder, waiter, 'job')
    )();
    expect(waiter.warnings).toEqual([
      expect.stringContaining('waiters poll. Grant it &redisson_* and +@pubsub'),
    ]);
  },
);

it('inspects and forces a plain lock with no rights beyond its prefix', async () => {
  const [holder, other] = await replicasWith(documentedRights());
  await holder.getLock('job').lock();
  expect((await other.getLock('job').inspect()).holders).toHaveLength(1);
  expect(await other.getLock('job').forceUnlock()).toBe(true);
});

it('refuses only the call whose keys are closed to the user', async () => {
  const [locks] = await replicasWith(documentedRights(CHANNELS));
  const [plain, fenced] = await Promise.allSettled([
    locks.getLock('a').lock(),
    locks.getFencedLock('b').lock(),
  ]);
  expect(plain).toMatchObject({ value: { isHeld: true } });
  expect(fenced).toMatchObject({ reason: expect.any(LockUsageError) });
});

it("allows nothing that harms the server or others' keys", async () => {
  const user = await addUser([redis.server], documentedRights('everything'));
  const client = ownClient(redis.server.url, user);
  const lines = [
    'FLUSHALL',
    'FLUSHDB',
    'SWAPDB 0 1',
    'KEYS *',
    'SCRIPT FLUSH',
    'CLIENT PAUSE 1',
    'CONFIG GET save',
    'DEL other',
  ];
  for (const [command, ...args] of lines.map((line) => line.split(' '))) {
    await expect(client.call(command!, args), command).rejects.toThrow('NOPERM');
  }
});

describe('every kind works with the documented rights', () => {
  it('in another database', async () => {
    await expectEveryKindToWork(await replicasWith(documentedRights(...EVERY_KIND, 'database'), 3));
  });

  it('behind Sentinel, with confirmed replicas', async () => {
    const set = await startSentinel();
    const user = await addUser(set.nodes, documentedRights(...EVERY_KIND));
    const replicas = { count: 2, timeout: 20_000 };
    await expectEveryKindToWork(twoClients(() => ({ ...set.options, ...user }), { replicas }));
  });

  it('on a cluster, and while a slot moves', async () => {
    const cluster = await startCluster();
    const redisOptions = await addUser(cluster.nodes, documentedRights(...EVERY_KIND, 'Cluster'));
    const connect = () => cluster.connect({ redisOptions });
    const clients = twoClients(connect);
    await expectEveryKindToWork(clients);
    await cluster.beginSlotMove('app:moving');
    expect(await clients[0].withLock('moving', () => 'ran')).toBe('ran');
  });
});
