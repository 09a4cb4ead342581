import { type LockClient, LockLostError, LockUsageError } from 'nestjs-rlock/core';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.js';
import { startPostgres } from '../support/postgres.js';
import { deferred, failureOf, range } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';
import { expectRising } from '../support/tokens.js';

const redis = useRedis();

it('gives each grant a higher token, across clients and hand-overs', async () => {
  const tokens: number[] = [];
  const calls = [redis.client(), redis.client()].flatMap((locks) =>
    range(20).map(() =>
      locks
        .getFencedLock('stock')
        .withLock({ waitTime: Infinity }, (it) => tokens.push(it.fencingToken)),
    ),
  );
  await Promise.all(calls);
  expectRising(tokens, 40);
});

it('gives the same token to a replayed command, and none to a refusal', async () => {
  const { locks, proxy } = await redis.proxied({ fencing: 'counter' });
  const lock = locks.getFencedLock('stock');
  const [handle] = await Promise.all([lock.lock(), proxy.dropNextReply()]);
  expect(await lock.tryLock()).toBeNull();
  expect(handle.fencingToken).toBe(1);
  expect(await redis.admin.get('redisson_lock_token:{stock}')).toBe('1');
});

const COUNTER = 'redisson_lock_token:{stock}';
const draw = (locks: LockClient) => locks.getFencedLock('stock').withLock((it) => it.fencingToken);

it('gives locks, jobs and leaders higher tokens after a flush', async () => {
  const locks = redis.client();
  const election = locks.getLeaderElection('outbox');
  const drawEach = async () => {
    election.start();
    await new Promise((resolve) => election.onChange(resolve));
    const leader = election.term!.fencingToken;
    await election.stop();
    const job: any = await locks.getJob('pay').run(1, (run) => run.fencingToken);
    return [await draw(locks), job.result, leader];
  };
  const before = await drawEach();
  await redis.admin.flushall();
  const after = await drawEach();
  for (const [at, token] of before.entries()) expectRising([token, after[at]], 2);
});

it('lets a counter that only clock tokens use expire, about a day after its last use', async () => {
  const locks = redis.client();
  for (const _ of range(200)) await draw(locks);
  expect((await redis.admin.pttl(COUNTER)) / 3_600_000).toBeCloseTo(24, 0);
});

it.each([1, 10, 1000])('never expires a counter that someone has added %i to', async (amount) => {
  const locks = redis.client();
  const tokens = [await draw(locks), await redis.admin.incrby(COUNTER, amount)];
  tokens.push(await draw(locks), await draw(locks));
  expect(await redis.admin.pttl(COUNTER)).toBe(-1);
  expect(tokens).toEqual([...new Set(tokens)].toSorted((a, b) => a - b));
});

it("shares a counter with fencing: 'counter', which then never expires", async () => {
  const [clock, counter] = [redis.client(), redis.client({ fencing: 'counter' })];
  const tokens = [];
  for (const locks of [counter, clock, counter, clock]) {
    tokens.push(await draw(locks));
    expect(await redis.admin.pttl(COUNTER)).toBe(-1);
  }
  expectRising(tokens, 4);
});

it('keeps large tokens exact', async () => {
  await redis.admin.set('redisson_lock_token:{stock}', Number.MAX_SAFE_INTEGER - 1);
  const lock = redis.client().getFencedLock('stock');
  expect((await lock.lock()).fencingToken).toBe(Number.MAX_SAFE_INTEGER);
  expect((await lock.inspect()).holders[0]!.fencingToken).toBe(Number.MAX_SAFE_INTEGER);
});

it('refuses to re-enter a hold that has no token', async () => {
  const locks = redis.client();
  const call = locks.withLock('stock', () => locks.getFencedLock('stock').lock());
  await expect(call).rejects.toThrow(LockUsageError);
});

it('lets PostgreSQL refuse the write of a holder that was overtaken', async () => {
  const database = new pg.Client((await startPostgres()).url);
  await database.connect();
  onTestFinished(() => database.end());
  await database.query(`CREATE TABLE stock (id int, amount int, fence bigint NOT NULL DEFAULT 0)`);
  await database.query(`INSERT INTO stock VALUES (1, 10)`);

  // The pattern of docs/locks.md.
  const sell = (leaseTime: number, stall: () => unknown) =>
    redis
      .client()
      .getFencedLock('stock:1')
      .withLock({ waitTime: Infinity, leaseTime }, async ({ fencingToken }) => {
        const { rows } = await database.query(
          'UPDATE stock SET fence = $1 WHERE id = 1 AND fence <= $1 RETURNING amount',
          [fencingToken],
        );
        await stall();
        const { rowCount } = await database.query(
          'UPDATE stock SET amount = $2 WHERE id = 1 AND fence = $1',
          [fencingToken, rows[0].amount - 1],
        );
        return rowCount === 1;
      });

  const [stalled, woken] = [deferred(), deferred()];
  const stale = failureOf(sell(1000, () => (stalled.resolve(), woken.promise)));
  await stalled.promise;
  expect([await sell(0, () => {}), await sell(0, () => {})]).toEqual([true, true]);
  woken.resolve();

  expect(await stale).toBeInstanceOf(LockLostError);
  expect((await stale).result).toBe(false);
  expect((await database.query('SELECT amount FROM stock')).rows).toEqual([{ amount: 8 }]);
});

it('keeps the place of a process that adopts a ticket while it waits', async () => {
  const [owner, adopter, later] = [redis.client(), redis.client(), redis.client()];
  const lock = owner.getFencedLock('stock');
  const ticket = await (await lock.lock()).detach({ leaseTime: '1m' });
  const served: string[] = [];
  const calls = [];
  for (const [name, locks] of Object.entries({ adopter, later })) {
    calls.push(
      locks.getFencedLock('stock').withLock({ waitTime: Infinity }, () => served.push(name)),
    );
    await eventually(async () => (await lock.inspect()).listeners, calls.length);
  }
  await (await adopter.adopt(ticket)).unlock();
  await Promise.all(calls);
  expect(served).toEqual(['adopter', 'later']);
});
