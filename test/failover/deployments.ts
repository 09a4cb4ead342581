import type { Address } from '../support/clients.js';
import { startProxy } from '../support/proxy.js';
import type { RedisServer } from '../support/redis-server.js';
import { startCluster, startReplicated, startSentinel } from '../support/topologies.js';
import { follows, startNode, stopAll, times } from '../support/topologies/replicated.js';
import { untilReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';

/** Every name has this hash tag, so that on a cluster one primary has them all. */
export const TAG = '{shard}';

/** One primary with its replicas, and what stands in front of them. */
export interface Deployment {
  readonly address: Address;
  readonly primary: RedisServer;
  readonly replicas: readonly RedisServer[];
  /** As an operator would, with no pause of the writes. It resolves when a replica has taken over. */
  readonly failOver: () => Promise<void>;
  readonly replaceKilledPrimary: () => Promise<void>;
  restart(replica: RedisServer): Promise<void>;
  stop(): Promise<void>;
}

function restarting(primary: RedisServer): Deployment['restart'] {
  return (replica) => replica.restart(['--replicaof', primary.host, String(primary.port)]);
}

async function sentinel(count: number): Promise<Deployment> {
  const set = await startSentinel();
  const [primary, ...replicas] = set.nodes as [RedisServer, ...RedisServer[]];
  for (const spare of replicas.splice(count)) await spare.kill();
  await set.settled();
  return {
    address: { redis: set.options },
    primary,
    replicas,
    async failOver() {
      await until(() => set.sentinels[0]!.admin.call('SENTINEL', 'FAILOVER', set.name));
      await until(async () => (await set.primary()) !== primary);
    },
    replaceKilledPrimary: () => set.replaceKilledPrimary().then(() => {}),
    restart: restarting(primary),
    stop: () => set.stop(),
  };
}

async function cluster(count: number): Promise<Deployment> {
  // Long, so that no node is replaced for being slow.
  const nodeTimeout = 60_000;
  const nodes = await startCluster({ nodeTimeout });
  const primary = await nodes.primaryOf(TAG);
  const settings = ['--cluster-enabled', 'yes', '--cluster-node-timeout', String(nodeTimeout)];
  // Otherwise the second replica moves to one of the primaries that have none.
  settings.push('--cluster-migration-barrier', '9');
  const replicas = await times(count, () => startNode({}, settings));
  for (const { admin } of replicas) {
    for (const { host, port } of [...nodes.nodes, ...replicas])
      await admin.cluster('MEET', host, port);
    await until(async () => admin.cluster('REPLICATE', await primary.admin.cluster('MYID')));
  }
  await untilReplicated(primary, count);
  const successor = replicas[0]!;
  // TAKEOVER needs no vote, and does not wait for the old primary or for its last writes.
  const takeOver = async () => {
    await successor.admin.cluster('FAILOVER', 'TAKEOVER');
    for (const { admin } of nodes.nodes.filter(({ running }) => running)) {
      await until(async () =>
        (await admin.cluster('SLOTS')).some((it) => it[2]![1] === successor.port),
      );
    }
  };
  return {
    address: { redis: { seeds: nodes.seeds.filter(({ port }) => port !== primary.port) } },
    primary,
    replicas,
    failOver: takeOver,
    replaceKilledPrimary: takeOver,
    restart: (replica) => replica.restart(),
    stop: () => nodes.stop().then(() => stopAll(replicas)),
  };
}

/** As on a managed service: the address leads to the new primary, and open connections stay. */
async function plainUrl(count: number): Promise<Deployment> {
  const { primary, replicas } = await startReplicated(count);
  const endpoint = await startProxy(primary);
  endpoint.recording = false;
  const successor = replicas[0]!;
  const promote = async () => {
    await successor.admin.replicaof('NO', 'ONE');
    endpoint.target = successor;
  };
  return {
    address: { redis: endpoint.url },
    primary,
    replicas,
    failOver: promote,
    replaceKilledPrimary: promote,
    restart: restarting(primary),
    stop: () => stopAll([...replicas, primary]),
  };
}

export const DEPLOYMENTS = { Sentinel: sentinel, Cluster: cluster, 'a plain URL': plainUrl };

export async function untilInStep({ primary, replicas }: Deployment): Promise<void> {
  for (const replica of replicas) await until(() => follows(replica, primary));
  await untilReplicated(primary, replicas.length);
}
