import type { RedisServer } from '../../../../test/support/redis-server.js';
import type { Leftover } from '../history/entries.js';

/** Every key and subscription on these servers. A replica's keys are its primary's. */
export async function leftoversOn(servers: readonly RedisServer[]): Promise<Leftover[]> {
  const found = await Promise.all(
    servers.flatMap((server) => [keysOn(server), channelsOn(server)]),
  );
  return found.flat();
}

async function keysOn(server: RedisServer): Promise<Leftover[]> {
  if ((await server.info('role')) !== 'master') return [];
  const hasReplicas = Number(await server.info('connected_slaves')) > 0;
  const names = await server.admin.keys('*');
  const ttls = await Promise.all(names.map((name) => server.admin.pttl(name)));
  return names
    .map((name, index) => ({ type: 'key' as const, name, ttlMs: ttls[index], hasReplicas }))
    .filter(({ ttlMs }) => ttlMs !== -2);
}

async function channelsOn(server: RedisServer): Promise<Leftover[]> {
  const hasShardChannels = Number.parseInt((await server.info('redis_version'))!) >= 7;
  const lists = hasShardChannels ? ['CHANNELS', 'SHARDCHANNELS'] : ['CHANNELS'];
  const names = await Promise.all(lists.map((list) => server.admin.call('PUBSUB', list)));
  return (names.flat() as string[])
    .filter((name) => name !== '__sentinel__:hello')
    .map((name) => ({ type: 'channel', name }));
}
