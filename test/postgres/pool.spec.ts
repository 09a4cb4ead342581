import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { createLockClient } from 'nestjs-rlock/core';
import { postgresStore } from 'nestjs-rlock/postgres';
import pg from 'pg';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { STURDY_LEASE, testOptions } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { failureOf, range } from '../support/promises.js';
import { until } from '../support/until.js';
import { open, ownPool, usePostgres } from './support.js';

const postgres = usePostgres();

/** An app whose pool has one connection, which the test has taken. */
async function appWithBusyPool(options = {}) {
  const db = await postgres.database();
  const pool = ownPool({ connectionString: db.url, max: 1 });
  const connection = await pool.connect();
  onTestFinished(() => connection.release());
  return { locks: open(pool, options), other: db.client(), pool, connection };
}

describe("the app's transaction", () => {
  it('neither hides a lock while it is open, nor undoes one when it is rolled back', async () => {
    const { locks, other, connection } = await appWithBusyPool();
    await connection.query('BEGIN');
    const handle = await locks.getLock('order').lock();
    expect(await other.getLock('order').tryLock()).toBeNull();
    await connection.query('ROLLBACK');
    expect(await other.getLock('order').tryLock()).toBeNull();

    await connection.query('BEGIN');
    await failureOf(connection.query('SELECT 1 / 0'));
    await handle.unlock();
    expect(await other.getLock('order').isLocked()).toBe(false);
    await connection.query('ROLLBACK');
    expect(await other.getLock('order').isLocked()).toBe(false);
  });

  it('is not joined when its connection has gone back to the pool in mid-transaction', async () => {
    const db = await postgres.database();
    const pool = ownPool({ connectionString: db.url, max: 1 });
    await pool.query('BEGIN');
    await open(pool).getLock('order').lock();
    await pool.query('ROLLBACK');
    expect(await db.client().getLock('order').tryLock()).toBeNull();
  });
});

describe("the app's pool", () => {
  it('costs a holder no lease when it is used up', async () => {
    const { locks, other, pool } = await appWithBusyPool({ watchdogTimeout: STURDY_LEASE });
    await locks.withLock('order', async (handle) => {
      expect(await other.getLock('order').tryLock({ waitTime: 1.1 * STURDY_LEASE })).toBeNull();
      expect([handle.isHeld, pool.waitingCount]).toEqual([true, 0]);
    });
  });

  it('is left as it was, and is not ended by closing', async () => {
    const db = await postgres.database();
    const pool = ownPool({ connectionString: db.url });
    const [settings, events] = [{ ...pool.options }, pool.eventNames()];
    const locks = open(pool);
    await locks.withLock('order', () => {});
    await locks.close();

    expect([pool.totalCount, pool.options, pool.eventNames()]).toEqual([0, settings, events]);
    expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
  });

  it.each([
    ['a password', (password: string) => password],
    ['a function for its password', (password: string) => async () => password],
  ])('lends its settings, with %s and a search path', async (_, passwordOf) => {
    const db = await postgres.database();
    await db.query('CREATE SCHEMA app');
    const { hostname: host, port, username: user, password } = new URL(db.url);
    const pool = ownPool({
      host,
      port: Number(port),
      user,
      password: passwordOf(password),
      database: db.name,
      options: '-c search_path=app',
    });
    expect(await open(pool).withLock('order', () => db.keys('app.rlock_records'))).toEqual([
      'order',
    ]);
  });

  it('may parse types in its own way', async () => {
    const db = await postgres.database();
    const types = {
      getTypeParser: () => () => 'parsed by the app',
    } as unknown as pg.CustomTypesConfig;
    const locks = open(ownPool({ connectionString: db.url, types }));
    await db.client().getLock('held').lock();
    expect(await locks.getLock('held').tryLock()).toBeNull();
    expect(await locks.getFencedLock('order').withLock((it) => it.fencingToken)).toBeGreaterThan(0);
  });
});

describe("the store's connections", () => {
  it('are few, however many calls there are, and all end when it closes', async () => {
    const db = await postgres.database();
    const locks = db.client();
    await Promise.all(range(200).map((index) => locks.withLock(`order:${index}`, () => {})));
    await locks.getLock('held').lock();
    const waiter = failureOf(
      locks
        .getCountDownLatch('gate')
        .trySetCount(1)
        .then(() => locks.getCountDownLatch('gate').await()),
    );
    await until(async () => (await db.connections()).some(({ query }) => query.includes('LISTEN')));
    expect((await db.connections()).length).toBeLessThanOrEqual(10);

    await locks.close();
    expect(await waiter).toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    await eventually(() => db.connections(), []);
  });

  it('end when it closes, even if the server is silent', async () => {
    const db = await postgres.database();
    const { locks, proxy } = await db.proxied({ commandTimeout: 1000 });
    await until(() => locks.withLock('order', () => true));
    proxy.silence();
    const call = failureOf(locks.getLock('other').tryLock());
    await locks.close();
    expect(await call).toMatchObject({ code: 'LOCK_UNAVAILABLE' });
    proxy.resume();
    await eventually(() => proxy.connections(), 0);
  });

  it('end when it closes, even if the server has refused them and left them open', async () => {
    const fields = 'SFATAL\0C57P03\0Mthe database system is starting up\0\0';
    const refusal = Buffer.concat([
      Buffer.from([0x45, 0, 0, 0, 4 + fields.length]),
      Buffer.from(fields),
    ]);
    const accepted = new Set<Socket>();
    const server = createServer((socket) => {
      accepted.add(socket);
      socket.on('error', () => {}).on('close', () => accepted.delete(socket));
      socket.once('data', () => socket.write(refusal));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => {
      for (const socket of accepted) socket.destroy();
      server.close();
    });

    const locks = open(`postgres://app@127.0.0.1:${(server.address() as AddressInfo).port}/shop`);
    await until(() => locks.warnings.some((it) => it.includes('starting up')));
    expect(accepted.size).toBe(1);
    await locks.close();
    await eventually(() => accepted.size, 0);
  });

  it('are not opened again for a hold that is unlocked after its client has closed', async () => {
    const db = await postgres.database();
    const store = postgresStore(db.url);
    const locks = createLockClient({ store, ...testOptions({}, []) });
    const handle = await locks.getLock('order').lock();
    await locks.close();
    const calls = [vi.spyOn(store, 'read'), vi.spyOn(store, 'write')];

    expect(await failureOf(handle.unlock())).toMatchObject({ code: 'LOCK_LOST' });
    await setImmediate();
    for (const call of calls) expect(call).not.toHaveBeenCalled();
    await eventually(() => db.connections(), []);
  });

  it('are replaced when they go dead without notice', async () => {
    const db = await postgres.database();
    const { locks, proxy } = await db.proxied({ commandTimeout: 1000 });
    await until(() => Promise.all(range(20).map((it) => locks.getLock(`order:${it}`).isLocked())));
    proxy.dropSilently();
    expect(await until(() => locks.withLock('order', () => 'entered'))).toBe('entered');
  });

  it('stay for the last of its clients, and open again for an app that starts later', async () => {
    const db = await postgres.database();
    const store = postgresStore(db.url);
    const start = () => {
      const locks = createLockClient({ store, ...testOptions({}, []) });
      onTestFinished(() => locks.close());
      return locks;
    };
    for (const name of ['first', 'second']) {
      const [a, b] = [start(), start()];
      const held = await a.getLock(name).lock();
      const next = b.getLock(name).lock();
      await held.unlock();
      await a.close();
      await (await next).unlock();
      await b.close();
      await eventually(() => db.connections(), []);
    }
  });
});
