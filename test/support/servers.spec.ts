import { Redis } from 'ioredis';
import pg from 'pg';
import { expect, it } from 'vitest';
import { startWorker } from './processes.js';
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
