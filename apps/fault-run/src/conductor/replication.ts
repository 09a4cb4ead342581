import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisServer } from '../../../../test/support/redis-server.js';
import { until } from '../../../../test/support/until.js';
import { LEASE_MS } from '../connect.js';
import type { Random } from '../random.js';

export const SLOWLY = { timeout: 45_000, interval: 50 };

/** For how long clients confirm nothing after a replica has gone or fallen behind. */
export const PAUSE_MS = { least: 3500, most: 5000 };
/** So that workers are also killed, started and cut off in the midst of that pause. */
export const FAILOVER_SPREAD_MS = PAUSE_MS.most;
/** Well under the pause, after which a replica is given up and may no longer be promoted safely. */
const SHORT_LAG_MS = 2000;

/**
 * Resolves once the replica is half a lease behind. It stays connected and answers, but applies no
 * write until `end` is called or `limitMs` has passed. What it has not applied when it leaves its
 * primary is lost, whereas a frozen replica would still read that from its socket.
 */
export async function startLag(
  replica: RedisServer,
  limitMs = SHORT_LAG_MS,
): Promise<{ end: () => Promise<unknown> }> {
  await replica.admin.call('CLIENT', 'PAUSE', limitMs, 'WRITE');
  await sleep(LEASE_MS / 2);
  return { end: () => replica.admin.call('CLIENT', 'UNPAUSE') };
}

/** Kills a primary that has writes which this replica, although it is listed, has not applied. */
export async function crashWithLag(primary: RedisServer, replica: RedisServer): Promise<void> {
  const lag = await startLag(replica);
  await primary.kill();
  await until(async () => (await replica.info('master_link_status')) === 'down');
  await lag.end();
}

/** Kills a primary that has lost its replicas, and has taken writes since. */
export async function crashWithoutReplicas(
  primary: RedisServer,
  replicas: readonly RedisServer[],
): Promise<void> {
  // So that they do not connect again.
  for (const replica of replicas) replica.freeze();
  await primary.admin.call('CLIENT', 'KILL', 'TYPE', 'replica');
  await sleep(LEASE_MS / 2);
  await primary.kill();
  for (const replica of replicas) replica.thaw();
}

/** Kills a replica, and resolves when it is due back: within the pause, or after it. */
export async function takeDown(replica: RedisServer, random: Random): Promise<void> {
  await replica.kill();
  await (random.chance(0.5) ? sleep(random.between(0, PAUSE_MS.least)) : outlastPause(random));
}

export function outlastPause(random: Random): Promise<void> {
  return sleep(PAUSE_MS.most + random.between(LEASE_MS / 2, LEASE_MS * 1.5));
}

export async function promoted(replica: RedisServer): Promise<void> {
  await until(async () => (await replica.info('role')) === 'master', SLOWLY);
}
