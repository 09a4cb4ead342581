// The Node twin of the driver's Contention: callers that take one lock without pause.
import { Cluster, Redis } from 'ioredis';
import { createLockClient } from 'nestjs-rlock/core';
import { nodeLock, type Kind } from './kinds.js';

export interface Job {
  readonly kind: Kind;
  readonly name: string;
  /** A key that holds `<count> <changes of language> <the language that wrote last>`. */
  readonly counter: string;
  readonly callers: number;
  readonly total: number;
  readonly changes: number;
}

const [url, topology] = process.argv.slice(2) as [string, string];
const redis = topology === 'cluster' ? new Cluster([url]) : new Redis(url);
const locks = createLockClient({ redis, watchdogTimeout: 600_000, commandTimeout: 20_000 });

async function countAlone({ kind, name, counter, total, changes }: Job) {
  const lock = nodeLock(locks, kind, name);
  for (let increments = 0; ; increments++) {
    await using _hold = await lock.lock();
    const [count, changed, last] = (await redis.get(counter))!.split(' ');
    if (Number(count) >= total && Number(changed) >= changes) return increments;
    const change = last === 'Java' ? 1 : 0;
    await redis.set(counter, `${Number(count) + 1} ${Number(changed) + change} Node`);
  }
}

process.on('message', async (job: Job) => {
  const counts = await Promise.all(Array.from({ length: job.callers }, () => countAlone(job)));
  process.send!({ type: job.name, increments: counts.reduce((sum, count) => sum + count) });
});

await locks.ping();
process.send!('ready');
