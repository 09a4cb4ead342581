import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient } from 'nestjs-rlock/core';
import { startTwemproxy } from '../../../../test/support/real-proxies.js';
import { startRedis, type RedisServer } from '../../../../test/support/redis-server.js';
import {
  startCluster,
  startSentinel,
  type SentinelSet,
} from '../../../../test/support/topologies.js';
import { stopAll } from '../../../../test/support/topologies/replicated.js';
import { until } from '../../../../test/support/until.js';
import { LEASE_MS, type Address, type Endpoint } from '../connect.js';
import type { Journal } from '../history/journal.js';
import type { Random } from '../random.js';
import { forcedUnlock, forcingOpen } from './forced-openings.js';
import type { Seat } from './seat.js';
import { outage } from './worker-faults.js';

export interface Scene {
  readonly random: Random;
  readonly seats: readonly Seat[];
  /** Names that the workers are contending for. */
  readonly names: readonly string[];
  readonly journal: Journal;
  /** The conductor's own client. */
  readonly locks: LockClient;
}

/** Strikes the servers, and resolves when all of them are up and in step again. */
export type ServerFault = (scene: Scene) => Promise<void>;

export interface Deployment {
  readonly endpoint: Endpoint;
  /** Those that hold data. */
  readonly servers: readonly RedisServer[];
  /** The proxy through which clients reach them, if they do not connect directly. */
  readonly gateway?: Address;
  /** Those that each worker reaches over a slow link. */
  readonly distant?: readonly Address[];
  readonly faults: Readonly<Record<string, ServerFault>>;
  stop(): Promise<void>;
}

const SLOWLY = { timeout: 45_000, interval: 50 };

/** It is never restarted: a lone server that comes back empty has forgotten who holds what. */
export async function single(): Promise<Deployment> {
  const server = await startRedis();
  return {
    endpoint: { type: 'single', server: addressOf(server) },
    servers: [server],
    faults: { 'frozen server': ({ random }) => freeze([server], random) },
    stop: () => server.stop(),
  };
}

/** One server, whose hot lock is taken from its holders. */
export async function forcedOpen({ flushes }: { flushes: boolean }): Promise<Deployment> {
  const deployment = await single();
  const { admin } = deployment.servers[0]!;
  const FLUSHALL = forcingOpen(() => admin.flushall());
  return { ...deployment, faults: { 'forced unlock': forcedUnlock, ...(flushes && { FLUSHALL }) } };
}

/** Two shards behind one address, which has no pub/sub. */
export async function twemproxy(): Promise<Deployment> {
  const servers = await Promise.all([startRedis(), startRedis()]);
  const gateway = addressOf(await startTwemproxy(servers));
  return {
    endpoint: { type: 'single', server: gateway },
    servers,
    gateway,
    faults: { 'frozen server': ({ random }) => freeze([random.pick(servers)], random) },
    stop: () => stopAll(servers),
  };
}

/** One primary and two replicas. Told of a failover, no worker would stay with the old primary. */
export async function sentinel(): Promise<Deployment> {
  const set = await startSentinel();
  const faults: Deployment['faults'] = {
    'failover after a crash': () => crashPrimary(set),

    /** A replica is promoted while the old primary lives, and only half the workers move over. */
    async 'failover with two primaries'({ seats }) {
      const old = await set.primary();
      await until(() => set.sentinels[0]!.admin.call('SENTINEL', 'FAILOVER', set.name), SLOWLY);
      await until(async () => (await set.primary()) !== old, SLOWLY);
      for (const { proxies } of seats.slice(seats.length / 2)) {
        for (const proxy of proxies) proxy.cut();
      }
      await sleep(LEASE_MS * 2);
      // The sentinels would do just this, some seconds later.
      const { host, port } = await set.primary();
      await old.admin.replicaof(host, port);
      for (const type of ['normal', 'pubsub']) await old.admin.call('CLIENT', 'KILL', 'TYPE', type);
      await set.settled();
    },
  };
  const endpoint = { type: 'sentinel', ...set.options, ignoresSwitch: true } as const;
  return { endpoint, servers: set.nodes, faults, stop: () => set.stop() };
}

/** The same servers, with the library's default options and a slow link to the first Sentinel. */
export async function distantSentinels(): Promise<Deployment> {
  const set = await startSentinel();
  return {
    endpoint: { type: 'sentinel', ...set.options, ignoresSwitch: false },
    servers: set.nodes,
    distant: set.sentinels.slice(0, 1),
    faults: {
      'failover after a crash': () => crashPrimary(set),
      async 'planned failover'() {
        await set.failover();
      },
    },
    stop: () => set.stop(),
  };
}

