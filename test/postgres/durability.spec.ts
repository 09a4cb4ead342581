import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { AGES, type TestClient } from '../support/clients.js';
import { failureOf, range } from '../support/promises.js';
import { until } from '../support/until.js';
import { expectExclusion, usePostgres } from './support.js';

// So that only its own commit writes a transaction out, and a crash loses any that did not wait.
const postgres = usePostgres({ args: ['-c', 'wal_writer_delay=10s', '-c', 'bgwriter_delay=10s'] });

async function databaseWith(setting: string) {
  const db = await postgres.database();
  await db.query(`ALTER DATABASE ${db.name} SET ${setting}`);
  return db;
}

describe('a crash of the server', () => {
  it.each(['on', 'off'])(
    'loses no holder, token or count with synchronous_commit = %s',
    async (value) => {
      const db = await databaseWith(`synchronous_commit = ${value}`);
      const options = { fencing: 'counter' } as const;
      const locks = db.client(options);
      await locks.getSemaphore('seats').trySetPermits(5);
      await locks.getSemaphore('seats').tryAcquire(2);
      await locks.getCountDownLatch('gate').trySetCount(3);
      await locks.getCountDownLatch('gate').countDown();
      await locks.getJob('report').run(1000, () => {});
      await locks.getFencedLock('released').withLock(() => {});
      const ticket = await (await locks.getLock('detached').lock()).detach({ leaseTime: AGES });
      const held = await locks.getFencedLock('held').lock();

      await postgres.server.restart();
      const other = db.client(options);
      expect(await other.getFencedLock('held').tryLock()).toBeNull();
      expect(await other.getSemaphore('seats').availablePermits()).toBe(3);
      expect(await other.getCountDownLatch('gate').getCount()).toBe(2);
      expect(await other.getJob('report').run(1000, () => {})).toMatchObject({ ran: false });
      expect((await other.getFencedLock('released').lock()).fencingToken).toBe(2);
      expect((await other.adopt(ticket)).isHeld).toBe(true);
      await held.unlock();
      expect((await other.getFencedLock('held').lock()).fencingToken).toBe(held.fencingToken + 1);
    },
  );

  it('is outlasted by a call, and by a waiter, who is then woken', async () => {
    const db = await postgres.database();
    const [a, b] = [db.client(), db.client({ outageTimeout: AGES })];
    const held = await a.getFairLock('order').lock();
    const next = b.getFairLock('order').lock();
    await until(async () => (await a.getFairLock('order').inspect()).waiters.length);

    await postgres.server.kill();
    const released = held.unlock();
    await postgres.server.restart();
    await released;
    expect((await next).isHeld).toBe(true);
  });
});

it.each(['serializable', 'repeatable read'])(
  'excludes, and fails no call, when transactions are %s by default',
  async (level) => {
    const db = await databaseWith(`default_transaction_isolation = '${level}'`);
    const replicas: TestClient[] = range(4).map(() => db.client());
    await expectExclusion(replicas);
    expect(replicas.flatMap(({ warnings }) => warnings)).toEqual([]);
  },
);

it('grants nothing while a synchronous standby is down, and leaves few backends waiting', async () => {
  const db = await postgres.database();
  const locks = db.client({ commandTimeout: 300 });
  await until(() => locks.withLock('order', () => true));
  const requireStandby = async (name: string) => {
    await postgres.server.query(`ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
    await postgres.server.query('SELECT pg_reload_conf()');
  };
  const waiting = async () =>
    (await db.query("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'")).length;
  onTestFinished(() => requireStandby(''));
  await requireStandby('gone');
  // The setting reaches the server's processes a little later.
  await until(async () => {
    await failureOf(locks.withLock(randomUUID(), () => {}));
    return waiting();
  });

  // With no limit, each of these would leave at least one backend behind.
  for (const index of range(14)) {
    const error = await failureOf(locks.getLock(`order:${index}`).tryLock());
    expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE' });
  }
  expect(await waiting()).toBeLessThanOrEqual(10);

  await requireStandby('');
  expect(await until(() => locks.withLock(randomUUID(), () => 'entered'))).toBe('entered');
});
