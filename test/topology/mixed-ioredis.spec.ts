import { createRequire } from 'node:module';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Channels } from '../../libs/core/src/stores/redis/server/channels.js';
import { SideConnections } from '../../libs/core/src/stores/redis/server/side-connections.js';
import { AGES } from '../support/clients.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';

vi.mock('ioredis', () => import('ioredis5'));

const redis = useRedis();

it("works on ioredis 5 while the user's client is from ioredis 6", async () => {
  const { Redis } = createRequire(import.meta.url)('ioredis');
  const client = new Redis(redis.server.url);
  onTestFinished(() => client.disconnect());
  const handOver = await contestEveryKind(redis.client(), open({ redis: client }));
  await handOver();
});

it('grants on ioredis 5 where a new connection hears WRONGPASS and NOAUTH at once', async () => {
  const server = await startRedis({
    args: ['--user', 'default', 'on', '>old', '~*', '&*', '+@all'],
    admin: { password: 'old' },
  });
  const proxy = await startProxy(server);
  const client = ownClient(proxy.url, { enableReadyCheck: false, password: 'old' });
  await client.ping();
  await server.admin.acl('SETUSER', 'default', 'resetpass', '>new');
  // Each delayed reply to AUTH keeps back the reply to the PING behind it.
  proxy.delay(20, { command: /^AUTH$/ });
  expect(await open({ redis: client }).withLock('job', () => 'done')).toBe('done');
});

it('stays subscribed on ioredis 5 when a waiter leaves and another comes during the handshake', async () => {
  const proxy = await startProxy(redis.server);
  const sides = new SideConnections(() => {});
  const channels = new Channels(ownClient(proxy.url, { lazyConnect: true }), sides, AGES, () => {});
  onTestFinished(() => channels.turnOff());
  const topic = { channels: ['wake-ups'] as const, slot: 0 };
  const handshake = proxy.holdReplies({ command: /^INFO$/ });
  channels.listen(topic, { wake() {}, setSubscribed() {} })();
  await handshake.reached;

  await new Promise((setSubscribed) => {
    channels.listen(topic, { wake() {}, setSubscribed });
    handshake.release();
  });
  // Its answer comes after those to all that ioredis had queued.
  await [...sides.all][0]!.ping();
  expect(await redis.server.admin.pubsub('CHANNELS')).toEqual(['wake-ups']);
});
