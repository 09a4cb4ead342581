// Redis's work and memory grow with the processes, not with their waiters, readers or changes.
import { LockUsageError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { keysOf } from '../support/leftovers.js';
import { failureOf, range } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

/** How many commands Redis runs meanwhile, those inside scripts included. */
async function commandsDuring(work: () => Promise<unknown>): Promise<number> {
  const total = async () => Number(await redis.server.info('total_commands_processed'));
  const before = await total();
  await work();
  return (await total()) - before;
}

it('sends one heartbeat for all the fair waiters of a process', async () => {
  const { locks, proxy } = await redis.proxied();
  const lock = redis.client().getFairLock('job');
  await lock.lock();
  for (const _ of range(2000)) void failureOf(locks.getFairLock('job').lock());
  await redis.untilQueued(lock, 2000);
  const sent = proxy.count(scripts);
  expect(await commandsDuring(() => until(() => proxy.count(scripts) >= sent + 2))).toBeLessThan(
    150,
  );
  expect(proxy.count({ command: /^SUBSCRIBE$/ })).toBe(1);
});

it('refuses a writer after a look at a few of many readers, and admits it once all have died', async () => {
  const lock = redis.client().getReadWriteLock('doc');
  await Promise.all(range(2000).map(() => lock.readLock().lock()));
  const writer = redis.client().getReadWriteLock('doc').writeLock();
  await writer.isLocked();
  expect(await commandsDuring(async () => expect(await writer.tryLock()).toBeNull())).toBeLessThan(
    100,
  );

  const [last, ...leases] = await keysOf([redis.server], '*rwlock_timeout*');
  await redis.admin.del(leases);
  expect(await writer.tryLock()).toBeNull();
  await redis.admin.del(last!);
  expect(await writer.tryLock()).not.toBeNull();
});

it('keeps a receipt for each change in flight, not for each change', async () => {
  const semaphore = redis.client().getSemaphore('pool');
  await semaphore.trySetPermits(4);
  const caller = async () => {
    for (const _ of range(200)) await semaphore.acquire().then(() => semaphore.release());
  };
  await Promise.all(range(4).map(caller));
  expect(await semaphore.availablePermits()).toBe(4);
  expect((await keysOf([redis.server], '*receipt*')).length).toBeLessThanOrEqual(4);
});

it('refuses a count that Java could not read, and leaves it as it was', async () => {
  const locks = redis.client();
  for (const pool of [locks.getSemaphore('plain'), locks.getPermitExpirableSemaphore('expiring')]) {
    await pool.trySetPermits(2 ** 31 - 1);
    await expect(pool.addPermits(1)).rejects.toThrow(LockUsageError);
    expect(await pool.availablePermits()).toBe(2 ** 31 - 1);
  }
  await expect(locks.getSemaphore('plain').release(1)).rejects.toThrow('beyond 2147483647');
});

it.each(['getSemaphore', 'getPermitExpirableSemaphore'] as const)(
  'says once why a pool from %s that has no count is busy',
  async (getter) => {
    const locks = redis.client();
    await locks[getter]('empty').trySetPermits(0);
    for (const name of ['empty', 'unset', 'unset'])
      expect(await locks[getter](name).tryAcquire()).toBeFalsy();
    expect(locks.warnings).toEqual([
      expect.stringMatching(/no count for .*"unset".*trySetPermits/),
    ]);
  },
);

it('names 20 pools that have no count, and no more', async () => {
  const locks = redis.client();
  for (let n = 0; n < 22; n++) await locks.getSemaphore(`unset-${n}`).tryAcquire();
  expect(locks.warnings).toHaveLength(20);
  expect(locks.warnings.at(-1)).toContain('"unset-19"');
});

it("gives an expiring pool's lifetime to its permits", async () => {
  const pool = redis.client().getPermitExpirableSemaphore('pool');
  await pool.trySetPermits(1);
  await redis.admin.pexpire('pool', 100_000);
  await pool.acquire();
  expect(await redis.admin.pttl('{pool}:timeout')).toBeGreaterThan(0);
});
