import type { LockClient } from 'nestjs-rlock/core';
import pg from 'pg';
import { beforeAll, expect, onTestFinished } from 'vitest';
import type { Options } from '../support/clients.js';
import {
  connectToPostgres,
  type PostgresSource,
  type StoreOptions,
} from '../support/postgres-clients.js';
import { startPostgresProxy } from '../support/postgres-proxy.js';
import {
  ADMIN,
  type PostgresServer,
  startPostgres,
  type StartPostgresOptions,
} from '../support/postgres.js';

export type Database = Awaited<ReturnType<ReturnType<typeof usePostgres>['database']>>;

/** A client that closes when the running test ends. */
export function open(source: PostgresSource, options?: Options, storeOptions?: StoreOptions) {
  const client = connectToPostgres(source, options, storeOptions);
  onTestFinished(() => client.close());
  return client;
}

/** A pool like an app's own, which ends with the running test. */
export function ownPool(config: pg.PoolConfig): pg.Pool {
  const pool = new pg.Pool(config).on('error', () => {});
  onTestFinished(() => pool.end());
  return pool;
}

/** One PostgreSQL for the spec file. Each test makes a database of its own on it. */
export function usePostgres(options?: StartPostgresOptions) {
  let server: PostgresServer;
  let serial = 0;
  beforeAll(async () => void (server = await startPostgres(options)));

  async function database() {
    const name = `test_${++serial}`;
    await server.query(`CREATE DATABASE ${name}`);
    const url = Object.assign(new URL(server.url), { pathname: name }).href;
    const admin = ownPool({ connectionString: url, application_name: ADMIN });
    const query = async (sql: string, values?: unknown[]) => (await admin.query(sql, values)).rows;

    return {
      name,
      url,
      query,
      client: (options?: Options, storeOptions?: StoreOptions) => open(url, options, storeOptions),

      /** A connection for the test's own transaction or `LISTEN`. */
      async connect(): Promise<pg.PoolClient> {
        const connection = await admin.connect();
        onTestFinished(() => connection.release(true));
        return connection;
      },

      /** A client behind a proxy of its own, which leads to this database or to `target`. */
      async proxied(options?: Options, target = { url }) {
        const proxy = await startPostgresProxy(target);
        return { locks: open(proxy.url, options), proxy };
      },

      /** The URL for a new user, who has no rights but those of `PUBLIC`. */
      async user() {
        const [username, password] = [`user_${++serial}`, 'hunter2'];
        await query(`CREATE USER ${username} PASSWORD '${password}'`);
        return { username, url: Object.assign(new URL(url), { username, password }).href };
      },

      async keys(table = 'rlock_records'): Promise<string[]> {
        return (await query(`SELECT key FROM ${table} ORDER BY key`)).map(({ key }) => key);
      },

      /** The connections to this database, but for the test's own. */
      connections: () =>
        server.query<{ pid: number; application_name: string; state: string; query: string }>(
          `SELECT pid, application_name, state, query FROM pg_stat_activity
           WHERE datname = $1 AND backend_type = 'client backend' AND application_name <> $2`,
          [name, ADMIN],
        ),

      /** Milliseconds by the server's clock. */
      async time(): Promise<number> {
        const [{ now }] = await query('SELECT clock_timestamp() AS now');
        return now.getTime();
      },
    };
  }

  return {
    get server() {
      return server;
    },
    database,
  };
}

/** Has the replicas compete for one lock and count one latch down, 15 times each. */
export async function expectExclusion(replicas: readonly LockClient[]): Promise<void> {
  const total = 15 * replicas.length;
  await replicas[0]!.getCountDownLatch('left').trySetCount(total + 1);
  const tokens: number[] = [];
  let count = 0;
  await Promise.all(
    replicas.map(async (locks) => {
      for (let turn = 0; turn < 15; turn++) {
        await locks.getFencedLock('count').withLock({ waitTime: Infinity }, async (handle) => {
          const seen = count;
          tokens.push(handle.fencingToken);
          await locks.ping();
          count = seen + 1;
        });
        await locks.getCountDownLatch('left').countDown();
      }
    }),
  );
  expect(count).toBe(total);
  expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  expect(await replicas[0]!.getCountDownLatch('left').getCount()).toBe(1);
}
