import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Client, Kind } from './client.js';
import type { Connection } from './connections.js';

export interface Load {
  readonly name: string;
  readonly callers: number;
  readonly durationMs: number;
}

export interface DistinctLoad extends Load {
  /** Callers pause at random, before each call and inside it, so that they fall out of step. */
  readonly staggered?: boolean;
  /** The callers run for this long before the slice begins. */
  readonly leadInMs?: number;
}

export interface HotLoad extends Load, Pick<Kind, 'readsPerWrite'> {
  /** The key of the guarded counter. */
  readonly counter: string;
  /** Set for a limiter. The counter then holds the number of callers inside. */
  readonly limit?: number;
}

export interface Tally {
  /** Calls that ended inside the slice. Only these count towards a rate. */
  grants: number;
  /** Those and the calls that ended outside it, which share in the commands and the CPU. */
  calls: number;
}

export interface HotTally extends Tally {
  increments: number;
  /** For a limiter, the highest that the counter stood. */
  mostInside: number;
  /** Reads during which the counter changed, so that a writer was inside too. */
  disturbedReads: number;
  longestWaitMs: number;
  /** Whether the longest wait was still open when the slice ended. */
  cutShort: boolean;
}

function pause(): Promise<void> {
  const ms = Math.floor(Math.random() * 3);
  return ms === 0 ? nextTurn() : sleep(ms);
}

async function nothing(): Promise<void> {}

/** Each caller takes and releases a lock of its own, as fast as it can. */
export async function runDistinct(client: Client, load: DistinctLoad): Promise<Tally> {
  const tally = { grants: 0, calls: 0 };
  const calls = Array.from({ length: load.callers }, (_, n) => client.lock(`${load.name}-${n}`));
  const work = load.staggered ? pause : nothing;
  const start = performance.now() + (load.leadInMs ?? 0);
  const end = start + load.durationMs;
  await Promise.all(
    calls.map(async (call) => {
      for (;;) {
        if (load.staggered) await pause();
        await call(work);
        tally.calls++;
        const now = performance.now();
        if (now > end) return;
        if (now >= start) tally.grants++;
      }
    }),
  );
  return tally;
}

/**
 * All callers contend for one lock, and add one to a counter inside it with a GET and a SET. Inside
 * a limiter, where that would race, they send an INCR and a DECR. A reader among writers sends two GETs.
 */
export async function runHot(client: Client, load: HotLoad, redis: Connection): Promise<HotTally> {
  const tally = {
    grants: 0,
    calls: 0,
    increments: 0,
    mostInside: 0,
    disturbedReads: 0,
    longestWaitMs: 0,
    cutShort: false,
  };
  const callers = Array.from({ length: load.callers }, () => ({
    call: client.lock(load.name),
    read: load.readsPerWrite ? client.readLock!(load.name) : undefined,
    waitingSince: Infinity,
  }));
  const end = performance.now() + load.durationMs;
  let inside = 0;

  const loops = Promise.all(
    callers.map(async (caller, index) => {
      let reading = false;
      const work = async (): Promise<void> => {
        const now = performance.now();
        if (now > end) return;
        tally.longestWaitMs = Math.max(tally.longestWaitMs, now - caller.waitingSince);
        caller.waitingSince = Infinity;
        inside++;
        if (reading) {
          const seen = await redis.get(load.counter);
          if (seen !== (await redis.get(load.counter))) tally.disturbedReads++;
        } else if (load.limit) {
          const count = await redis.incr(load.counter);
          tally.mostInside = Math.max(tally.mostInside, count);
          await redis.decr(load.counter);
        } else {
          await redis.set(load.counter, Number(await redis.get(load.counter)) + 1);
        }
        if (!reading) tally.increments++;
        inside--;
      };
      // Each caller starts at another point of the cycle, so that they do not all write together.
      for (let now = performance.now(), turn = index; now <= end; turn++) {
        reading = turn % ((load.readsPerWrite ?? 0) + 1) > 0;
        caller.waitingSince = now;
        await (reading ? caller.read! : caller.call)(work);
        tally.calls++;
        now = performance.now();
        if (now <= end) tally.grants++;
      }
    }),
  );

  // A timer may fire a little early, and no work must start after the tally is read.
  await (client.stranding ? Promise.race([loops, sleep(load.durationMs + 2)]) : loops);
  // oxlint-disable-next-line no-unmodified-loop-condition -- the callers lower it meanwhile
  while (inside > 0) await nextTurn();

  const openWaitMs = end - Math.min(...callers.map((caller) => caller.waitingSince));
  return openWaitMs > tally.longestWaitMs
    ? { ...tally, longestWaitMs: openWaitMs, cutShort: true }
    : tally;
}
