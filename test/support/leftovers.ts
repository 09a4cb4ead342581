import type { RedisServer } from './redis-server.js';

export async function keysOf(servers: readonly RedisServer[], pattern = '*'): Promise<string[]> {
  return (await Promise.all(servers.map(({ admin }) => admin.keys(pattern)))).flat().sort();
}

/** The channels that someone listens to, classic and sharded, but for Sentinel's own. */
export async function channelsOf(servers: readonly RedisServer[], pattern = '*') {
  const lists = servers.flatMap(({ admin }) => [
    admin.call('PUBSUB', 'CHANNELS', pattern),
    admin.call('PUBSUB', 'SHARDCHANNELS', pattern).catch(() => []),
  ]);
  const channels = (await Promise.all(lists)).flat() as string[];
  return channels.filter((channel) => !channel.startsWith('__sentinel__'));
}

/** Subscriptions, and keys other than those that are meant to outlast a release. */
export async function leftoversOf(servers: readonly RedisServer[], pattern = '*') {
  const left = await channelsOf(servers, pattern);
  for (const server of servers) {
    const { admin } = server;
    for (const key of await keysOf([server], pattern)) {
      const isCounter = (await admin.type(key)) === 'string' && !key.includes('rwlock_timeout');
      const isExpiring = (await admin.pttl(key)) !== -1;
      const mustExpire = /rlock:(receipt:|replicas)/.test(key);
      const mayExpire = mustExpire || key.startsWith('redisson_lock_token:');
      if (!isCounter || (isExpiring ? !mayExpire : mustExpire)) left.push(key);
    }
  }
  return left;
}
