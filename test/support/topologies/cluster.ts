import calculateSlot from 'cluster-key-slot';
import { Cluster, type ClusterOptions } from 'ioredis';
import { stopAtEnd } from '../cleanup.js';
import type { RedisServer } from '../redis-server.js';
import { until } from '../until.js';
import {
  follows,
  startNode,
  stopAll,
  times,
  untilReplicated,
  type Failover,
  type NodeOptions,
} from './replicated.js';

const SLOTS = 16_384;
const PRIMARIES = 3;
const SLOWLY = { timeout: 45_000, interval: 50 };

export interface StartClusterOptions extends NodeOptions {
  /** Replicas for each primary. Default 0; a failover needs 1. */
  readonly replicas?: number;
  /** How long a node may be silent before it counts as failed. Default 1500 with replicas. */
  readonly nodeTimeout?: number;
}

/** A slot on its way. Until `finish`, keys that have left `from` are answered with ASK. */
export interface SlotMove {
  readonly slot: number;
  readonly from: RedisServer;
  readonly to: RedisServer;
  /** Moves up to `count` of the slot's keys (default all), and gives their names. */
  moveKeys(count?: number): Promise<string[]>;
  /** Moves the remaining keys and hands the slot over. */
  finish(): Promise<void>;
}

/** Three primaries and their replicas. A `key` may also be given as its slot number. */
export class RedisCluster {
  private readonly clientStops: (() => Promise<void>)[] = [];

  constructor(readonly nodes: readonly RedisServer[]) {}

  /** For `new Cluster(seeds)`. */
  get seeds(): { host: string; port: number }[] {
    return this.nodes.map(({ host, port }) => ({ host, port }));
  }

  /** A new client, which is closed with the cluster. */
  connect(options: ClusterOptions = {}): Cluster {
    const client = new Cluster(this.seeds, options).on('error', () => {});
    this.clientStops.push(stopAtEnd(async () => client.disconnect()));
    return client;
  }

  slotOf(key: string | number): number {
    return typeof key === 'number' ? key : calculateSlot(key);
  }

  /** The live node that all live nodes name as the key's primary; waits until there is one. */
  primaryOf(key: string | number): Promise<RedisServer> {
    const slot = this.slotOf(key);
    return until(async () => {
      const views = await Promise.all(this.live().map(({ admin }) => admin.cluster('SLOTS')));
      const ports = views.map(
        (view) => view.find(([lo, hi]) => lo <= slot && slot <= hi)?.[2]?.[1],
      );
      return this.live().find(({ port }) => ports.every((named) => named === port));
    }, SLOWLY);
  }

  primaries(): Promise<RedisServer[]> {
    return this.liveWhere(async (node) => (await node.info('role')) === 'master');
  }

  replicasOf(primary: RedisServer): Promise<RedisServer[]> {
    return this.liveWhere((node) => follows(node, primary));
  }

  /** Replaces the key's primary, and gives both nodes once the cluster agrees on the new one. */
  async failover(
    key: string | number,
    how: Failover = 'graceful',
  ): Promise<{ from: RedisServer; to: RedisServer }> {
    const from = await this.primaryOf(key);
    if (how === 'kill') {
      await from.kill();
    } else {
      const [replica] = await this.replicasOf(from);
      if (!replica) throw new Error('A failover needs a replica: startCluster({ replicas: 1 }).');
      // Redis drops a manual failover that has not succeeded in five seconds.
      await until(async () => {
        await replica.admin.cluster('FAILOVER');
        return until(() => follows(from, replica), { timeout: 6000 });
      }, SLOWLY);
    }
    const to = await this.primaryOf(key);
    await this.untilUp();
    // On Redis 6.2 the old primary applies no write for ten seconds, so it confirms none.
    if (how === 'graceful') await untilReplicated(to, 1);
    return { from, to };
  }

  /** Starts a killed node again, empty. It rejoins as a replica if it was replaced. */
  async revive(node: RedisServer): Promise<void> {
    await node.restart();
    await this.settled();
  }

