import type { Cluster, Redis } from 'ioredis';
import { startRedis } from '../../support/redis-server.js';
import { startCluster } from '../../support/topologies.js';

/** The Redis that both languages use. */
export interface Servers {
  /** Of the only server, or of one node of the cluster. */
  readonly url: string;
  readonly cluster: boolean;
  readonly admin: Redis | Cluster;
  /** What `createLockClient` takes as `redis`. */
  source(): string | Cluster;
  /** Redisson's channels for a name that have a listener. On Cluster, only sharded ones count. */
  channelsOf(name: string): Promise<string[]>;
}

export async function singleServer(): Promise<Servers> {
  const { url, admin } = await startRedis();
  return {
    url,
    cluster: false,
    admin,
    source: () => url,
    channelsOf: (name) => channelsOn(admin, 'CHANNELS', name),
  };
}

export async function clusterOfThree(): Promise<Servers> {
  const cluster = await startCluster();
  return {
    url: cluster.nodes[0]!.url,
    cluster: true,
    admin: cluster.connect(),
    source: () => cluster.connect(),
    async channelsOf(name) {
      const lists = cluster.nodes.map(({ admin }) => channelsOn(admin, 'SHARDCHANNELS', name));
      return (await Promise.all(lists)).flat();
    },
  };
}

function channelsOn(admin: Redis, listing: string, name: string) {
  return admin.call('PUBSUB', listing, `redisson*${name}*`) as Promise<string[]>;
}
