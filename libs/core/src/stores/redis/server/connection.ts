import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { readCount } from '../../../model/numbers.js';
import type { RedisSource } from '../../../model/options.js';
import { type Client, ignoreLaterSocketErrors, isClient, isCluster } from './driver/internals.js';
import { loadIoredis } from './driver/load-ioredis.cjs';
import { dropWhenSilent } from './silence-watch.js';
import { readRedisOptions } from './source.js';

export interface Connection {
  readonly client: Client;
  /** Whether we made it, and so may reconnect and close it. */
  readonly isOurs: boolean;
  /** It ends for good when it drops, and its owner then opens another. */
  readonly isReplaced?: boolean;
}

/** Checks `source` and makes its client, but does not connect. */
export function prepareConnection(
  option: string,
  source: RedisSource,
  commandTimeoutMs: number,
): Connection {
  if (isClient(source)) return { client: source, isOurs: false };
  const given = readRedisOptions(option, source);
  const { Redis } = loadIoredis();
  const client = new Redis({
    retryStrategy: (times) => Math.min(times * 50, 500),
    failoverDetector: true,
    sentinelReconnectStrategy: (times) => Math.min(times * 500, 5000),
    ...timeouts(commandTimeoutMs),
    ...given,
    host: given.host?.trim() || undefined,
    port: readCount(`${option}.port`, given.port, { min: 1, max: 65_535 }),
    db: readCount(`${option}.db`, given.db, { min: 0 }),
    lazyConnect: true,
    enableOfflineQueue: true,
  });
  if (given.socketTimeout === undefined) dropWhenSilent(client, silenceLimitOf(commandTimeoutMs));
  ignoreLaterSocketErrors(client);
  return { client, isOurs: true };
}

/** The connection that ioredis has to the node at `address`, if it knows one. */
export function nodeAt(cluster: Cluster, address: string | undefined): Redis | undefined {
  return cluster.nodes().find((node) => addressOf(node) === address);
}

export function primariesOf(client: Client): Redis[] {
  return isCluster(client) ? client.nodes('master') : [client];
}

/** For messages and comparisons. It has no credentials in it. */
export function addressOf(client: Client): string {
  if (isCluster(client)) return 'the cluster';
  const { sentinels, name, path, host, port } = client.options;
  const first = sentinels?.[0];
  return first ? `${name} (Sentinel ${first.host}:${first.port})` : (path ?? `${host}:${port}`);
}

/** A connection that stays silent this long is replaced. */
export function silenceLimitOf(commandTimeoutMs: number): number {
  return Math.min(Math.max(2 * commandTimeoutMs, 2000), 2 ** 31 - 1);
}

export function timeouts(commandTimeoutMs: number): RedisOptions {
  const silenceMs = silenceLimitOf(commandTimeoutMs);
  return {
    connectTimeout: silenceMs,
    sentinelCommandTimeout: silenceMs,
    disconnectTimeout: 50,
  };
}
