import type { LockClient } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { AGES, type Options } from '../support/clients.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import type { PostgresProxy } from '../support/postgres-proxy.js';
import { range } from '../support/promises.js';
import { lacks } from '../support/real-proxies.js';
import { until } from '../support/until.js';
import { type Database, expectExclusion, open, ownPool, usePostgres } from './support.js';

const postgres = usePostgres();

const LISTEN = { command: /^LISTEN$/ };
const asksFor = (proxy: PostgresProxy, name: string) =>
  proxy.count({ command: ({ args }) => args[1]?.includes(name) ?? false });

/** Stops the clock of waiters and leases. A waiter then asks again only if it is woken. */
function stopClock(): void {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
}

/** Waits until the client's next LISTEN is answered, and gives the id of the backend that listens. */
async function nextListener(db: Database, proxy: PostgresProxy): Promise<number> {
  const reply = proxy.holdReplies(LISTEN);
  await reply.reached;
  reply.release();
  return (await db.connections()).find(({ query }) => query.startsWith('LISTEN'))!.pid;
}

/** Gives the payloads of all notifications so far, on the channel that a store listens to. */
async function overhear(db: Database) {
  const { locks, proxy } = await db.proxied();
  const latch = locks.getCountDownLatch('overheard');
  await latch.trySetCount(1);
  const opened = latch.await();
  const listen = (await until(() => proxy.commands.find(({ name }) => name === 'LISTEN'))).args[0]!;
  await latch.countDown();
  await opened;
  await locks.close();

  const connection = await db.connect();
  const heard: string[] = [];
  connection.on('notification', ({ payload }) => heard.push(payload!));
  await connection.query(listen);
  return async () => {
    // Notifications come in the order of their commits, so this one is the last.
    await db.query(`${listen.replace('LISTEN', 'NOTIFY')}, 'end'`);
    await until(() => heard.at(-1) === 'end');
    return heard.splice(0).slice(0, -1);
  };
}

/** A holder, and a waiter in another replica that has begun to listen. */
async function waiting(options?: Options, name = 'order') {
  const db = await postgres.database();
  const held = await db.client().getLock(name).lock();
  const { locks, proxy } = await db.proxied({ outageTimeout: AGES, ...options });
  const next = locks.getLock(name).lock();
  return { db, held, locks, proxy, next, backend: await nextListener(db, proxy) };
}

/** Lets a waiter finish what it has begun, and shows that the lock is still held. */
async function settle(locks: LockClient, name = 'order'): Promise<void> {
  // The calls on one name are answered in order.
  for (const _ of range(3)) expect(await locks.getLock(name).isLocked()).toBe(true);
}

describe('a waiter', () => {
  it.each([
    ['a plain name', 'order'],
    ['a long name with any characters', "\0'🔒".repeat(1024)],
  ])('is woken by LISTEN alone, for %s', async (_, name) => {
    stopClock();
    const { held, locks, next } = await waiting({}, name);
    await settle(locks, name);
    await held.unlock();
    expect((await next).isHeld).toBe(true);
  });

  it('does not poll between its heartbeats', async () => {
    stopClock();
    const { held, locks, proxy, next } = await waiting();
    await settle(locks);
    const asked = asksFor(proxy, 'order');
    // Several times the longest pause between polls, and less than a heartbeat.
    for (const _ of range(5)) {
      vi.advanceTimersByTime(130);
      await locks.ping();
    }
    expect(asked).toBeGreaterThan(0);
    expect(asksFor(proxy, 'order')).toBe(asked);
    await held.unlock();
    await next;
  });

  it('is woken again after its LISTEN connection has been killed', async () => {
    stopClock();
    const { db, held, locks, proxy, next, backend } = await waiting();
    const listening = proxy.holdRequests(LISTEN);
    await db.query('SELECT pg_terminate_backend($1, 20000)', [backend]);
    listening.release();
    expect(await nextListener(db, proxy)).not.toBe(backend);
    await settle(locks);
    await held.unlock();
    expect((await next).isHeld).toBe(true);
  });

  it('does not miss a release that comes while it has no LISTEN connection', async () => {
    stopClock();
    const { db, held, locks, proxy, next, backend } = await waiting();
    const listening = proxy.holdRequests(LISTEN);
    await db.query('SELECT pg_terminate_backend($1, 20000)', [backend]);
    await listening.reached;
    await settle(locks);
    await held.unlock();
    listening.release();
    expect((await next).isHeld).toBe(true);
  });

  it('listens again when its LISTEN connection has gone dead without notice', async () => {
    const db = await postgres.database();
    const held = await db.client().getLock('order').lock();
    const { locks, proxy } = await db.proxied({ commandTimeout: 1000, outageTimeout: AGES });
    const next = locks.getLock('order').lock();
    const { connection } = await until(() => proxy.commands.find(({ name }) => name === 'LISTEN'));
    await until(() => proxy.count({ role: 'subscriber' }) > 1);
    proxy.forget([connection]);
    await until(() => proxy.count(LISTEN) > 1);
    await held.unlock();
    expect((await next).isHeld).toBe(true);
  });
});

