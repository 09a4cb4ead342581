import { inspect } from 'node:util';
import { createLockClient, LockError, LockUsageError } from 'nestjs-rlock/core';
import { postgresSchema, postgresStore } from 'nestjs-rlock/postgres';
import pg from 'pg';
import { describe, expect, it } from 'vitest';
import { freePort } from '#scripts/children';
import { AGES, type TestClient } from '../support/clients.js';
import { atPort } from '../support/postgres.js';
import { failureOf } from '../support/promises.js';
import { open, usePostgres } from './support.js';

const postgres = usePostgres();
const PASSWORD = 'hunter2';

function thrownBy(call: () => unknown): any {
  try {
    return { didNotThrow: call() };
  } catch (error) {
    return error;
  }
}

/** With causes and hidden properties, as a logger might print it. */
const printed = (value: unknown) => inspect(value, { depth: 8, showHidden: true });

describe('postgresStore', () => {
  it.each<[string, (port: number) => unknown]>([
    ['undefined', () => undefined],
    ['null', () => null],
    ['an empty text', () => ''],
    ['a Redis URL', (port) => `redis://:${PASSWORD}@127.0.0.1:${port}`],
    ['a URL that cannot be parsed', () => `postgres://app:${PASSWORD}@127.0.0.1:port/app`],
    ['a pg Client', (port) => new pg.Client({ host: '127.0.0.1', port, password: PASSWORD })],
    ['the settings of a pool', (port) => ({ host: '127.0.0.1', port, password: PASSWORD })],
  ])('refuses %s at once, and says what it takes', (_, sourceOf) => {
    const error = thrownBy(() => postgresStore(sourceOf(postgres.server.port) as string));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toMatch(/Pool|URL/);
    expect(printed(error)).not.toContain(PASSWORD);
  });

  it.each(['', 'a.b.c', '.locks', 'locks.', 'locks; DROP TABLE orders', 'a"b', 'x'.repeat(64), 7])(
    'refuses the table name %j, as postgresSchema does',
    (name) => {
      const table = name as string;
      for (const call of [
        () => postgresStore(postgres.server.url, { table }),
        () => postgresSchema({ table }),
      ]) {
        const error = thrownBy(call);
        expect(error).toBeInstanceOf(LockUsageError);
        expect(error.message).toContain('table');
      }
    },
  );

  it('does not show its password when it is printed', () => {
    const url = Object.assign(new URL(postgres.server.url), { password: PASSWORD }).href;
    const store = postgresStore(url);
    expect(inspect(store, { depth: 8 }) + JSON.stringify(store)).not.toContain(PASSWORD);
  });
});

describe('a client with a store', () => {
  it.each(['redis', 'nodes', 'replicas', 'eviction'] as const)('refuses the option %s', (name) => {
    const url = `redis://127.0.0.1:${postgres.server.port}`;
    const value = { redis: url, nodes: [url], replicas: { count: 1 }, eviction: 'ignore' }[name];
    const store = postgresStore(postgres.server.url);
    const error = thrownBy(() => createLockClient({ store, [name]: value }));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain(name);
  });

  it('refuses a RedLock', () => {
    expect(() => open(postgres.server.url).getRedLock('order')).toThrow(LockUsageError);
  });
});

describe('a call', () => {
  async function expectFailure(locks: TestClient, reason: RegExp, password: string) {
    for (const call of [() => locks.getLock('order').tryLock(), () => locks.ping()]) {
      const error = await failureOf(call());
      expect(error).toBeInstanceOf(LockError);
      expect(error.message).toMatch(reason);
      expect(printed([error, locks.warnings])).not.toContain(password);
    }
  }

  // With this commandTimeout, only an error that is not tried again ends a call.
  it.each([
    ['the password is wrong', { password: PASSWORD }, /password authentication failed/],
    ['the database does not exist', { pathname: 'shop' }, /"shop" does not exist/],
  ])('fails without waiting, and says so, if %s', async (_, change, reason) => {
    const url = Object.assign(new URL(postgres.server.url), change);
    await expectFailure(open(url.href, { commandTimeout: AGES }), reason, url.password);
  });

  it('fails without waiting, and says so, if the user may not use the table', async () => {
    const db = await postgres.database();
    await db.query(postgresSchema());
    const locks = open((await db.user()).url, { commandTimeout: AGES });
    await expectFailure(locks, /permission denied/, PASSWORD);
  });

  it('is unavailable, and says why, if nothing listens on the port', async () => {
    const url = atPort(postgres.server.url, await freePort());
    await expectFailure(open(url, { commandTimeout: 1000 }), /ECONNREFUSED/, new URL(url).password);
  });
});
