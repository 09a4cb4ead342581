import { beforeAll, expect, it, vi } from 'vitest';
import { bareCalls } from '../../apps/bench/src/worker/bare-calls.js';
import type { Client } from '../../apps/bench/src/worker/client.js';
import { outlastLeases, weighBareCalls } from '../../apps/bench/src/worker/crowds.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';

let redis: RedisServer;

beforeAll(async () => {
  redis = await startRedis();
  // A worker is started with --expose-gc.
  vi.stubGlobal('gc', () => {});
});

it('counts a hold as lost when its key is gone, or when its handle says so', async () => {
  const [keyless, expired] = ['crowd-0-7', 'crowd-1-2'];
  const client: Client = {
    lock: (name) => async (work) => {
      if (name !== keyless) await redis.admin.set(name, 'held');
      await work({ isHeld: name !== expired });
    },
    close() {},
  };
  const crowd = { name: 'crowd', size: 10_003, windowMs: 1 };
  expect(await outlastLeases(client, crowd, redis.admin)).toMatchObject({ lost: 2 });
  expect(await redis.admin.dbsize()).toBe(10_002);
});

it('gives each call of the floor a record of its own, and lets them all end', async () => {
  const holds: unknown[] = [];
  const client = bareCalls();
  await Promise.all(['a', 'b'].map((name) => client.lock(name)(async (it) => void holds.push(it))));
  expect(holds).toMatchObject([
    { name: 'a', isHeld: true },
    { name: 'b', isHeld: true },
  ]);
  expect(await weighBareCalls({ name: 'crowd', size: 10_003 })).toEqual(expect.any(Number));
});
