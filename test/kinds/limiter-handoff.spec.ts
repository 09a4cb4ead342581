// A limiter's places, as they pass on in memory.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type LockClient, LockLostError } from 'nestjs-rlock/core';
import { expect, it, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.js';
import { NEVER_WOKEN, stopClock, untilMidTurn } from '../support/hand-off.js';
import { range } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };

/** Counts the callers that are inside. */
class Visits {
  /** For each grant: its caller's limit, and how many were inside with that caller. */
  readonly grants: { limit: number; inside: number }[] = [];
  private inside = 0;

  get most(): number {
    return Math.max(...this.grants.map(({ inside }) => inside));
  }

  visit(locks: LockClient, limit: number): Promise<void> {
    return locks.getLimiter('exports', limit).withLock(forever, async () => {
      this.grants.push({ limit, inside: ++this.inside });
      await nextTurn();
      this.inside--;
    });
  }
}

it('serves 2,000 callers with few commands, and never more at once than the limit', async () => {
  const { locks, proxy } = await redis.proxied();
  const visits = new Visits();
  stopClock();
  await Promise.all(range(2000).map(() => visits.visit(locks, 3)));
  expect(visits.most).toBe(3);
  expect(proxy.count(scripts)).toBeLessThan(2000 / 4);
  await eventually(redis.leftovers, []);
});

it('never exceeds the limit while clients come and go', async () => {
  const visits = new Visits();
  const inBursts = async (size: number) => {
    const locks = redis.client();
    for (const _ of range(5)) await Promise.all(range(size).map(() => visits.visit(locks, 3)));
  };
  await Promise.all([10, 40, 200].map(inBursts));
  expect(visits.most).toBeLessThanOrEqual(3);
  await eventually(redis.leftovers, []);
});

it("asks Redis for each caller with handoff: 'confirmed'", async () => {
  const { locks, proxy } = await redis.proxied({ handoff: 'confirmed' });
  const visits = new Visits();
  stopClock();
  await Promise.all(range(50).map(() => visits.visit(locks, 1)));
  expect(proxy.count(scripts)).toBeGreaterThan(50);
});

it('serves a second process, although the first never runs out of callers', async () => {
  const { locks, proxy } = await redis.proxied();
  const visits = new Visits();
  const restartClock = stopClock();
  let isOver = false;
  const loop = async () => {
    while (!isOver) await visits.visit(locks, 2);
  };
  const loops = Promise.all(range(200).map(loop));
  onTestFinished(async () => {
    isOver = true;
    restartClock();
    await loops;
  });
  await until(() => visits.grants.length > 500);
  expect(proxy.count(scripts)).toBeLessThan(visits.grants.length / 2);
  await visits.visit(redis.client(), 2);
  expect(visits.most).toBe(2);
});

/** Three callers of a limiter of 1, of whom the first has just been passed the place in memory. */
async function threeInTurn() {
  const limiter = redis.client(NEVER_WOKEN).getLimiter('exports', 1);
  const restartClock = stopClock();
  const passers = range(5).map(() => limiter.withLock(forever, () => {}));
  const [first, second, third] = [limiter.lock(), limiter.lock(), limiter.lock()];
  await Promise.all(passers);
  // Callers that get the place in memory share one owner.
  const owners = async () => (await limiter.inspect()).holders.map(({ owner }) => owner);
  return { first, second, third, owners, restartClock };
}

it('stops passing a place on at the first confirmation that shows another process waiting', async () => {
  const { first, second, third, owners, restartClock } = await threeInTurn();
  const [shared] = await owners();
  const other = redis.client().getLimiter('exports', 1);
  const served = other.withLock(forever, () => {});
  await redis.untilQueued(other, 2);

  await (await first).unlock();
  expect(await owners()).toEqual([shared]);
  await (await second).unlock();
  expect(await owners()).not.toContain(shared);
  restartClock();
  await Promise.all([served, third.then((it) => it.unlock())]);
});

it('tells everyone who ran after a forced unlock in mid-turn', async () => {
  const { locks, proxy } = await redis.proxied(NEVER_WOKEN);
  stopClock();
  const { holder, tokens: entered, later } = await untilMidTurn(locks.getLimiter('exports', 1));
  const news = proxy.holdRequests(scripts);
  expect(await redis.client().getLimiter('exports', 1).forceUnlock()).toBe(true);
  const leaving = holder.unlock().catch((error: unknown) => error);
  await eventually(() => entered.length, 30);
  news.release();
  expect(await leaving).toBeInstanceOf(LockLostError);
  expect(await later).toEqual(
    range(19).map(() => ({ status: 'rejected', reason: expect.any(LockLostError) })),
  );
  await eventually(redis.leftovers, []);
});

it('passes no place to a caller with another limit', async () => {
  const locks = redis.client();
  const visits = new Visits();
  stopClock();
  await Promise.all(range(300).map((n) => visits.visit(locks, n % 100 < 80 ? 4 : 1)));
  expect(visits.most).toBe(4);
  expect(visits.grants.filter(({ limit, inside }) => inside > limit)).toEqual([]);
});

it('stops passing a place on once a caller with a higher limit has entered', async () => {
  const { first, second, third, owners, restartClock } = await threeInTurn();
  const higher = await redis.client().getLimiter('exports', 10).lock();
  // The second enters on the last confirmation. The next one shows two holders.
  await (await first).unlock();
  expect(await owners()).toHaveLength(2);
  await (await second).unlock();
  expect(await owners()).toHaveLength(1);
  restartClock();
  await higher.unlock();
  await (await third).unlock();
});
