import { Redis } from 'ioredis';
import { LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { eventually } from '../support/eventually.js';
import { failureOf } from '../support/promises.js';
import { type RedisProxy, startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { startSentinel } from '../support/topologies.js';
import { startReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';

const redis = useRedis();

/** Without a listener, ioredis prints each connection error. */
const quietClient = (url: string, options?: object) =>
  ownClient(url, options).on('error', () => {});

const SUBSCRIBE = { command: /^SUBSCRIBE$/ };

/** The first connection to a Sentinel looks up the primary, and the second subscribes. */
async function holdSecondHandshake(proxy: RedisProxy): Promise<void> {
  const lookUp = proxy.holdReplies({ command: /^SENTINEL$/ });
  await lookUp.reached;
  const handshake = proxy.holdRequests({ command: /^(HELLO|CLIENT|INFO)$/ });
  lookUp.release();
  await handshake.reached;
}

describe('with Sentinel', () => {
  it('comes back when the failover is announced while it looks up the primary', async () => {
    const set = await startSentinel();
    onTestFinished(() => set.stop());
    const proxy = await startProxy(set.sentinels[0]!);
    const sentinels = [{ host: proxy.host, port: proxy.port }];
    const locks = open({ redis: { name: set.name, sentinels, updateSentinels: false } });
    await until(() => proxy.count(SUBSCRIBE) === 1);

    const lookUp = proxy.holdReplies({ command: /^SENTINEL$/ });
    const { to } = await set.failover('kill');
    await lookUp.reached;
    const asked = locks.withLock('job', () => to.admin.exists('job'));
    lookUp.release();
    expect(await asked).toBe(1);
  });

  it.each<[string, (proxy: RedisProxy) => Promise<unknown>]>([
    ['while it is idle', (proxy) => until(() => proxy.count(SUBSCRIBE) > 1)],
    ['before SUBSCRIBE is answered', (proxy) => proxy.holdReplies(SUBSCRIBE).reached],
    ['in its handshake', holdSecondHandshake],
  ])('subscribes to a Sentinel again when that connection goes silent %s', async (_, moment) => {
    const set = await startSentinel();
    onTestFinished(() => set.stop());
    const proxy = await startProxy(set.sentinels[0]!);
    const sentinels = [{ host: proxy.host, port: proxy.port }];
    const reached = moment(proxy);
    open(
      { redis: { name: set.name, sentinels, updateSentinels: false } },
      { commandTimeout: 1000 },
    );
    await reached;

    const { admin } = set.sentinels[0]!;
    const subscribers = async () =>
      String(await admin.client('LIST', 'TYPE', 'PUBSUB')).match(/^id=\d+/gm) ?? ([] as string[]);
    const silent = await subscribers();
    proxy.dropSilently();
    proxy.resume();
    await until(async () => (await subscribers()).some((it) => !silent.includes(it)));
  });

  it('passes over a frozen Sentinel, and subscribes once to each of the others', async () => {
    const set = await startSentinel();
    onTestFinished(() => set.stop());
    const options = { commandTimeout: 1000, replicas: { count: 1 } };
    set.sentinels[0]!.freeze();
    const locks = open({ redis: set.options }, options);
    await until(() => locks.ping().then(() => true));
    set.sentinels[0]!.thaw();

    await until(() => locks.getLock('job').tryLock());
    void locks.getFairLock('job').lock().catch(String);
    const primary = await set.primary();
    await until(async () => (await primary.admin.pubsub('CHANNELS', 'redisson*')).length > 0);
    const listeners = () => set.sentinels[1]!.admin.client('LIST', 'TYPE', 'PUBSUB');
    await until(listeners);
    expect(String(await listeners()).match(/^id=/gm)).toHaveLength(1);
  });
});

it('connects again after ioredis has given up, and keeps the call that was under way', async () => {
  const proxy = await startProxy(redis.server);
  const locks = open({ redis: { host: proxy.host, port: proxy.port, retryStrategy: () => null } });
  await locks.ping();
  const dropped = proxy.dropNextReply();
  expect(await locks.withLock('job', () => redis.admin.exists('job'))).toBe(1);
  await dropped;

  await locks.close();
  await eventually(() => proxy.connections(), 0);
});

describe('when SELECT fails', () => {
  const quick = { enableReadyCheck: false, disableClientInfo: true, protocol: 2 } as const;

  it.each([
    { whose: 'our', options: {} },
    { whose: 'our', options: quick },
    { whose: "the user's", options: {} },
    { whose: "the user's", options: quick },
  ])('takes no lock on $whose client with $options, until it works', async ({ whose, options }) => {
    const { host, port, url, admin } = await startRedis();
    await admin.acl('SETUSER', 'default', '-select');
    const given = { ...options, db: 3 };
    const locks = open({
      redis: whose === 'our' ? { host, port, ...given } : (quietClient(url, given) as any),
    });

    const error = await failureOf(locks.getLock('job').lock());
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toMatch(/database number 3: NOPERM/);
    expect(await admin.info('keyspace')).not.toContain('keys=');

    await admin.acl('SETUSER', 'default', '+select');
    await locks.getLock('job').lock();
    expect((await admin.info('keyspace')).match(/^db\d+/gm)).toEqual(['db3']);
  });

  describe('and a call begins while the refusal is on its way', () => {
    async function lockBeforeRefusalArrives(aclRule: '+select' | '-select') {
      const server = await startRedis();
      const proxy = await startProxy(server);
      await server.admin.acl('SETUSER', 'default', '-select');
      const client = quietClient(proxy.url, { db: 3 });
      await client.ping();

      const refusal = proxy.holdReplies({ command: /^SELECT$/ });
      const locks = open({ redis: client as any });
      await refusal.reached;
      await server.admin.acl('SETUSER', 'default', aclRule);
      const sent = vi.spyOn(client, 'sendCommand');
      const locking = locks.getLock('job').lock();
      await until(() => sent.mock.calls.some(([{ name }]) => name.startsWith('eval')));
      refusal.release();
      return { admin: server.admin, locking };
    }

    it('takes the lock if SELECT has been allowed since', async () => {
      const { admin, locking } = await lockBeforeRefusalArrives('+select');
      await locking;
      expect((await admin.info('keyspace')).match(/^db\d+/gm)).toEqual(['db3']);
    });

    it('fails if SELECT is still denied', async () => {
      const { admin, locking } = await lockBeforeRefusalArrives('-select');
      await expect(locking).rejects.toThrow(/database number 3: NOPERM/);
      expect(await admin.info('keyspace')).not.toContain('keys=');
    });
  });

  it('does not repeat a command in database 0 after a reconnect', async () => {
    const server = await startRedis();
    const proxy = await startProxy(server);
    const locks = open({ redis: `${proxy.url}/3` });
    await locks.ping();
    await server.admin.acl('SETUSER', 'default', '-select');
    void proxy.dropNextReply();
    await expect(locks.getLock('job').lock()).rejects.toThrow(LockUsageError);
    expect(await server.admin.dbsize()).toBe(0);
  });
});

describe('on a primary that has become a replica', () => {
  async function demoted() {
    const { primary, replicas } = await startReplicated(1);
    return { primary, proxy: await startProxy(replicas[0]!) };
  }

  it("lets the user's reconnectOnError move their client", async () => {
    const { primary, proxy } = await demoted();
    const reconnectOnError = vi.fn(({ message }: Error) => message.startsWith('READONLY'));
    const client = quietClient(proxy.url, { reconnectOnError });
    await client.ping();
    proxy.target = primary;
    const locks = open({ redis: client as any }, { commandTimeout: 5000 });
    expect(await locks.withLock('job', () => primary.admin.exists('job'))).toBe(1);
    expect(reconnectOnError.mock.results.filter(({ value }) => value)).toHaveLength(1);
  });

  it('reconnects once for many refused operations', async () => {
    const { primary, proxy } = await demoted();
    const locks = open({ redis: proxy.url });
    await locks.getLock('job').isLocked();
    proxy.target = primary;
    const disconnect = vi.spyOn(Redis.prototype, 'disconnect');
    onTestFinished(() => disconnect.mockRestore());
    await Promise.all(Array.from({ length: 20 }, (_, n) => locks.getLock(`job:${n}`).lock()));
    expect(disconnect).toHaveBeenCalledTimes(1);
  });
});
