import { createClient } from '@redis/client';
import { LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { failureOf } from '../support/promises.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { startCluster } from '../support/topologies.js';
import { startReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';
import { CONTESTS } from './every-kind.js';

const redis = useRedis();

describe('the redis option', () => {
  // Each has the address of this file's server, which is where it would lead if it were taken.
  it.each([
    ['a node-redis client', ({ url }: any) => createClient({ url }), /node-redis.*Pass a URL/],
    [
      'node-redis options',
      ({ host, port }: any) => ({ socket: { host, port }, port }),
      /socket.*host, port/,
    ],
    [
      'a promise',
      ({ url, port }: any) => Object.assign(Promise.resolve(url), { port }),
      /Await it/,
    ],
    [
      'a mock, which has commands and no socket',
      ({ port }: any) => ({ port, get() {} }),
      /testing/,
    ],
  ])('refuses %s, and says what to pass', (_, sourceOf, message) => {
    const start = () => open({ redis: sourceOf(redis.server) as any });
    expect(start).toThrow(LockUsageError);
    expect(start).toThrow(message);
  });

  it("reads the options in a URL's query", async () => {
    const proxy = await startProxy(redis.server);
    const query = 'connectionName=locks&disableClientInfo=false&protocol=2&other=1';
    await open({ redis: `${proxy.url}?${query}` }).ping();
    expect(await redis.admin.client('LIST')).toContain('name=locks');
    expect(proxy.count({ command: /^HELLO$/ })).toBe(0);
    expect(proxy.count({ command: ({ args }) => args[0] === 'SETINFO' })).toBe(2);
    expect(() => open({ redis: `${proxy.url}?connectTimeout=soon` })).toThrow(/connectTimeout/);
    expect(() => open({ redis: `${proxy.url}?noDelay=maybe` })).toThrow(/noDelay.*true or false/);
  });
});

it('says once that a token was rotated with auth() alone, and follows the options', async () => {
  const { url, admin } = await startRedis();
  await admin.acl('SETUSER', 'app', 'on', '>first', '~*', '&*', '+@all');
  const client = ownClient(url, { username: 'app', password: 'first' });
  const locks = open({ redis: client as any });
  await locks.ping();
  await admin.acl('SETUSER', 'app', '<first', '>second');
  await client.auth('app', 'second');

  const handOver = await CONTESTS.reentrant!(open({ redis: url }), locks, 'job');
  await until(() => locks.warnings.length > 0);
  client.options.password = 'second';
  await until(async () => (await admin.pubsub('CHANNELS')).length > 0);
  await handOver();
  expect(locks.warnings).toEqual([expect.stringMatching(/WRONGPASS.*options\.password/)]);
});

describe('ping', () => {
  it('writes nothing', async () => {
    await redis.client().ping();
    expect(await redis.admin.dbsize()).toBe(0);
  });

  it('fails on a replica, and says why', async () => {
    const { replicas } = await startReplicated(1);
    const error = await failureOf(open({ redis: replicas[0]!.url }).ping());
    expect(error).toBeInstanceOf(LockUnavailableError);
    expect(error.message).toMatch(/takes no writes: READONLY/);
  });

  it('fails while memory is full on any primary of a cluster', async () => {
    const cluster = await startCluster();
    const locks = open({ redis: { seeds: cluster.seeds } });
    for (const { admin } of cluster.nodes) {
      await locks.ping();
      await admin.config('SET', 'maxmemory', '1');
      await expect(locks.ping()).rejects.toThrow(/takes no writes: OOM/);
      await admin.config('SET', 'maxmemory', '0');
    }
  });
});
