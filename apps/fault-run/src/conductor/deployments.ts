import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient } from 'nestjs-rlock/core';
import { startTwemproxy } from '../../../../test/support/real-proxies.js';
import { startRedis, type RedisServer } from '../../../../test/support/redis-server.js';
import { stopAll } from '../../../../test/support/topologies/replicated.js';
import { LEASE_MS, type Address, type Endpoint } from '../connect.js';
import type { Journal } from '../history/journal.js';
import type { Random } from '../random.js';
import { forcedUnlock, forcingOpen } from './forced-openings.js';
import { redisBackend } from './redis-backend.js';
import type { Network, Seat } from './seat.js';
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

export interface Deployment extends Network {
  readonly endpoint: Endpoint;
  readonly faults: Readonly<Record<string, ServerFault>>;
  /** For how long after a round begins its other faults may strike. Default: one lease. */
  readonly spreadMs?: number;
  stop(): Promise<void>;
}

/** It is never restarted: a lone server that comes back empty has forgotten who holds what. */
export async function single(): Promise<Deployment & { servers: RedisServer[] }> {
  const server = await startRedis();
  return {
    endpoint: { type: 'single', server: addressOf(server) },
    servers: [server],
    backend: redisBackend([server]),
    faults: { 'frozen server': ({ random }) => freeze([server], random) },
    stop: () => server.stop(),
  };
}

/** One server, whose hot locks are taken from their holders. */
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
    backend: redisBackend(servers),
    gateway,
    faults: { 'frozen server': ({ random }) => freeze([random.pick(servers)], random) },
    stop: () => stopAll(servers),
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
    backend: redisBackend(servers),
    faults,
    stop: () => stopAll(servers),
  };
}

export async function freeze(
  servers: readonly Pick<RedisServer, 'freeze' | 'thaw'>[],
  random: Random,
): Promise<void> {
  for (const server of servers) server.freeze();
  await outage(random);
  for (const server of servers) server.thaw();
}

export function addressOf({ host, port }: Address): Address {
  return { host, port };
}