  /** Marks the key's slot as migrating to `to` (default: another primary), and moves nothing. */
  async beginSlotMove(key: string | number, to?: RedisServer): Promise<SlotMove> {
    const slot = this.slotOf(key);
    const from = await this.primaryOf(slot);
    const target = to ?? (await this.primaries()).find((node) => node !== from)!;
    const targetId = await idOf(target);
    await target.admin.cluster('SETSLOT', slot, 'IMPORTING', await idOf(from));
    await from.admin.cluster('SETSLOT', slot, 'MIGRATING', targetId);

    const moveKeys = async (count = 1_000_000) => {
      const keys = await from.admin.cluster('GETKEYSINSLOT', slot, count);
      const { password } = target.admin.options;
      const destination = [target.host, target.port, '', 0, 10_000, 'REPLACE'];
      const auth = password ? ['AUTH', password] : [];
      if (keys.length > 0)
        await from.admin.call('MIGRATE', ...destination, ...auth, 'KEYS', ...keys);
      return keys;
    };
    const finish = async () => {
      await until(async () => (await moveKeys()).length === 0);
      for (const node of new Set([target, from, ...(await this.primaries())])) {
        await node.admin.cluster('SETSLOT', slot, 'NODE', targetId);
      }
      await this.primaryOf(slot);
    };
    return { slot, from, to: target, moveKeys, finish };
  }

  /** Moves the key's slot in one go. */
  async moveSlot(key: string | number, to?: RedisServer): Promise<SlotMove> {
    const move = await this.beginSlotMove(key, to);
    await move.finish();
    return move;
  }

  /** Waits until every live replica is in step, and every live node knows and trusts it. */
  async settled(): Promise<void> {
    await until(async () => {
      const primaries = await this.primaries();
      const replicas = await Promise.all(primaries.map((primary) => this.replicasOf(primary)));
      const expected = this.live().length - PRIMARIES;
      if (primaries.length !== PRIMARIES || replicas.flat().length !== expected) return false;
      for (const { admin } of this.live()) {
        const healthyReplicas = String(await admin.cluster('NODES')).match(/[ ,]slave /g) ?? [];
        if (healthyReplicas.length !== expected) return false;
      }
      return true;
    }, SLOWLY);
    await this.untilUp();
    for (const primary of await this.primaries()) {
      await untilReplicated(primary, (await this.replicasOf(primary)).length);
    }
  }

  async stop(): Promise<void> {
    for (const stop of this.clientStops) await stop();
    await stopAll(this.nodes);
  }

  private async untilUp(): Promise<void> {
    for (const { admin } of this.live()) {
      await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'), SLOWLY);
    }
  }

  private live(): RedisServer[] {
    return this.nodes.filter(({ running }) => running);
  }

  private async liveWhere(test: (node: RedisServer) => Promise<boolean>): Promise<RedisServer[]> {
    const live = this.live();
    const passed = await Promise.all(live.map(test));
    return live.filter((_, index) => passed[index]);
  }
}

export async function startCluster(options: StartClusterOptions = {}): Promise<RedisCluster> {
  const { replicas = 0, nodeTimeout = replicas > 0 ? 1500 : 5000 } = options;
  const settings = [
    ...['--cluster-enabled', 'yes', '--cluster-node-timeout', String(nodeTimeout)],
    ...['--cluster-replica-validity-factor', '0', '--cluster-allow-replica-migration', 'no'],
  ];
  const nodes = await times(PRIMARIES * (1 + replicas), () => startNode(options, settings));

  for (const [index, { admin }] of nodes.entries()) {
    await admin.cluster('SET-CONFIG-EPOCH', index + 1);
    if (index >= PRIMARIES) continue;
    const first = Math.floor((SLOTS * index) / PRIMARIES);
    const length = Math.floor((SLOTS * (index + 1)) / PRIMARIES) - first;
    await admin.cluster('ADDSLOTS', ...Array.from({ length }, (_, offset) => first + offset));
  }
  for (const [index, { admin }] of nodes.entries()) {
    for (const { host, port } of nodes.slice(0, index)) await admin.cluster('MEET', host, port);
  }
  for (const [index, { admin }] of nodes.slice(PRIMARIES).entries()) {
    const primaryId = await idOf(nodes[index % PRIMARIES]!);
    await until(() => admin.cluster('REPLICATE', primaryId));
  }

  const cluster = new RedisCluster(nodes);
  await cluster.settled();
  return cluster;
}

function idOf(node: RedisServer): Promise<string> {
  return node.admin.cluster('MYID');
}
