// The tokens of a fenced lock that many callers of one process wait for.
import { type LockClient, LockLostError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { NEVER_WOKEN, stopClock, untilMidTurn } from '../support/hand-off.js';
import { range } from '../support/promises.js';
import { expectRising } from '../support/tokens.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
const COUNTER = 'redisson_lock_token:{stock}';
/** Centuries ahead of the clock, which would otherwise hide a counter that is too low. */
const FAR_AHEAD = 8e15;

const counter = async () => Number(await redis.admin.get(COUNTER));
/** It only adds 1, so the clock cannot hide a counter that is too low. */
const adder = () => redis.client({ fencing: 'counter' });
const draw = (locks: LockClient) =>
  locks.getFencedLock('stock').withLock(forever, (it) => it.fencingToken);

/** The tokens in the order of their grants. Each client has `callers`, who each call `calls` times. */
async function crowd(clients: LockClient[], callers: number, calls = 1): Promise<number[]> {
  const tokens: number[] = [];
  const call = async (locks: LockClient) => {
    const lock = locks.getFencedLock('stock');
    for (const _ of range(calls))
      await lock.withLock(forever, (it) => tokens.push(it.fencingToken));
  };
  await Promise.all(clients.flatMap((locks) => range(callers).map(() => call(locks))));
  return tokens;
}

describe.each([
  ['follows the clock', async () => {}],
  ['is ahead of the clock', () => redis.admin.set(COUNTER, FAR_AHEAD)],
])('with a counter that %s', (_, prepare) => {
  it('keeps tokens rising while clients take turns', async () => {
    await prepare();
    const clients = range(3).map(() => redis.client());
    const tokens = await crowd(clients, 50, 20);
    expectRising(tokens, 3000);
    expect(await counter()).toBe(tokens.at(-1));
  });

  it('ends at the last token that was used', async () => {
    await prepare();
    const locks = redis.client();
    stopClock();
    const tokens = await crowd([locks], 40, 5);
    const seen = [locks, redis.client()].map((it) => it.getFencedLock('stock').getToken());
    expect(await Promise.all([counter(), ...seen])).toEqual(range(3).map(() => tokens.at(-1)));
    await eventually(redis.leftovers, []);
  });
});

it("shows each holder's token to every client, and in the key that Java reads", async () => {
  const [lock, other] = [redis.client(), redis.client()].map((it) => it.getFencedLock('stock'));
  stopClock();
  const visit = () =>
    lock!.withLock(forever, async ({ fencingToken }) => {
      const seen = await Promise.all([other!.getToken(), counter(), lock!.getToken()]);
      expect(seen).toEqual([fencingToken, fencingToken, fencingToken]);
      expect((await other!.inspect()).holders).toMatchObject([{ fencingToken }]);
    });
  await Promise.all(range(50).map(visit));
});

it('gives a higher token after a flush that follows a turn', async () => {
  const locks = redis.client();
  const tokens = await crowd([locks], 30);
  await redis.admin.flushall();
  // Only the clock is left to go by, so the tokens must not have run ahead of it.
  expectRising([...tokens, await draw(locks)], 31);
});

it('lets nobody else in with a lower token after a forced unlock in mid-turn', async () => {
  const restartClock = stopClock();
  const lock = redis.client(NEVER_WOKEN).getFencedLock('stock');
  const { holder, tokens, later } = await untilMidTurn(lock);
  const other = adder().getFencedLock('stock');
  await other.forceUnlock();
  const next = await other.lock();
  tokens.push(next.fencingToken);
  await expect(holder.unlock()).rejects.toThrow(LockLostError);
  expectRising(tokens, 12);
  restartClock();
  await next.unlock();
  await later;
  expectRising(tokens, 31);
});

it('keeps the token of a lock that is detached in mid-turn', async () => {
  stopClock();
  const { holder, tokens, later } = await untilMidTurn(redis.client().getFencedLock('stock'));
  const adopted = await redis.client().adopt(await holder.detach({ leaseTime: '1m' }));
  expect(adopted.fencingToken).toBe(holder.fencingToken);
  await adopted.unlock();
  await later;
  expectRising([...tokens, await draw(adder())], 31);
});

it('leaves no gap between the tokens of a counter', async () => {
  await redis.admin.set(COUNTER, FAR_AHEAD);
  expect(await crowd([adder()], 20, 5)).toEqual(range(100).map((n) => FAR_AHEAD + n + 1));
});

it('never expires a counter that a client which only adds 1 has used', async () => {
  const locks = redis.client();
  await draw(locks);
  await draw(adder());
  stopClock();
  const { holder, tokens, later } = await untilMidTurn(locks.getFencedLock('stock'));
  expect(await redis.admin.pttl(COUNTER)).toBe(-1);
  await holder.unlock();
  await later;
  expect(await redis.admin.pttl(COUNTER)).toBe(-1);
  expect(await draw(adder())).toBe(tokens.at(-1)! + 1);
});

it('keeps the expiry of a counter that only clock tokens use', async () => {
  const hoursLeft = async () => (await redis.admin.pttl(COUNTER)) / 3_600_000;
  const locks = redis.client();
  stopClock();
  const { holder, later } = await untilMidTurn(locks.getFencedLock('stock'));
  expect(await hoursLeft()).toBeCloseTo(24, 0);
  await holder.unlock();
  await later;
  await crowd([locks], 40, 5);
  // An expiry that no longer matched the value would be removed by this.
  await draw(locks);
  expect(await hoursLeft()).toBeCloseTo(24, 0);
});
