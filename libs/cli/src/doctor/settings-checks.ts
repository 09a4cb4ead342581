// What a server's settings mean for locks.
import { NEARLY_FULL } from '../../../core/src/internal.js';
import { fail, type Finding, ok, unknown, warn } from './finding.js';
import type { Server } from './servers.js';

export function checkEviction({ info, isVisible }: Server): Finding {
  const { maxmemory_policy: policy, maxmemory: limit, used_memory: used } = info.fields;
  if (!policy) {
    return unknown(
      'INFO does not give the eviction policy, so locks are not protected from eviction.',
      "Grant +info, or see in the service's settings that it never evicts keys.",
    );
  }
  const isNearlyFull = Number(limit) > 0 && Number(used) >= NEARLY_FULL * Number(limit);
  if (policy !== 'noeviction') {
    const advice = 'Set maxmemory-policy noeviction, or keep locks on another server.';
    const found = `The policy is ${policy}`;
    if (limit === '0')
      return warn(`${found}, which can evict a held lock once maxmemory is set.`, advice);
    if (!isVisible) {
      return fail(
        `${found}, and the library cannot read INFO here. An evicted lock gets a second holder.`,
        advice,
      );
    }
    return isNearlyFull
      ? fail(`${found} and memory is nearly full, so no lock is granted.`, advice)
      : warn(`${found}, so no lock will be granted once memory is nearly full.`, advice);
  }
  if (isNearlyFull) {
    return warn(
      `Memory is at ${Math.round((100 * Number(used)) / Number(limit))}% of maxmemory. A full server grants no locks.`,
      'Raise maxmemory, or free some memory.',
    );
  }
  return ok('Keys are never evicted.');
}

export async function checkPersistence({ info, probe }: Server): Promise<Finding> {
  const remedy = 'appendonly yes and appendfsync always';
  const advice = `Set ${remedy}, or keep a restarted server away for the longest lease in use.`;
  const lookUp = `Look for ${remedy}, or their like, in the service's settings.`;
  if (!info.fields.aof_enabled)
    return unknown('INFO does not say whether writes reach a disk.', lookUp);
  if (info.fields.aof_enabled === '0') {
    return warn(
      'There is no append-only file, so a restart forgets held locks, counts and the ticks that jobs have run.',
      advice,
    );
  }
  const { reply, refusal = 'no such setting' } = await probe.ask('config', 'get', 'appendfsync');
  const [, fsync] = (reply ?? []) as string[];
  if (!fsync) {
    return unknown(
      `There is an append-only file, but appendfsync cannot be read: ${refusal}.`,
      lookUp,
    );
  }
  return fsync === 'always'
    ? ok('Every write is on disk before it is answered.')
    : warn(
        `With appendfsync ${fsync}, a crash of the machine can forget the latest grants.`,
        advice,
      );
}

/** `wanted` is the app's `replicas.count`, if it sets one. */
export async function checkReplicas(
  { info, probe, isVisible }: Server,
  wanted: number | undefined,
): Promise<Finding> {
  if (info.fields.redis_mode === 'sentinel' || info.fields.server_mode === 'sentinel') {
    return fail('This is a Sentinel.', "Pass --sentinel with the primary's name.");
  }
  if (info.isReplica) return fail('This is a replica.', "Use the primary's address.");
  const { refusal } = await probe.ask('wait', '0', '1');
  if (refusal && wanted) {
    return fail(
      `The replicas option needs WAIT, which is refused: ${refusal}.`,
      'Grant +wait, or drop the option.',
    );
  }
  if (!info.fields.connected_slaves) {
    return unknown(
      'INFO does not count the replicas, so by default none confirms a grant.',
      'Grant +info, set replicas.count, or ask the service whether a failover can lose writes.',
    );
  }
  const online = info.replicas.filter(({ isOnline }) => isOnline).length;
  if (wanted !== undefined && wanted > online) {
    return fail(
      `Replicas online: ${online}. With replicas.count ${wanted}, no lock is granted.`,
      'Add replicas, or lower the count.',
    );
  }
  if (online === 0) return ok('There is no replica, so no failover to lose a lock in.');
  const confirming = wanted ?? (refusal || !isVisible ? 0 : online);
  if (confirming === online) return ok(`Replicas online: ${online}. Each confirms every grant.`);
  const found = `Replicas online: ${online}, of which ${confirming} must confirm a grant. A failover can let a second holder in.`;
  if (refusal)
    return warn(found, `WAIT would prevent that, but it is refused: ${refusal}. Grant +wait.`);
  return warn(
    found,
    isVisible
      ? 'Leave the replicas option out, so that every replica confirms.'
      : `The library cannot read INFO here. Set replicas: { count: ${online} }.`,
  );
}
