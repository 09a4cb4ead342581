import {
  ClsPluginTransactional,
  Transactional,
  type TransactionalAdapter,
  TransactionHost,
} from '@nestjs-cls/transactional';
import { Injectable } from '@nestjs/common';
import { ClsModule } from 'nestjs-cls';
import { Pool, type PoolClient } from 'pg';
import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { DistributedLock } from 'nestjs-rlock';
import { useRedis } from '../nest/harness.js';
import { startPostgres } from '../support/postgres.js';
import { range } from '../support/promises.js';
import { until } from '../support/until.js';

type Adapter = TransactionalAdapter<Pool, Pool | PoolClient, object>;

const redis = useRedis();
let pool: Pool;

beforeAll(async () => {
  pool = new Pool({ connectionString: (await startPostgres()).url });
  // The trigger runs at COMMIT, and waits there for as long as a test holds the advisory lock.
  await pool.query(`
    CREATE TABLE orders (user_id integer NOT NULL);
    CREATE TABLE accounts AS SELECT id, 1000 AS balance FROM generate_series(0, 1) AS id;
    CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON orders
      DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall();
  `);
});
afterEach(() => pool.query('DELETE FROM orders'));
afterAll(() => pool.end());

const adapterFor = (connection: Pool): Adapter => ({
  connection,
  optionsFactory: () => ({
    getFallbackInstance: () => connection,
    async wrapWithTransaction(_options, work, setClient) {
      const client = await connection.connect();
      try {
        await client.query('BEGIN');
        setClient(client);
        const result: unknown = await work();
        await client.query('COMMIT');
        return result;
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    },
  }),
});

@Injectable()
class Orders {
  constructor(private readonly host: TransactionHost<Adapter>) {}

  @DistributedLock({ key: 'order:#{0}', waitTime: 20_000 })
  @Transactional()
  async place(userId: number, afterwards = () => {}) {
    const placed = await this.insertOnce(userId);
    afterwards();
    return placed;
  }

  @Transactional()
  @DistributedLock({ key: 'order:#{0}', waitTime: 20_000 })
  async placeWithLockBelow(userId: number) {
    return this.insertOnce(userId);
  }

  @Transactional()
  @DistributedLock({ key: 'order:#{0}' })
  async placeTwice(userId: number) {
    return [await this.place(userId), await this.placeWithLockBelow(userId)];
  }

  @Transactional()
  @DistributedLock({ keys: ['account:#{0}', 'account:#{1}'], waitTime: 50_000 })
  async transfer(from: number, to: number) {
    const { tx } = this.host;
    for (const [id, change] of [
      [from, -1],
      [to, 1],
    ] as const) {
      const { rows } = await tx.query('SELECT balance FROM accounts WHERE id = $1', [id]);
      await tx.query('UPDATE accounts SET balance = $2 WHERE id = $1', [
        id,
        rows[0].balance + change,
      ]);
    }
  }

  private async insertOnce(userId: number) {
    const { tx } = this.host;
    const earlier = await tx.query('SELECT 1 FROM orders WHERE user_id = $1', [userId]);
    if (earlier.rowCount) return false;
    await tx.query('INSERT INTO orders VALUES ($1)', [userId]);
    return true;
  }
}

async function startOrders() {
  const plugins = [new ClsPluginTransactional({ adapter: adapterFor(pool) })];
  const app = await redis.start({ imports: [ClsModule.forRoot({ plugins })], providers: [Orders] });
  return app.get(Orders);
}

async function stallCommits() {
  const client = await pool.connect();
  await client.query('SELECT pg_advisory_lock(1)');
  const waiting = `SELECT 1 FROM pg_stat_activity WHERE query = 'COMMIT' AND wait_event = 'advisory'`;
  return {
    reachedBy: (commits: number) =>
      until(async () => (await pool.query(waiting)).rowCount === commits),
    end: () => client.release(true),
  };
}

const orderCount = async () => (await pool.query('SELECT 1 FROM orders')).rowCount;

it.each([
  ['above', 'place'],
  ['below', 'placeWithLockBelow'],
] as const)(
  '%s @Transactional, the lock is released only after a slow commit',
  async (_, place) => {
    const [orders, stall] = await Promise.all([startOrders(), stallCommits()]);
    const clicks = Promise.all([orders[place](7), orders[place](7)]);
    await stall.reachedBy(1);
    const during = [await redis.isLocked('order:7'), await orderCount()];
    stall.end();
    expect(during).toEqual([true, 0]);
    expect(await clicks).toEqual([true, false]);
    expect([await redis.isLocked('order:7'), await orderCount()]).toEqual([false, 1]);
  },
);

it('150 transfers with the lock below @Transactional create no money', async () => {
  const orders = await startOrders();
  await Promise.all(
    range(150).map((at) => (at % 3 ? orders.transfer(0, 1) : orders.transfer(1, 0))),
  );
  const { rows } = await pool.query('SELECT balance FROM accounts ORDER BY id');
  expect(rows).toEqual([{ balance: 950 }, { balance: 1050 }]);
});

it('a nested call re-enters through the transaction, in either order', async () => {
  const orders = await startOrders();
  expect(await orders.placeTwice(7)).toEqual([true, false]);
});

it('an error rolls back, and then releases', async () => {
  const orders = await startOrders();
  const failure = new Error('payment declined');
  const declined = orders.place(7, () => {
    throw failure;
  });
  await expect(declined).rejects.toBe(failure);
  expect([await redis.isLocked('order:7'), await orderCount()]).toEqual([false, 0]);
});