describe('NOTIFY', () => {
  it('is sent only for a name that someone waits for', async () => {
    const db = await postgres.database();
    const notifications = await overhear(db);
    const [a, b] = [db.client(), db.client()];
    for (const lockOf of [
      (locks: LockClient) => locks.getLock('reentrant'),
      (locks: LockClient) => locks.getFencedLock('fenced'),
      (locks: LockClient) => locks.getFairLock('fair'),
      (locks: LockClient) => locks.getReadWriteLock('write').writeLock(),
      (locks: LockClient) => locks.getLimiter('limiter', 1),
    ]) {
      await lockOf(a).withLock(async (handle) => {
        await handle.extend(AGES);
        expect(await lockOf(b).tryLock()).toBeNull();
      });
    }
    await a.getSemaphore('seats').trySetPermits(1);
    await a.getSemaphore('seats').acquire();
    await a.getSemaphore('seats').release();
    await a.getCountDownLatch('gate').trySetCount(1);
    await a.getCountDownLatch('gate').countDown();
    await a.getJob('report').run(1000, () => {});
    await a.ping();
    expect(await notifications()).toEqual([]);

    const held = await a.getFairLock('awaited').lock();
    const next = b.getFairLock('awaited').lock();
    await until(async () => (await a.getFairLock('awaited').inspect()).waiters.length);
    await held.unlock();
    const last = await next;
    expect(await notifications()).toEqual([expect.stringContaining('awaited')]);
    await last.unlock();
    expect(await notifications()).toEqual([]);
  });
});

describe.skipIf(lacks('pgbouncer'))('behind PgBouncer in transaction mode', () => {
  it('a waiter polls, says so once, and never sends LISTEN', async () => {
    const db = await postgres.database();
    const held = await db.client().getLock('order').lock();
    const { locks, proxy } = await db.proxied({}, await startPgBouncer(db));
    const next = locks.getLock('order').lock();
    await until(() => asksFor(proxy, 'order') > 10);
    await held.unlock();
    expect((await next).isHeld).toBe(true);
    expect(proxy.count(LISTEN)).toBe(0);
    expect(locks.warnings).toEqual([expect.stringContaining('waiters poll')]);
  });

  it.each([1, 3])(
    'replicas that share %i backends make the table and exclude each other',
    async (size) => {
      const db = await postgres.database();
      const { url } = await startPgBouncer(db, { default_pool_size: size, server_round_robin: 1 });
      await expectExclusion([...range(3).map(() => open(url)), db.client()]);
    },
  );

  it('leaves no setting or prepared statement on the backend that it shares with the app', async () => {
    const db = await postgres.database();
    await db.query(`ALTER DATABASE ${db.name} SET synchronous_commit = off;
      ALTER DATABASE ${db.name} SET default_transaction_isolation = serializable`);
    const { url } = await startPgBouncer(db, { default_pool_size: 1 });
    await expectExclusion(range(2).map(() => open(url)));
    const { rows } = await ownPool({ connectionString: url }).query(`
      SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
      UNION ALL SELECT name FROM pg_prepared_statements
      UNION ALL SELECT pg_listening_channels()`);
    expect(rows).toEqual([]);
  });
});
