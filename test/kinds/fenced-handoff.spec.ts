// A fenced lock that passes on in memory, with tokens that Redis has kept for the process.
import { type LockClient, LockLostError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Options } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { NEVER_WOKEN, stopClock, untilMidTurn } from '../support/hand-off.js';
import { startWorker } from '../support/processes.js';
import { range } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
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

it.each([
  [3000, 1],
  [60, 50],
])('gives %i × %i calls rising tokens, with few commands', async (callers, calls) => {
  const { locks, proxy } = await redis.proxied();
  stopClock();
  expectRising(await crowd([locks], callers, calls), 3000);
  expect(proxy.count(scripts)).toBeLessThan(3000 / 5);
});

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

it("shows the holder's token in mid-turn, while the counter is ahead", async () => {
  const lock = redis.client().getFencedLock('stock');
  stopClock();
  const { holder, later } = await untilMidTurn(lock);
  const { fencingToken } = holder;
  const other = redis.client().getFencedLock('stock');
  expect(await other.getToken()).toBe(fencingToken);
  expect((await other.inspect()).holders).toMatchObject([{ fencingToken }]);
  expect(await counter()).toBeGreaterThan(fencingToken);
  await holder.unlock();
  await later;
});

it('gives each holder its own token from getToken()', async () => {
  const lock = redis.client().getFencedLock('stock');
  stopClock();
  const gaps = range(50).map(() =>
    lock.withLock(forever, async ({ fencingToken }) => fencingToken - (await lock.getToken())!),
  );
  expect(await Promise.all(gaps)).toEqual(range(50).map(() => 0));
});

it.each([
  ['do nothing', false],
  ['call getToken()', true],
])('gives a higher token after a flush that follows 5,000 holders who %s', async (_, asks) => {
  const locks = redis.client();
  const lock = locks.getFencedLock('stock');
  const tokens: number[] = [];
  const answers: Promise<unknown>[] = [];
  const visit = () =>
    lock.withLock(forever, async ({ fencingToken }) => {
      tokens.push(fencingToken);
      if (asks) answers.push(lock.getToken());
      // Each sends a confirmation. Few are awaited, so that a slow machine sends them as fast.
      if (tokens.length % 100 === 0) await answers.at(-1);
    });
  await Promise.all(range(5000).map(visit));
  await Promise.all(answers);
  await redis.admin.flushall();
  // Only the clock is left to go by, so the tokens must not have run ahead of it.
  expect(await draw(locks)).toBeGreaterThan(tokens.at(-1)!);
});

it('gives a token above all those given out after a forced unlock in mid-turn', async () => {
  const { locks, proxy } = await redis.proxied(NEVER_WOKEN);
  stopClock();
  const { holder, tokens, later } = await untilMidTurn(locks.getFencedLock('stock'));
  const news = proxy.holdRequests(scripts);
  const other = adder().getFencedLock('stock');
  await other.forceUnlock();
  const next = await other.lock();

  // The first process has not heard of it, and goes on through the tokens that were kept for it.
  const leaving = holder.unlock().catch((error: unknown) => error);
  await eventually(() => tokens.length, 30);
  expectRising([...tokens, next.fencingToken], 31);

  news.release();
  expect(await leaving).toBeInstanceOf(LockLostError);
  expect(await later).toEqual(
    range(19).map(() => ({ status: 'rejected', reason: expect.any(LockLostError) })),
  );
  // What it sent late has neither set the counter back nor replaced the holder's token.
  expect([await counter(), await other.getToken()]).toEqual([next.fencingToken, next.fencingToken]);
});

it('gives a token above all those given out after a process is killed in mid-turn', async () => {
  const file = new URL('../support/fixtures/mid-turn.ts', import.meta.url);
  const worker = startWorker(file, [redis.server.url, 'stock']);
  onTestFinished(() => worker.stop());
  const { tokens } = await worker.next('inside');
  await worker.kill();
  expect(await counter()).toBeGreaterThan(tokens.at(-1));
  // Its lease ends.
  await redis.admin.pexpire('stock', 0);
  expectRising([...tokens, await draw(adder())], 21);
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

it.each<Options>([{ fencing: 'counter' }, { handoff: 'confirmed' }])(
  'asks Redis for each token, and leaves no gap, with %j',
  async (options) => {
    await redis.admin.set(COUNTER, FAR_AHEAD);
    const { locks, proxy } = await redis.proxied(options);
    stopClock();
    expect(await crowd([locks], 20, 5)).toEqual(range(100).map((n) => FAR_AHEAD + n + 1));
    expect(proxy.count(scripts)).toBeGreaterThan(100);
  },
);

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