/** Three primaries. They fail over only if they have `replicas`. */
export async function cluster(replicas: 0 | 1): Promise<Deployment> {
  const nodeTimeout = replicas > 0 ? 1500 : 5000;
  const nodes = await startCluster({ replicas, nodeTimeout });
  const setNodeTimeout = (ms: number): Promise<unknown> =>
    Promise.all(nodes.nodes.map(({ admin }) => admin.config('SET', 'cluster-node-timeout', ms)));
  const shardOf = async (name: string): Promise<[RedisServer, RedisServer]> => {
    const primary = await nodes.primaryOf(name);
    return [primary, await until(async () => (await nodes.replicasOf(primary))[0], SLOWLY)];
  };
  const promoted = (replica: RedisServer): Promise<boolean> =>
    until(async () => (await replica.info('role')) === 'master', SLOWLY);

  /** Each slot stays half moved for a while, with a lock's keys on both sides. */
  const resharding: ServerFault = async ({ random, names }) => {
    // A pause of the machine must not replace a primary, whose slot could then not finish its move.
    await setNodeTimeout(10_000);
    await nodes.settled();
    for (const name of random.sample(names, 3)) {
      const from = await nodes.primaryOf(name);
      const others = (await nodes.primaries()).filter((primary) => primary !== from);
      const move = await nodes.beginSlotMove(name, random.pick(others));
      await sleep(random.between(20, 200));
      // A server whose memory is full refuses the key.
      await until(() => move.moveKeys(1));
      await sleep(random.between(20, 200));
      await move.finish();
    }
    await setNodeTimeout(nodeTimeout);
    await nodes.settled();
  };

  const failovers: Deployment['faults'] = {
    async 'failover after a crash'({ random, names }) {
      const name = random.pick(names);
      const [primary, replica] = await shardOf(name);
      await crashAheadOf(primary, [replica]);
      await nodes.primaryOf(name);
      await nodes.revive(primary);
    },

    /** The old primary wakes with commands in its sockets, and does not yet know of its successor. */
    async 'failover after a freeze'({ random, names }) {
      const [primary, replica] = await shardOf(random.pick(names));
      primary.freeze();
      await promoted(replica).finally(() => primary.thaw());
      await nodes.settled();
    },
  };
  const frozenServer: ServerFault = ({ random }) => freeze([random.pick(nodes.nodes)], random);

  return {
    endpoint: { type: 'cluster', seeds: nodes.seeds },
    servers: nodes.nodes,
    faults: { resharding, ...(replicas > 0 ? failovers : { 'frozen server': frozenServer }) },
    stop: () => nodes.stop(),
  };
}

/** Five independent servers. */
export async function redLock(): Promise<Deployment> {
  const servers = await Promise.all(Array.from({ length: 5 }, () => startRedis()));
  const minority = (random: Random): RedisServer[] => random.sample(servers, random.between(1, 2));
  const faults: Deployment['faults'] = {
    async 'node down'({ random }) {
      const struck = minority(random);
      await Promise.all(struck.map((server) => server.kill()));
      // The restart rule: an empty node may vote only once every lease that it knew has ended.
      await sleep(LEASE_MS * 1.1);
      await Promise.all(struck.map((server) => server.restart()));
    },
    'frozen server': ({ random }) => freeze(minority(random), random),
  };
  return {
    endpoint: { type: 'red', nodes: servers.map(addressOf) },
    servers,
    faults,
    stop: () => stopAll(servers),
  };
}

async function freeze(servers: readonly RedisServer[], random: Random): Promise<void> {
  for (const server of servers) server.freeze();
  await outage(random);
  for (const server of servers) server.thaw();
}

async function crashPrimary(set: SentinelSet): Promise<void> {
  const primary = await set.primary();
  await crashAheadOf(primary, await set.replicas());
  await set.replaceKilledPrimary();
  await set.revive(primary);
}

/** Kills a primary that has writes which its replicas never got. */
async function crashAheadOf(primary: RedisServer, replicas: readonly RedisServer[]): Promise<void> {
  for (const replica of replicas) replica.freeze();
  // Otherwise the writes would wait in the replicas' sockets, and be read when they wake.
  await primary.admin.call('CLIENT', 'KILL', 'TYPE', 'replica');
  await sleep(LEASE_MS / 2);
  await primary.kill();
  for (const replica of replicas) replica.thaw();
}

function addressOf({ host, port }: Address): Address {
  return { host, port };
}
