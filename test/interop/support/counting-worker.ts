// The Node twin of the driver's Contention: callers that take one lock without pause.
import { Cluster, Redis } from 'ioredis';
import { createLockClient } from 'nestjs-rlock/core';
import { nodeLock, type Kind } from './owners.js';

export interface Job {
  readonly kind: Kind;
  readonly name: string;
  readonly counter: string;
  readonly callers: number;
  readonly total: number;
}

const [url, topology] = process.argv.slice(2) as [string, string];
const redis = topology === 'cluster' ? new Cluster([url]) : new Redis(url);
const locks = createLockClient({ redis, watchdogTimeout: 600_000, commandTimeout: 20_000 });

async function countAlone({ kind, name, counter, total }: Job) {
  const lock = nodeLock(locks, kind, name);
  for (let increments = 0; ; increments++) {
    await using _hold = await lock.lock();
    const value = Number(await redis.get(counter));
    if (value >= total) return increments;
    await redis.set(counter, value + 1);
  }
}

process.on('message', async (job: Job) => {
  const counts = await Promise.all(Array.from({ length: job.callers }, () => countAlone(job)));
  process.send!({ type: job.name, increments: counts.reduce((sum, count) => sum + count) });
});

await locks.ping();
process.send!('ready');
