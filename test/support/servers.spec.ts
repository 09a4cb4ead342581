import { Redis } from 'ioredis';
import pg from 'pg';
import { expect, it } from 'vitest';
import { startPgBouncer } from './pgbouncer.js';
import { startPostgres } from './postgres.js';
import { startWorker } from './processes.js';
import { lacks } from './real-proxies.js';
import { startRedis } from './redis-server.js';

it('restarts a killed Redis on its port, empty', async () => {
  const redis = await startRedis();
  await redis.admin.set('key', 'value');
  await redis.kill();
  expect(redis.running).toBe(false);
  await redis.restart();
  expect(await redis.admin.get('key')).toBeNull();
  expect(await redis.info('process_id')).toBe(String(redis.pid));
});

it('restarts a crashed PostgreSQL on its port, with what was committed', async () => {
  const postgres = await startPostgres();
  await postgres.query('CREATE TABLE kept AS SELECT 7 AS value');
  await postgres.kill();
  expect(postgres.running).toBe(false);
  await postgres.restart();
  expect(postgres.log()).toContain('automatic recovery in progress');
  expect(await postgres.query('SELECT value FROM kept')).toEqual([{ value: 7 }]);
});

it.skipIf(lacks('pgbouncer'))('shares a backend between the clients of PgBouncer', async () => {
  const { url } = await startPgBouncer(await startPostgres(), { default_pool_size: 1 });
  const clients = [new pg.Client(url), new pg.Client(url)];
  const backends = new Set<number>();
  for (const client of clients) {
    await client.connect();
    backends.add((await client.query('SELECT pg_backend_pid() AS pid')).rows[0].pid);
  }
  await Promise.all(clients.map((client) => client.end()));
  expect(backends.size).toBe(1);
});

it('quotes the log of a Redis that does not start', async () => {
  await expect(startRedis({ args: ['--no-such-setting', '1'] })).rejects.toThrow(/no-such-setting/);
});

it('ends the servers of a process that is killed', async () => {
  const owner = startWorker(new URL('fixtures/server-owner.ts', import.meta.url));
  const { redisUrl, postgresUrl } = await owner.next('started');
  const redis = new Redis(redisUrl, { retryStrategy: null }).on('error', () => {});
  const postgres = new pg.Client(postgresUrl).on('error', () => {});
  await Promise.all([redis.ping(), postgres.connect()]);
  const ended = Promise.all([
    new Promise((resolve) => redis.once('end', resolve)),
    new Promise((resolve) => postgres.once('end', resolve)),
  ]);

  expect(await owner.kill()).toEqual({ code: null, signal: 'SIGKILL' });
  await ended;
  await expect(owner.next('anything')).rejects.toThrow(/exited \(SIGKILL\)/);
});
