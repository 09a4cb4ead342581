import { expect, it } from 'vitest';
import { watched } from '../../support/promises.js';
import { until } from '../../support/until.js';
import { newName, type Arena } from '../support/arena.js';
import type { Job } from '../support/counting-worker.js';
import { nodeLock, type Kind } from '../support/kinds.js';
import { ownerOn } from '../support/owners.js';

/**
 * Nobody stops before both are reached, and nobody pauses. So a language that the other starved
 * would keep the lock from changing sides, and the count from ever ending.
 */
const GOAL = { total: 600, changes: 40 };

const CROWDS = [
  { kind: 'reentrant', threads: 1, processes: 1, callers: 1 },
  { kind: 'reentrant', threads: 8, processes: 1, callers: 1 },
  { kind: 'reentrant', threads: 1, processes: 2, callers: 4 },
  { kind: 'reentrant', threads: 8, processes: 2, callers: 4 },
  { kind: 'fenced', threads: 8, processes: 1, callers: 1 },
  { kind: 'fenced', threads: 1, processes: 2, callers: 4 },
  { kind: 'fair', threads: 8, processes: 2, callers: 4 },
  { kind: 'write', threads: 8, processes: 1, callers: 1 },
  { kind: 'write', threads: 1, processes: 2, callers: 4 },
] as const;

export function contentionCases(arena: () => Arena, kinds: readonly Kind[]) {
  it.for(CROWDS.filter(({ kind }) => kinds.includes(kind)))(
    '$kind: $threads Java threads and $processes × $callers Node callers lose nothing, and take turns',
    async ({ kind, threads, processes, callers }, { annotate }) => {
      const { redis, jvm, servers } = arena();
      const job = { kind, name: newName(), counter: newName(), ...GOAL };
      await redis.set(job.counter, '0 0 nobody');

      // Everyone waits at a gate, so that neither language has a head start.
      const gate = ownerOn(arena(), 'Java', kind, job.name);
      await gate.lock();
      const javaCount = jvm
        .thread()
        .get('contention', arena().javaSettings())
        .call<number>('count', { ...job, callers: threads });
      const nodeCounts = servers.counters
        .slice(0, processes)
        .map((count) => count({ ...job, callers }));
      const waiting = kind === 'fair' ? threads + processes * callers : 1 + processes;
      await until(async () => (await waitersOf(arena(), job)) >= waiting);
      await gate.unlock();

      const nodesDone = Promise.all(nodeCounts);
      const [java, nodes] = await Promise.all([
        javaCount,
        nodesDone,
        kind === 'write' && nodesDone.then(() => wakeStragglers(arena(), job.name, javaCount)),
      ]);
      await annotate(`Java ${java}, Node ${nodes.join(' + ')}`, 'shares');
      const node = nodes.reduce((sum, count) => sum + count);
      const [counted] = (await redis.get(job.counter))!.split(' ');
      expect(java + node).toBe(Number(counted));
      expect(java + node).toBeGreaterThanOrEqual(GOAL.total);
      expect(Math.min(java, node)).toBeGreaterThanOrEqual(GOAL.changes / 2);
    },
  );
}

/**
 * The count is complete, and each Java thread still needs the lock once to see that. Redisson's
 * write release misses a thread that is not asleep yet, and ours does not.
 */
async function wakeStragglers(arena: Arena, name: string, javaCount: Promise<unknown>) {
  const lock = nodeLock(arena.node(), 'write', name);
  const java = watched(javaCount);
  await until(() => lock.withLock({ waitTime: Infinity }, () => java.isSettled));
}

/** Each caller of a fair lock; for other kinds, each process. */
async function waitersOf(arena: Arena, { kind, name }: Pick<Job, 'kind' | 'name'>) {
  const { waiters, listeners } = await nodeLock(arena.node(), kind, name).inspect();
  return kind === 'fair' ? waiters.length : listeners;
}
