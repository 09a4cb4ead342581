import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, it } from 'vitest';
import {
  checkGuardedCounter,
  checkLimit,
  checkReads,
} from '../../apps/bench/src/guarded-counter.js';
import type { LockedCall } from '../../apps/bench/src/worker/client.js';
import { runHot } from '../../apps/bench/src/worker/load.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';

const durationMs = 300;
let redis: RedisServer;

beforeAll(async () => {
  redis = await startRedis();
});

async function contend(call: LockedCall, stranding = false) {
  const load = { name: 'hot', counter: randomUUID(), callers: 8, durationMs };
  const tally = await runHot({ lock: () => call, stranding, close() {} }, load, redis.admin);
  const counter = Number(await redis.admin.get(load.counter));
  return { tally, check: () => checkGuardedCounter('It', counter, tally.increments) };
}

describe('the load on a hot key', () => {
  it('passes a lock that excludes, and rates only the calls that end inside the slice', async () => {
    let queue: Promise<unknown> = Promise.resolve();
    const { tally, check } = await contend((work) => (queue = queue.then(work)));
    expect(check).not.toThrow();
    expect(tally.calls - tally.grants).toBe(8);
  });

  it('catches a lock that lets everyone in', async () => {
    const { check } = await contend((work) => work());
    expect(check).toThrow('It did not exclude');
  });

  it('counts a wait that never ends, and does not pass a lock that never grants', async () => {
    const { tally, check } = await contend(() => new Promise(() => {}), true);
    expect(tally).toMatchObject({ grants: 0, cutShort: true });
    expect(tally.longestWaitMs).toBeGreaterThan(0);
    expect(check).toThrow('granted nothing');
  });
});

describe('the load on a limiter of 4', () => {
  /** Eight callers share `places`, each of which serves its callers one at a time. */
  async function mostInsideWith(places: number): Promise<number> {
    const queues: Promise<unknown>[] = Array.from({ length: places }, () => Promise.resolve());
    let callers = 0;
    const lock = (): LockedCall => {
      const place = callers++ % places;
      return (work) => (queues[place] = queues[place]!.then(work));
    };
    const load = { name: 'hot', counter: randomUUID(), callers: 8, limit: 4, durationMs };
    return (await runHot({ lock, close() {} }, load, redis.admin)).mostInside;
  }

  it('passes one that lets four callers in', async () => {
    const mostInside = await mostInsideWith(4);
    expect(mostInside).toBe(4);
    expect(() => checkLimit('It', mostInside, 4)).not.toThrow();
  });

  it.each([1, 5])('catches one that lets in %i', async (places) => {
    const mostInside = await mostInsideWith(places);
    expect(() => checkLimit('It', mostInside, 4)).toThrow(`It let in ${places} callers at once`);
  });
});

describe('the load of nine reads to one write', () => {
  async function mix(readersQueue: boolean) {
    let queue: Promise<unknown> = Promise.resolve();
    const queued: LockedCall = (work) => (queue = queue.then(work));
    const read: LockedCall = readersQueue ? queued : (work) => work();
    const load = { name: 'hot', counter: randomUUID(), callers: 8, readsPerWrite: 9, durationMs };
    const client = { lock: () => queued, readLock: () => read, close() {} };
    const tally = await runHot(client, load, redis.admin);
    return { tally, counter: Number(await redis.admin.get(load.counter)) };
  }

  it('writes in every tenth call, and passes a lock that keeps readers from writers', async () => {
    const { tally, counter } = await mix(true);
    expect(counter).toBe(tally.increments);
    // Each of the eight callers stops somewhere in its cycle.
    expect(Math.abs(tally.increments - tally.calls / 10)).toBeLessThanOrEqual(8);
    expect(() => checkReads('It', tally.disturbedReads)).not.toThrow();
  });

  it('catches a read lock that ignores writers', async () => {
    const { tally } = await mix(false);
    expect(() => checkReads('It', tally.disturbedReads)).toThrow('It let a writer in');
  });
});
