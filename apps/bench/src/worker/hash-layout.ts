import type { Connection } from './connections.js';

const TAKE = `
if redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], '1')
return redis.call('PEXPIRE', KEYS[1], '30000')`;

// One HDEL both checks the holder's field and deletes the key, whose only field it is.
const release = (publish: string): string => `
if redis.call('HDEL', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call('${publish}', ARGV[2], '0')
return 1`;

/** Each gives 1 if it succeeded. */
export interface HashScripts {
  take(name: string, owner: string): Promise<number>;
  release(name: string, owner: string, channel: string): Promise<number>;
}

export function channelOf(name: string): string {
  return `redisson_lock__channel:{${name}}`;
}

/** The fewest commands that take and release a lock in Redisson's layout. */
export function defineHashScripts(redis: Connection): HashScripts {
  // On Cluster, PUBLISH would send each message to every node.
  const publish = redis.isCluster ? 'SPUBLISH' : 'PUBLISH';
  redis.defineCommand('take', { numberOfKeys: 1, lua: TAKE });
  redis.defineCommand('release', { numberOfKeys: 1, lua: release(publish) });
  return redis as unknown as HashScripts;
}
