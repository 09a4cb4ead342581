import { expect, it } from 'vitest';
import { engineOf } from '../../libs/core/src/internal.js';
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
