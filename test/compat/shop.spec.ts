// The flash sale of an earlier release fills a database and stops. Today's then opens it.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Pool } from 'pg';
import { beforeAll, describe, expect, it } from 'vitest';
import { killOnExit } from '#scripts/children';
import { root } from '#scripts/commands';
import { buildRelease, STORED_FORMATS } from '#scripts/releases';
import { clientOf, OPENING_MS } from '../e2e/support/shop.js';
import { stopAtEnd } from '../support/cleanup.js';
import { eventually } from '../support/eventually.js';
import { startPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';

const STRATEGIES = ['conditional', 'one-lock', 'segments'];
const STOCK = 5;

type Shop = Awaited<ReturnType<typeof startShop>>;
type Sale = Awaited<ReturnType<typeof holdSale>>;

/** One replica, on plain Node: under tsx it would load today's source as its library. */
async function startShop(packageFolder: string, env: NodeJS.ProcessEnv) {
  const main = join(packageFolder, 'build/flash-sale/main.js');
  const child = fork(main, {
    execArgv: [],
    env: { ...process.env, ...env, PORT: '0' },
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  killOnExit(child);
  const exited = once(child, 'exit');
  const close = stopAtEnd(async () => {
    child.kill('SIGTERM');
    await exited;
  });
  const [started] = await Promise.race([once(child, 'message'), exited]);
  if (!started?.url) throw new Error(`${main} exited before it listened.`);
  return { ...clientOf(started.url), close };
}

async function order(shop: Shop, voucher: { id: number }, userId: string) {
  const { status, body } = await shop.order(voucher, userId);
  expect(status, JSON.stringify(body)).toBe(201);
  return body;
}

/** A voucher with one paid order and one unpaid. */
async function holdSale(shop: Shop, strategy: string) {
  const terms = { title: `Thé ${strategy}`, priceCents: 250, stock: STOCK, segments: 2, strategy };
  const voucher = await shop.sell(terms);
  const [paid, unpaid] = [await order(shop, voucher, 'ada'), await order(shop, voucher, 'bob')];
  expect((await shop.pay(paid)).status).toBe(200);
  return { voucher, orders: [paid, unpaid] };
}

/** A voucher whose only order was cancelled for want of payment. */
async function holdLapsedSale(shop: Shop): Promise<Sale> {
  const voucher = await shop.sell({ stock: 1, payWithinMs: 100 });
  const lapsed = await order(shop, voucher, 'ada');
  await eventually(async () => (await shop.get(`/orders/${lapsed.id}`)).status, 'cancelled');
  return { voucher, orders: [lapsed] };
}

/** All that the API tells of a sale from the database. */
async function viewOf(shop: Shop, { voucher, orders }: Sale) {
  const { readAt: _, ...terms } = await shop.get(`/vouchers/${voucher.id}`);
  return {
    terms,
    stock: await shop.get(`/vouchers/${voucher.id}/stock`),
    orders: await Promise.all(orders.map(({ id }) => shop.get(`/orders/${id}`))),
  };
}

/** Every row of every table, but for the list of migrations, which may grow. */
async function rowsOf(pool: Pool) {
  const tables = await pool.query(
    `SELECT tablename FROM pg_tables WHERE schemaname = 'flash_sale' AND tablename <> 'migrations'`,
  );
  const rows: Record<string, object[]> = {};
  for (const { tablename } of tables.rows) {
    rows[tablename] = (await pool.query(`SELECT * FROM flash_sale.${tablename} t ORDER BY t`)).rows;
  }
  return rows;
}

describe.each(STORED_FORMATS)("today's shop, on a database of format $version", (format) => {
  let shop: Shop;
  let pool: Pool;
  let env: NodeJS.ProcessEnv;
  let sales: Sale[];
  let lapsed: Sale;
  let left: {
    views: object[];
    figures: object[];
    receipts: object[];
    rows: Record<string, object[]>;
  };

  const views = () => Promise.all([...sales, lapsed].map((sale) => viewOf(shop, sale)));
  const figures = () =>
    Promise.all(sales.map(({ voucher }) => shop.get(`/vouchers/${voucher.id}/figures`)));
  /** Of each sale's order in this place. A leader issues them in the background. */
  const receipts = (place = 0) =>
    Promise.all(
      sales.map(({ orders }) =>
        until(async () => {
          const { status, body } = await shop.call('GET', `/orders/${orders[place].id}/receipt`);
          return status === 200 && body;
        }),
      ),
    );

  beforeAll(async () => {
    const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
    env = { REDIS_URL: redis.url, DATABASE_URL: postgres.url };
    pool = new Pool({ connectionString: postgres.url });
    stopAtEnd(() => pool.end());

    shop = await startShop(await buildRelease(format.commit), env);
    sales = await Promise.all(STRATEGIES.map((strategy) => holdSale(shop, strategy)));
    lapsed = await holdLapsedSale(shop);
    await eventually(async () => (await figures()).map(({ buyers }) => buyers), [2, 2, 2]);
    // Receipts came with format 2.
    const issued = format.version >= 2 ? await receipts() : sales.map(() => ({}));
    const shown = { views: await views(), figures: await figures(), receipts: issued };
    await shop.close();
    left = { ...shown, rows: await rowsOf(pool) };

    shop = await startShop(root, env);
  }, OPENING_MS);

  it('keeps every row', async () => {
    expect(left.rows.orders).toHaveLength(2 * STRATEGIES.length + 1);
    // Each new leader of the receipts raises that table's fence, as a later test shows.
    const counters = left.rows.receipt_counter?.map((row) => ({
      ...row,
      fence: expect.any(String),
    }));
    const kept = { ...left.rows, ...(counters && { receipt_counter: counters }) };
    expect(await rowsOf(pool)).toMatchObject(kept);
  });

  it('shows the same vouchers, stock, orders and figures', async () => {
    expect(await views()).toMatchObject(left.views);
    expect(await figures()).toMatchObject(left.figures);
  });

  it('has a receipt for each paid order, and keeps those that were issued', async () => {
    const issued = await receipts();
    expect(issued).toMatchObject(left.receipts);
    expect(new Set(issued.map(({ number }) => number))).toEqual(new Set([1, 2, 3]));
  });

  it('takes payment for an old order, and refuses its buyer a second', async () => {
    for (const { voucher, orders } of sales) {
      expect(await shop.pay(orders[1])).toMatchObject({ status: 200, body: { status: 'paid' } });
      expect((await shop.order(voucher, 'ada')).body.code).toBe('ALREADY_ORDERED');
    }
    expect((await shop.pay(lapsed.orders[0])).body.code).toBe('ORDER_CANCELLED');
  });

  it('goes on numbering the receipts, past the fence of the old leader', async () => {
    expect(new Set((await receipts(1)).map(({ number }) => number))).toEqual(new Set([4, 5, 6]));
  });

  it('sells on, past the fencing tokens that the release stored', async () => {
    for (const { voucher } of [...sales, lapsed]) await order(shop, voucher, 'cy');
  });

  it(
    'sells exactly the rest once Redis has been replaced too',
    { timeout: OPENING_MS },
    async () => {
      await shop.close();
      shop = await startShop(root, { ...env, REDIS_URL: (await startRedis()).url });
      for (const { voucher } of sales) {
        for (const userId of ['di', 'ed']) await order(shop, voucher, userId);
        expect((await shop.order(voucher, 'flo')).body.code).toBe('SOLD_OUT');
      }
    },
  );
});
