import { Client } from 'pg';
import { expect, it } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { descendantsOf, processes, run } from './support/launcher.js';
import { OPENING_MS, openShop } from './support/shop.js';

const SLOW = { timeout: 2 * OPENING_MS };

it('stops every process on Ctrl-C, a frozen replica too', SLOW, async () => {
  const shop = await openShop();
  const started = descendantsOf(shop.child.pid!);
  expect(started).toEqual(expect.arrayContaining(shop.replicas.map(({ pid }) => pid)));
  expect((await shop.front.order({ id: 1 }, 'ada')).status).toBe(201);
  process.kill(shop.one.pid, 'SIGSTOP');

  process.kill(-shop.child.pid!, 'SIGINT');
  expect(await shop.ended).toMatchObject({ code: 130 });
  await until(() => !processes().some(({ pid }) => started.includes(pid)));
});

it("keeps its orders in the user's database, and touches nothing else", SLOW, async () => {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  const sql = async (text: string) => {
    const client = await new Client(postgres.url).connect();
    return client.query(text).finally(() => client.end());
  };
  await sql(`CREATE TABLE orders AS SELECT 'theirs' AS owner`);
  await redis.admin.set('orders', 'theirs');

  const first = await openShop({ REDIS_URL: ` ${redis.url} `, DATABASE_URL: ` ${postgres.url}\n` });
  const voucher = await first.one.sell({ strategy: 'one-lock' });
  const { body: order } = await first.one.order(voucher, 'ada');
  await first.two.order(voucher, 'bob');
  await first.stop();
  const strangers = (await redis.admin.keys('*')).filter((key) => !key.includes('flash-sale:'));
  expect(strangers).toEqual(['orders']);
  expect((await sql('SELECT * FROM orders')).rows).toEqual([{ owner: 'theirs' }]);

  // This run has a new Redis, whose fencing tokens start again.
  const second = await openShop({ DATABASE_URL: postgres.url });
  expect(await second.one.get(`/orders/${order.id}`)).toEqual(order);
  expect((await second.one.order(voucher, 'ada')).body.code).toBe('ALREADY_ORDERED');
  expect((await second.one.order(voucher, 'cy')).status).toBe(201);
  await second.stop();
});

it("leaves the user's Redis as it was when the database is its own", SLOW, async () => {
  const redis = await startRedis();
  await redis.admin.set('flash-sale:theirs', 'kept');

  const { code } = await run('rush', ['--users', '10'], { REDIS_URL: redis.url });
  expect(code).toBe(0);
  expect(await redis.info('total_commands_processed').then(Number)).toBeGreaterThan(100);
  expect(await redis.admin.keys('*')).toEqual(['flash-sale:theirs']);
});

it('names a server that it cannot use, and keeps the password to itself', SLOW, async () => {
  const [redis, postgres] = await Promise.all([
    startRedis({ args: ['--requirepass', 'right'], admin: { password: 'right' } }),
    startPostgres(),
  ]);
  const cases = [
    [{ REDIS_URL: `redis://:hunter2@127.0.0.1:${redis.port}` }, 'Redis at REDIS_URL: WRONGPASS'],
    [
      { DATABASE_URL: `postgres://postgres:hunter2@127.0.0.1:${postgres.port}/postgres` },
      'PostgreSQL at DATABASE_URL: password authentication failed',
    ],
    [{ DATABASE_URL: 'hunter2' }, 'DATABASE_URL must be a URL'],
  ] as const;

  for (const [env, message] of cases) {
    const { code, stderr } = await run('rush', [], env);
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
    expect(stderr).not.toContain('hunter2');
  }
});
