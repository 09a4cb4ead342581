import { LockError, LockUsageError } from 'nestjs-rlock/core';
import { postgresSchema } from 'nestjs-rlock/postgres';
import { describe, expect, it } from 'vitest';
import { AGES } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { failureOf, range } from '../support/promises.js';
import { until } from '../support/until.js';
import { open, usePostgres } from './support.js';

const postgres = usePostgres();

describe('the table', () => {
  it('is made once by replicas that all start together, and one of them gets the lock', async () => {
    const db = await postgres.database();
    // Which statement loses the race, and with which error, differs from try to try.
    for (const table of range(4).map((round) => `locks_${round}`)) {
      const replicas = range(12).map(() => db.client({}, { table }));
      const handles = await Promise.all(replicas.map((it) => it.getLock('order').tryLock()));
      expect(handles.filter(Boolean)).toHaveLength(1);
      expect(await db.keys(table)).toEqual(['order']);
      expect(replicas.flatMap(({ warnings }) => warnings)).toEqual([]);
      await Promise.all(replicas.map((it) => it.close()));
    }
  });

  it('is found by a replica whose own CREATE TABLE waited for a migration', async () => {
    const db = await postgres.database();
    const migration = await db.connect();
    await migration.query(`BEGIN; ${postgresSchema()}`);
    const call = db.client().withLock('order', () => 'entered');
    await until(async () => (await db.query('SELECT FROM pg_locks WHERE NOT granted')).length);
    await migration.query('COMMIT');
    expect(await call).toBe('entered');
  });

  it('is the only one, is logged, and is the same as the exported SQL makes', async () => {
    const [made, migrated] = [await postgres.database(), await postgres.database()];
    await made.client().withLock('order', () => {});
    await migrated.query(`${postgresSchema()}; ${postgresSchema()}`);
    const layout = `SELECT relname, relkind, relpersistence, attname, atttypid, attnotnull
      FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
      WHERE relnamespace = 'public'::regnamespace AND attnum > 0 ORDER BY relname, attnum`;
    const columns = await made.query(layout);
    expect(columns).toEqual(await migrated.query(layout));
    expect(columns.filter(({ relkind }) => relkind === 'r')).toMatchObject(
      ['key', 'value', 'version', 'expires_at', 'reserved_until'].map((attname) => ({
        relname: 'rlock_records',
        relpersistence: 'p',
        attname,
      })),
    );
  });

  it('may be in another schema, and shares no lock with another table', async () => {
    const db = await postgres.database();
    await db.query('CREATE SCHEMA app');
    for (const table of ['app.locks', 'locks', 'order']) {
      expect(await db.client({ prefix: 'shop:' }, { table }).getLock('a').tryLock()).not.toBeNull();
    }
    for (const table of ['app.locks', 'public.locks', '"order"']) {
      expect(await db.keys(table)).toEqual(['shop:a']);
    }
  });

  it.each([true, false])(
    'serves a user who may not create it (createTable: %s)',
    async (createTable) => {
      const db = await postgres.database();
      const { username, url } = await db.user();
      await db.query(`CREATE SCHEMA app; ${postgresSchema({ table: 'app.locks' })}`);
      await db.query(`GRANT USAGE ON SCHEMA app TO ${username};
      GRANT SELECT, INSERT, UPDATE, DELETE ON app.locks TO ${username}`);
      const [a, b] = range(2).map(() => open(url, {}, { table: 'app.locks', createTable }));

      const held = await a!.getFencedLock('order').lock();
      const next = b!.getFencedLock('order').lock();
      await held.unlock();
      expect((await next).fencingToken).toBeGreaterThan(held.fencingToken);
      expect([...a!.warnings, ...b!.warnings]).toEqual([]);
    },
  );

  it.each([
    ['createTable is false', false],
    ['the user may not create it', true],
  ])('is named, with the remedy, if it is missing and %s', async (_, createTable) => {
    const db = await postgres.database();
    const { username, url } = await db.user();
    // With this commandTimeout, only an error that is not tried again ends the call.
    const locks = open(createTable ? url : db.url, { commandTimeout: AGES }, { createTable });
    const error = await failureOf(locks.getLock('order').tryLock());
    expect(error).toBeInstanceOf(LockError);
    expect(error.message).toMatch(/rlock_records.*postgresSchema/s);
    expect(await db.query("SELECT FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);

    await db.query(`${postgresSchema()}; GRANT ALL ON rlock_records TO ${username}`);
    expect(await locks.withLock('order', () => 'entered')).toBe('entered');
  });

  it('is made again if it is dropped, and the holder is told of its loss', async () => {
    const db = await postgres.database();
    const locks = db.client();
    const handle = await locks.getLock('order').lock();
    await db.query('DROP TABLE rlock_records');
    expect(await failureOf(handle.unlock())).toMatchObject({ code: 'LOCK_LOST' });
    expect(await locks.withLock('order', () => db.keys())).toEqual(['order']);
  });
});

describe('a row', () => {
  it('goes when its lock is released', async () => {
    const db = await postgres.database();
    expect(await db.client().withLock('order', () => db.keys())).toEqual(['order']);
    await eventually(() => db.keys(), []);
  });

  it('is removed once it has lapsed, although its client has gone idle', async () => {
    const db = await postgres.database();
    const locks = db.client();
    await locks.getLock('held').lock();
    await locks.getLock('forgotten').lock({ leaseTime: 2000 });
    await eventually(() => db.keys(), ['held']);
  });

  it('is removed by a later replica if it lapsed when none was running', async () => {
    const db = await postgres.database();
    const gone = db.client();
    await Promise.all(
      range(30).map((index) => gone.getLock(`old:${index}`).lock({ leaseTime: AGES })),
    );
    await gone.getLock('held').lock({ leaseTime: AGES });
    await gone.getSemaphore('seats').trySetPermits(3);
    await gone.close();
    await db.query(
      "UPDATE rlock_records SET expires_at = now() - interval '1 day' WHERE key LIKE 'old:%'",
    );

    await db.client().withLock('other', () => {});
    await eventually(() => db.keys(), ['held', 'seats']);
  });
});

describe('a name', () => {
  it('may have any characters and 4,096 of them, and is never taken for another', async () => {
    const names = [
      ...['a', 'a\0', 'a\0b', 'a%00', 'a\\0', 'a\\u0000', 'a ', 'A', 'a\n'],
      ...["'", '"', '\\', "'; DROP TABLE rlock_records; --", '$1', '%', '_'],
      ...['🔒', '🔓', '\ufffd', '\u00e9', 'e\u0301'],
      ...['x', '🔒', '\0'].flatMap((it) =>
        ['1', '2'].map((end) => it.repeat(4095 / it.length) + end),
      ),
    ];
    const db = await postgres.database();
    const [a, b] = [db.client(), db.client()];
    const handles = await Promise.all(
      names.map((name) => a.getLock(name).tryLock({ label: name.slice(0, 40).toWellFormed() })),
    );
    expect(handles.map((handle) => handle?.name)).toEqual(names);
    expect(await db.keys()).toHaveLength(names.length);
    for (const name of names) expect(await b.getLock(name).tryLock()).toBeNull();

    const waits = names.map((name) => b.withLock(name, { waitTime: Infinity }, (it) => it.name));
    await b.ping();
    await Promise.all(handles.map((handle) => handle!.unlock()));
    expect(await Promise.all(waits)).toEqual(names);
  });

  it.each(['\ud83d', 'a\udd12'])('is refused if it has a lone surrogate (%j)', (name) => {
    expect(() => open(postgres.server.url).getLock(name)).toThrow(LockUsageError);
  });
});
