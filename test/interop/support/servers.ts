import type { Cluster, Redis } from 'ioredis';
import { startWorker } from '../../support/processes.js';
import { startRedis } from '../../support/redis-server.js';
import { startCluster } from '../../support/topologies.js';
import type { Job } from './counting-worker.js';

/** The Redis that both languages use. */
export interface Servers {
  /** Of the only server, or of one node of the cluster. */
  readonly url: string;
  readonly cluster: boolean;
  readonly admin: Redis | Cluster;
  /** Two more Node processes. Each runs a job, and says how many increments it made. */
  readonly counters: readonly ((job: Job) => Promise<number>)[];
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
    counters: await startCounters(url, 'single'),
    source: () => url,
    channelsOf: (name) => channelsOn(admin, 'CHANNELS', name),
  };
}

export async function clusterOfThree(): Promise<Servers> {
  const cluster = await startCluster();
  const { url } = cluster.nodes[0]!;
  return {
    url,
    cluster: true,
    admin: cluster.connect(),
    counters: await startCounters(url, 'cluster'),
    source: () => cluster.connect(),
    async channelsOf(name) {
      const lists = cluster.nodes.map(({ admin }) => channelsOn(admin, 'SHARDCHANNELS', name));
      return (await Promise.all(lists)).flat();
    },
  };
}

function startCounters(url: string, topology: 'single' | 'cluster') {
  async function start() {
    const worker = startWorker(new URL('counting-worker.ts', import.meta.url), [url, topology]);
    await worker.next('ready');
    return async (job: Job): Promise<number> => {
      worker.send(job);
      return (await worker.next(job.name)).increments;
    };
  }
  return Promise.all([start(), start()]);
}

function channelsOn(admin: Redis, listing: string, name: string) {
  return admin.call('PUBSUB', listing, `redisson*${name}*`) as Promise<string[]>;
}
