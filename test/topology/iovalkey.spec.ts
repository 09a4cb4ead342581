import { Redis } from 'iovalkey';
import { createLockClient } from 'nestjs-rlock/core';
import { expect, it, onTestFinished } from 'vitest';
import { testOptions } from '../support/clients.js';
import { watched } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';

const redis = useRedis();

function onIovalkey() {
  const client = new Redis(redis.server.url);
  onTestFinished(() => client.disconnect());
  const locks = createLockClient({ redis: client, ...testOptions({}, []) });
  onTestFinished(() => locks.close());
  return { client, locks };
}

it("wakes a waiter on iovalkey clients, and leaves the user's clients open", async () => {
  const [holder, waiter] = [onIovalkey(), onIovalkey()];
  const held = await holder.locks.getLock('job').lock();
  const waiting = watched(waiter.locks.getLock('job').lock());
  await redis.untilListening('redisson_lock__channel:{job}');
  expect(waiting.isSettled).toBe(false);
  await held.unlock();
  await (await waiting).unlock();

  for (const { client, locks } of [holder, waiter]) {
    await locks.close();
    expect(await client.ping()).toBe('PONG');
  }
});

it('hands over every kind between iovalkey clients', async () => {
  const handOver = await contestEveryKind(onIovalkey().locks, onIovalkey().locks);
  await handOver();
});
