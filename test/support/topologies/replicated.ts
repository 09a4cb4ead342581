import { startRedis, type RedisServer, type StartRedisOptions } from '../redis-server.js';
import { until } from '../until.js';

const WRITE_AND_DELETE = `redis.call('SET', KEYS[1], 1) redis.call('DEL', KEYS[1])`;

export interface NodeOptions extends Pick<StartRedisOptions, 'bin' | 'admin'> {
  /** Settings for every data node. */
  readonly args?: readonly string[];
}

/** `graceful` loses no write; `kill` sends the primary SIGKILL and leaves it down until revived. */
export type Failover = 'graceful' | 'kill';

export interface Replicated {
  readonly primary: RedisServer;
  readonly replicas: readonly RedisServer[];
  stop(): Promise<void>;
}

/** Starts a primary and `count` replicas, and waits until WAIT counts them all. */
export async function startReplicated(count = 1, options: NodeOptions = {}): Promise<Replicated> {
  const primary = await startNode(options);
  const replicas = await times(count, () => startNode(options));
  for (const replica of replicas) await replica.admin.replicaof(primary.host, primary.port);
  await untilReplicated(primary, count);
  return { primary, replicas, stop: () => stopAll([...replicas, primary]) };
}

export function startNode(options: NodeOptions, settings: string[] = []): Promise<RedisServer> {
  const args = ['--repl-diskless-sync-delay', '0', ...settings, ...(options.args ?? [])];
  return startRedis({ ...options, args });
}

/** Waits until `count` replicas have all that `primary` has been told so far. */
export async function untilReplicated(primary: RedisServer, count: number): Promise<void> {
  if (count === 0) return;
  // A Cluster primary accepts the probe only in a slot of its own, so each attempt has another key.
  let attempt = 0;
  await until(() => isReplicated(primary, count, `replication-probe:${attempt++}`), {
    what: `${count} replicas of port ${primary.port}`,
  });
}

/** Whether `count` replicas catch up with `primary` within 100 ms. */
export async function isReplicated(
  primary: RedisServer,
  count: number,
  key = 'replication-probe',
): Promise<boolean> {
  // WAIT proves nothing without a write before it. This one leaves no key.
  await primary.admin.eval(WRITE_AND_DELETE, 1, key);
  return (await primary.admin.wait(count, 100)) >= count;
}

export function times<T>(count: number, start: () => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, start));
}

export async function stopAll(servers: readonly RedisServer[]): Promise<void> {
  await Promise.all(servers.map((server) => server.stop()));
}

/** Whether `node` is a replica of `primary`, with its link up. */
export async function follows(node: RedisServer, primary: RedisServer): Promise<boolean> {
  if (!node.running) return false;
  const [role, , port, state] = await node.admin.role();
  return role === 'slave' && Number(port) === primary.port && state === 'connected';
}
