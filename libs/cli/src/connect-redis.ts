import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { Cluster } from 'ioredis';
import type { Redis, RedisOptions } from 'ioredis';
import {
  BARE_HANDSHAKE,
  type Client,
  ignore,
  Link,
  prepareConnection,
  primariesOf,
  Probe,
  SideConnections,
} from '../../core/src/internal.js';
import type { Invocation } from './arguments.js';
import type { Backend } from './session.js';

const SCAN_COUNT = 1000;

export async function connectRedis(invocation: Invocation): Promise<Backend> {
  const link = await reach(invocation);
  return {
    source: { redis: link.client },
    scan: (pattern) => scan(link.client, invocation, pattern),
    close: () => link.close(),
  };
}

/** A person is waiting for each answer, so each question has the time limit. */
export function probeOf(like: Redis, timeoutMs: number): Probe {
  const options = { commandTimeout: timeoutMs, readOnly: false };
  return new Probe(new SideConnections(ignore), like, timeoutMs, options);
}

async function reach({ url, sentinel, timeoutMs }: Invocation): Promise<Link> {
  const given = (prepareConnection('--redis', url, timeoutMs).client as Redis).options;
  const { host, port, path, family, keyPrefix, username, password, db } = given;
  const tls = given.tls && trusting(host!);
  const access: RedisOptions = { username, password, tls, family };
  const place: RedisOptions = sentinel
    ? {
        name: sentinel,
        sentinels: [{ host, port }],
        sentinelPassword: process.env.REDIS_SENTINEL_PASSWORD || undefined,
        sentinelTLS: tls,
        enableTLSForSentinelMode: Boolean(tls),
      }
    : { host, port, path };
  const options = { ...BARE_HANDSHAKE, ...access, ...place, db, keyPrefix };
  const link = await open(prepareConnection('--redis', options, timeoutMs).client, timeoutMs);
  using probe = probeOf(link.client as Redis, timeoutMs);
  const { reply } = await probe.ask('info', 'cluster');
  if (!String(reply).includes('cluster_enabled:1')) return link;
  link.close();
  const cluster = new Cluster([{ host, port }], {
    redisOptions: { ...access, connectTimeout: timeoutMs },
    slotsRefreshTimeout: timeoutMs,
    lazyConnect: true,
  });
  return await open(cluster, timeoutMs);
}

/** Once this has resolved, a cluster's primaries are known. */
async function open(client: Client, timeoutMs: number): Promise<Link> {
  const link = new Link({ client, isOurs: true });
  link.connect();
  try {
    await link.call('ping', [], timeoutMs);
    return link;
  } catch (error) {
    link.close();
    throw error;
  }
}

/**
 * Clusters and Sentinels mostly name their nodes by IP address, which a certificate seldom has.
 * So a node may also show a certificate for the host in the URL.
 */
function trusting(host: string): ConnectionOptions {
  return {
    checkServerIdentity: (node, certificate) =>
      checkServerIdentity(node, certificate) && checkServerIdentity(host, certificate),
  };
}

async function* scan(
  client: Client,
  { prefix, timeoutMs }: Invocation,
  pattern: string,
): AsyncIterable<string[]> {
  const match = prefix.replaceAll(/[\\*?[\]]/g, '\\$&') + pattern;
  for (const primary of primariesOf(client)) {
    const link = new Link({ client: primary, isOurs: false });
    let cursor = '0';
    do {
      const args = [cursor, 'MATCH', match, 'COUNT', String(SCAN_COUNT), 'TYPE', 'hash'];
      const [next, keys] = (await link.call('scan', args, timeoutMs)) as [string, string[]];
      yield keys.map((key) => key.slice(prefix.length));
      cursor = next;
    } while (cursor !== '0');
  }
}
