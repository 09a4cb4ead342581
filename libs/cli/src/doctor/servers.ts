import { randomUUID } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import {
  addressOf,
  addressOfSlot,
  type Client,
  isCluster,
  LockKeys,
  parseInfo,
  type Probe,
  RUN_ID_LUA,
  type ServerInfo,
} from '../../../core/src/internal.js';
import { probeOf } from '../connect-redis.js';

/** Enough names to reach each of 16 equal shards, 999 times in 1,000. */
const NAMES_FOR_SHARDS = 160;
/** Enough names to reach a primary that has only a few slots. */
const NAMES_FOR_SLOTS = 100_000;

/** A lock name that nobody uses. */
export interface Sample {
  readonly name: string;
  readonly keys: LockKeys;
}

/** A server that keeps locks, with a name that leads to it. */
export interface Server extends Sample {
  readonly label: string;
  readonly probe: Probe;
  readonly isClusterNode: boolean;
  /** It has no fields if the server will not say. */
  readonly info: ServerInfo;
  /** Whether the library can read its INFO, as it must to see replicas, evictions and restarts. */
  readonly isVisible: boolean;
}

export function sample(prefix: string, cluster = false): Sample {
  const name = `rlock-doctor:${randomUUID()}`;
  return { name, keys: new LockKeys(prefix, name, cluster) };
}

/** Every primary of a cluster, every shard behind a proxy, or the one server. Close their probes. */
export function findServers(client: Client, prefix: string, timeoutMs: number): Promise<Server[]> {
  return isCluster(client)
    ? findPrimaries(client, prefix, timeoutMs)
    : findShards(client, prefix, timeoutMs);
}

/** Tells apart the servers behind one address: which of them gets a script on `key`? */
export async function serverIdFor(probe: Probe, key: string): Promise<string | undefined> {
  const { reply } = await probe.runScript(RUN_ID_LUA, key);
  return typeof reply === 'string' ? reply : undefined;
}

function findPrimaries(cluster: Cluster, prefix: string, timeoutMs: number): Promise<Server[]> {
  const primaries = new Map(cluster.nodes('master').map((node) => [addressOf(node), node]));
  const servers: Promise<Server>[] = [];
  for (let tries = 0; tries < NAMES_FOR_SLOTS && primaries.size > 0; tries++) {
    const { name, keys } = sample(prefix, true);
    const label = addressOfSlot(cluster, keys.slot) ?? '';
    const node = primaries.get(label);
    if (!node) continue;
    primaries.delete(label);
    const probe = probeOf(node, timeoutMs);
    const server = { name, keys, label, probe, isClusterNode: true };
    servers.push(readInfo(probe, keys.main).then((read) => ({ ...server, ...read })));
  }
  return Promise.all(servers);
}

async function findShards(redis: Redis, prefix: string, timeoutMs: number): Promise<Server[]> {
  using scout = probeOf(redis, timeoutMs);
  const samples = Array.from({ length: NAMES_FOR_SHARDS }, () => sample(prefix));
  const ids = await Promise.all(samples.map(({ keys }) => serverIdFor(scout, keys.main)));
  // Names that get no answer count as one more server, so that a dead shard is not passed over.
  const shards = [...new Map(ids.map((id, index) => [id, samples[index]!]))];
  return await Promise.all(
    shards.map(async ([id, { name, keys }]) => {
      const probe = scout.another();
      const { info, isVisible } = await readInfo(probe, keys.main);
      const shard = id
        ? `shard ${id.slice(0, 8)} on port ${info.fields.tcp_port}`
        : 'a silent shard';
      const label = shards.length > 1 ? shard : addressOf(redis);
      return {
        name,
        keys,
        label,
        probe,
        info,
        isVisible: isVisible && shards.length === 1,
        isClusterNode: false,
      };
    }),
  );
}

async function readInfo(probe: Probe, key: string): Promise<Pick<Server, 'info' | 'isVisible'>> {
  const byScript = await probe.runScript(`return redis.call('INFO')`, key);
  const direct = await probe.ask('info');
  const text = byScript.reply ?? direct.reply;
  const info = parseInfo(typeof text === 'string' ? text : '');
  return { info, isVisible: direct.reply !== undefined };
}
