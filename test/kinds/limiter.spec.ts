import { describe, expect, it } from 'vitest';
import { engineOf, globalClock } from '../../libs/core/src/internal.js';
import { DirectRecords } from '../support/direct-records.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

it('says again, to a replayed attempt, that its process is still queued', async () => {
  const engine = engineOf(redis.client());
  const limiter = engine.store.open('limiter', 'exports', 1);
  const claim = { owner: engine.nextOwner(), leaseMs: 30_000, permits: 1, askedAt: 0 };
  const backlog = { waitedMs: 0, count: 2, nextWaitedMs: 0, previousOwner: undefined };
  const stillQueued = { granted: true, nextRetryInMs: expect.any(Number) };
  expect(await limiter.attempt(claim, 'subscribed', backlog)).toMatchObject(stillQueued);
  expect(await limiter.attempt(claim, 'subscribed', backlog)).toMatchObject(stillQueued);
  const { holders, waiters } = await limiter.inspect();
  expect([holders.length, waiters.length]).toEqual([1, 1]);
});

describe.each([
  ['on Redis', () => engineOf(redis.client()).store],
  ['in memory', () => new DirectRecords(globalClock).open()],
])('a process that is queued %s', (_where, openStore) => {
  const HOUR = 3_600_000;

  /** It has waited for 10 s longer than another, and now says that it has waited for `waitedMs`. */
  async function isGrantedAfter(waitedMs) {
    const limiter = openStore().open('limiter', 'reports', 1);
    const [holder, earlier, later] = [1, 2, 3].map(() => {
      return {
        owner: engineOf(redis.client()).nextOwner(),
        leaseMs: 30_000,
        permits: 1,
        askedAt: 0,
      };
    });
    const attempt = (claim, waitedMs) =>
      limiter.attempt(claim, 'polling', { waitedMs, count: 1 } as never);
    await attempt(holder, 0);
    await attempt(earlier, HOUR);
    await attempt(later, HOUR - 10_000);
    await limiter.release(holder!, 'local', 0);
    return (await attempt(earlier, waitedMs)).granted;
  }

  it('keeps its turn although its clock is slow', async () => {
    expect(await isGrantedAfter(HOUR - 20_000)).toBe(true);
  });

  it('does not keep it for a caller that came later', async () => {
    expect(await isGrantedAfter(HOUR - 60_000)).toBe(false);
  });
});
