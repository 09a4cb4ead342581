// What we use of an ioredis client beyond its documentation. No code outside this folder touches
// such parts, so this is all there is to check against a new release of ioredis or iovalkey.
import type { Socket } from 'node:net';
import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { ignore } from '../../../../model/support.js';
import { loadIoredis } from './load-ioredis.cjs';
import { isWatched } from './watched-command.js';

export type Client = Redis | Cluster;

/** A cluster emits this when it has read which primary has each slot. */
export const SLOTS_EVENT = 'refresh';
/** A subscriber emits this, or an error, when the slot of one of its channels has moved. */
export const MOVED_EVENT = 'moved';

/** Makes ioredis connect without HELLO, CLIENT and INFO, on any of which twemproxy disconnects. */
export const BARE_HANDSHAKE: RedisOptions = {
  protocol: 2,
  disableClientInfo: true,
  connectionName: undefined,
  enableReadyCheck: false,
};

/** Not `instanceof`: the user's client may come from another copy of ioredis, or from iovalkey. */
export function isClient(source: unknown): source is Client {
  const { sendCommand, status } = (source ?? {}) as Partial<Client>;
  return typeof sendCommand === 'function' && typeof status === 'string';
}

export function isCluster(client: Client): client is Cluster {
  return client.isCluster;
}

/** Throws if ioredis cannot read `url`. It does not export its parser. */
export function optionsInUrl(url: string): RedisOptions {
  const { Redis } = loadIoredis();
  return new Redis(url, { lazyConnect: true }).options;
}

/** From its next connection on, since ioredis reads its options each time. */
export function useBareHandshake(redis: Redis): void {
  Object.assign(redis.options, BARE_HANDSHAKE);
}

/**
 * Only for a client that has connected. Ask each time: after a MOVING notice, ioredis 6 changes its
 * socket with no event.
 */
export function socketOf(redis: Redis): Socket {
  return redis.stream;
}

/** How many commands have been written and await their replies, whoever sent them. */
export function countUnanswered(redis: Redis): number {
  return redis.commandQueue.length;
}

/** The database that the client means to be in, which follows the user's own `select()`. */
export function databaseOf(client: Client): number {
  return isCluster(client) ? 0 : Number(client.condition?.select ?? client.options.db ?? 0);
}

/** `host:port` of the primary that has `slot`, if the cluster knows it. */
export function addressOfSlot(cluster: Cluster, slot: number): string | undefined {
  return cluster.slots[slot]?.[0];
}

/** No slot from this number on has a known primary. */
export function countSlots(cluster: Cluster): number {
  return cluster.slots.length;
}

/** A cluster that is not ready reads its slots anyway when it connects. */
export function refreshSlots(cluster: Cluster): void {
  if (cluster.status === 'ready') cluster.refreshSlotsCache();
}

/** The connections on which a client hears of failovers. */
export function sentinelSubscribersOf(client: Client): Redis[] {
  const { connector } = client as unknown as {
    connector?: { failoverDetector?: { sentinels: readonly { client: Redis }[] } | null };
  };
  return connector?.failoverDetector?.sentinels.map((it) => it.client) ?? [];
}

/** ioredis listens for one error of each socket. A TLS socket can emit a second, ending the process. */
export function ignoreLaterSocketErrors(redis: Redis): void {
  redis.on('error', () => redis.stream?.off('error', ignore).on('error', ignore));
}

interface OfflineQueue {
  readonly length: number;
  peekAt(index: number): { readonly command: { readonly name: string } };
  remove(index: number, count: number): unknown;
}

/**
 * When a socket closes in mid-handshake, ioredis queues the remaining CLIENT commands for the next
 * one. twemproxy closes that too, and so on for ever.
 */
export function dropHandshakeLeftovers(client: Client): void {
  const { offlineQueue: queue } = client as unknown as { offlineQueue?: OfflineQueue };
  for (let index = (queue?.length ?? 0) - 1; queue && index >= 0; index--) {
    const { command } = queue.peekAt(index);
    const isLeftover = !isWatched(command) && /^(client|info)$/.test(command.name);
    if (isLeftover) queue.remove(index, 1);
  }
}
