import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { startRedisServer } from '#scripts/redis-server';
import { median, sum } from '../stats.js';
import { HOST, type Address } from '../worker/client.js';
import { openSlowLink } from './slow-link.js';

export const STORES = ['redis', 'postgres'] as const;

/** What keeps the locks of a row. */
export type Store = (typeof STORES)[number];

export type Topology = 'single' | 'slow-link' | 'replicated' | 'cluster';

/** The servers of one row. They are always started for it, on loopback, and never have data. */
export interface Servers {
  /** Where lock clients connect. */
  readonly address: Address;
  /** The Redis of the guarded work, with no slow link in between. */
  readonly directAddress: Address;
  /** CPU time so far, of all Redis servers together. */
  cpuMicros(): Promise<number>;
  countKeys(): Promise<number>;
  readCounter(key: string): Promise<number>;
  /** The median round trip on the way that the contenders take. */
  pingMs(): Promise<number>;
  stop(): Promise<void>;
}

const SLOTS = 16_384;
const SERVERS: Record<Topology, number> = { single: 1, 'slow-link': 1, replicated: 2, cluster: 3 };
const FORMING_LIMIT_MS = 30_000;

function infoField(info: string, name: string): string | undefined {
  return new RegExp(`^${name}:(.*)`, 'm').exec(info)?.[1];
}

async function cpuMicrosOf(admin: Redis): Promise<number> {
  const info = await admin.info('cpu');
  return 1e6 * (Number(infoField(info, 'used_cpu_user')) + Number(infoField(info, 'used_cpu_sys')));
}

export async function medianMs(roundTrip: () => Promise<unknown>): Promise<number> {
  const took = [];
  for (let n = 0; n < 100; n++) {
    const start = performance.now();
    await roundTrip();
    took.push(performance.now() - start);
  }
  return median(took);
}

function pingMsOf(port: number): Promise<number> {
  const redis = new Redis(port, HOST);
  return medianMs(() => redis.ping()).finally(() => redis.disconnect());
}

async function formCluster(admins: readonly Redis[]): Promise<void> {
  const slots = Array.from({ length: SLOTS }, (_, slot) => slot);
  const share = Math.ceil(SLOTS / admins.length);
  for (const [n, admin] of admins.entries()) {
    await admin.cluster('ADDSLOTS', slots.slice(n * share, (n + 1) * share));
    await admin.cluster('MEET', HOST, admins[0]!.options.port!);
  }
  const giveUpAt = performance.now() + FORMING_LIMIT_MS;
  for (const admin of admins) {
    while (infoField(await admin.cluster('INFO'), 'cluster_state') !== 'ok') {
      if (performance.now() > giveUpAt) throw new Error('The Redis Cluster did not form');
      await sleep(50);
    }
  }
}

async function replicate(primary: Redis, replica: Redis): Promise<void> {
  await primary.config('SET', 'repl-diskless-sync-delay', '0');
  await replica.replicaof(HOST, primary.options.port!);
  // WAIT counts a replica only for a write.
  await primary.set('replicated', '', 'PX', 1);
  if ((await primary.wait(1, FORMING_LIMIT_MS)) < 1)
    throw new Error('The replica did not catch up');
}

export async function startServers(topology: Topology): Promise<Servers> {
  const cluster = topology === 'cluster';
  const args = cluster ? ['--cluster-enabled', 'yes'] : [];
  const servers = await Promise.all(
    Array.from({ length: SERVERS[topology] }, () => startRedisServer({ args })),
  );
  const admins = servers.map(({ port }) => new Redis(port, HOST));
  const link = topology === 'slow-link' ? await openSlowLink(servers[0]!.port, 1) : undefined;
  const { port } = link ?? servers[0]!;
  const stop = async (): Promise<void> => {
    link?.close();
    for (const admin of admins) admin.disconnect();
    await Promise.all(servers.map((server) => server.stop()));
  };
  try {
    if (cluster) await formCluster(admins);
    if (topology === 'replicated') await replicate(admins[0]!, admins[1]!);
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    address: { port, cluster },
    directAddress: { port: servers[0]!.port, cluster },
    cpuMicros: async () => sum(await Promise.all(admins.map(cpuMicrosOf))),
    countKeys: async () => sum(await Promise.all(admins.map((admin) => admin.dbsize()))),
    readCounter: async (key) => Number(await admins[0]!.get(key)),
    pingMs: () => pingMsOf(port),
    stop,
  };
}

export async function redisVersion(): Promise<string> {
  const server = await startRedisServer();
  const admin = new Redis(server.port, HOST);
  const info = await admin.info('server');
  await admin.quit();
  await server.stop();
  const valkey = infoField(info, 'valkey_version');
  return valkey ? `Valkey ${valkey}` : `Redis ${infoField(info, 'redis_version')}`;
}
