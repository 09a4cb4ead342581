import { setTimeout as sleep } from 'node:timers/promises';
import type { JobRun, LockClient } from 'nestjs-rlock/core';
import { LEASE_MS } from '../connect.js';
import type { Caller, Habit } from './caller.js';

const TICK_MS = 50;
const ITEMS_A_RUN = 3;
const FAILED = new Error('The run failed on purpose');

/** By the number of the job's name. Runs of different ticks may overlap only with `'allow'`. */
const JOBS = [
  { overlap: 'skip', attempts: 1 },
  { overlap: 'queue', attempts: 2 },
  { overlap: 'allow', attempts: 3 },
  { overlap: 'skip', attempts: 2 },
] as const;

/** Asks for the present tick at random times, so that each caller is sometimes the first. */
export function runningTicks(client: LockClient, name: string, index: number): Habit {
  const { overlap, attempts } = JOBS[index % JOBS.length]!;
  const job = client.getJob(name, { overlap, attempts, watchdogTimeout: LEASE_MS });
  const isAlone = overlap !== 'allow';

  return async (caller) => {
    const { random } = caller;
    const work = async (run: JobRun): Promise<void> => {
      const lease = {
        fencingToken: isAlone ? run.fencingToken : undefined,
        get isHeld() {
          return !run.signal.aborted;
        },
      };
      const hold = caller.granted(lease, [{ name, share: isAlone ? 'exclusive' : 'read' }], {
        run: { tick: run.tick.getTime(), attempt: run.attempt, attempts },
      });
      const stayMs = random.chance(0.01) ? LEASE_MS * 1.3 : random.between(0, 1.5 * TICK_MS);
      await caller.work(hold, () => caller.watch(hold, stayMs));
      if (random.chance(0.2)) throw FAILED;
    };

    await sleep(random.between(0, 4 * TICK_MS));
    await job.run(Math.floor(Date.now() / TICK_MS) * TICK_MS, work).catch((error: unknown) => {
      if (error !== FAILED) throw error;
    });
  };
}

/** Runs a job that locks several items in turn. Each worker has its own, so it is mostly in a run. */
export function lockingItems(client: LockClient, items: readonly string[]): Habit {
  const name = `batch-job:${process.pid}`;
  const job = client.getJob(name, { watchdogTimeout: LEASE_MS });

  async function lockItem(caller: Caller, item: string): Promise<void> {
    await client.getLock(item).withLock({ waitTime: Infinity }, (handle) => {
      const hold = caller.granted(handle, [{ name: item, share: 'exclusive' }]);
      return caller.work(hold, () => sleep(caller.random.between(5, 25)));
    });
  }

  return async (caller) => {
    const { ran } = await job.run(Date.now(), async (run) => {
      const lease = { fencingToken: undefined, isHeld: !run.signal.aborted };
      const hold = caller.granted(lease, [{ name, share: 'exclusive' }], { task: 'job' });
      try {
        for (const item of caller.random.sample(items, ITEMS_A_RUN)) {
          run.signal.throwIfAborted();
          await lockItem(caller, item);
        }
        caller.finished(hold);
      } catch (error) {
        caller.finished(hold, error as Error);
        throw error;
      }
    });
    if (!ran) await sleep(TICK_MS);
  };
}
