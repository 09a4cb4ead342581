import { LockLostError, LockUsageError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { aborted, range } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

it('lets in as many waiters as one release has permits for', async () => {
  const semaphore = redis.client().getSemaphore('pool');
  const waiters = range(3).map(() => semaphore.acquire());
  await redis.untilListening('redisson_sc:{pool}');
  await redis.client().getSemaphore('pool').release(4);
  await Promise.all(waiters);
  expect(await semaphore.availablePermits()).toBe(1);
});

it('lets a smaller wish through when the larger one before it gives up', async () => {
  const semaphore = redis.client().getSemaphore('pool');
  await semaphore.trySetPermits(1);
  const calls = [semaphore.tryAcquire(2), semaphore.tryAcquire(1)];
  expect(await Promise.all(calls)).toEqual([false, true]);
});

it('can owe permits', async () => {
  const semaphore = redis.client().getSemaphore('pool');
  await semaphore.addPermits(-2);
  expect([await semaphore.tryAcquire(), await semaphore.drainPermits()]).toEqual([false, 0]);
  expect(await semaphore.availablePermits()).toBe(-2);
});

it('returns lapsed permits once, though their holder releases them late', async () => {
  const semaphore = redis.client().getPermitExpirableSemaphore('pool');
  const counts = async () => [
    await semaphore.availablePermits(),
    await semaphore.acquiredPermits(),
  ];
  await semaphore.trySetPermits(5);
  const kept = await semaphore.acquire({ permits: 2 });
  const lapsing = await semaphore.acquire({ permits: 3, leaseTime: 500 });
  await aborted(lapsing.signal);
  await eventually(counts, [3, 2]);

  await expect(semaphore.release(lapsing)).rejects.toThrow(LockLostError);
  await semaphore.release(kept);
  expect(await counts()).toEqual([5, 0]);
});

it('does not re-enter a permit', async () => {
  const semaphore = redis.client().getPermitExpirableSemaphore('pool');
  await semaphore.trySetPermits(1);
  expect(await semaphore.withPermit(() => semaphore.tryAcquire())).toBeNull();
});

it('refuses counts that make no sense, and a handle that is not its own', async () => {
  const locks = redis.client();
  const expiring = locks.getPermitExpirableSemaphore('pool');
  const calls = [
    () => locks.getSemaphore('pool').acquire(-1),
    () => locks.getSemaphore('pool').release(1.5),
    () => locks.getSemaphore('pool').trySetPermits(2 ** 31),
    () => locks.getCountDownLatch('pool').trySetCount(''),
    () => expiring.acquire({ permits: 1001 }),
    () => locks.withLock('other', (handle) => expiring.release(handle)),
  ];
  for (const call of calls) await expect(call()).rejects.toThrow(LockUsageError);
  expect(await redis.admin.keys('*')).toEqual([]);
});
