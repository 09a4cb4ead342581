import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { range } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
const COUNTER = 'redisson_lock_token:{job}';

/** No confirmation grows old, so the lock is passed on in memory wherever it may be. */
async function passingLock() {
  const locks = redis.client();
  await locks.ping();
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  return locks.getFencedLock('job');
}

describe('tokens that are drawn in advance', () => {
  it('stay behind the clock, however often they are drawn', async () => {
    const lock = await passingLock();
    const tokens = await Promise.all(
      range(2000).map(() =>
        lock.withLock(forever, async ({ fencingToken }) => {
          expect(await lock.getToken()).toBe(fencingToken);
          return fencingToken;
        }),
      ),
    );
    expect(tokens.at(-1)! / 1000).toBeLessThan((await redis.time()) + 1);
  });

  it("leave a ticket with its own holder's token and label", async () => {
    const lock = await passingLock();
    const handles = range(6).map((n) => lock.lock({ ...forever, label: `caller ${n}` }));
    await Promise.all(handles.slice(0, -1).map(async (it) => (await it).unlock()));
    const last = await handles.at(-1)!;
    await last.detach({ leaseTime: '10m' });
    const { fencingToken } = last;
    expect((await lock.inspect()).holders).toMatchObject([{ fencingToken, label: 'caller 5' }]);
    expect(Number(await redis.admin.get(COUNTER))).toBe(fencingToken);
  });

  it("are not drawn from a counter that Java uses, which it reads as the holder's token", async () => {
    await redis.admin.incr(COUNTER);
    const lock = await passingLock();
    const leads = await Promise.all(
      range(8).map(() =>
        lock.withLock(
          forever,
          async (it) => Number(await redis.admin.get(COUNTER)) - it.fencingToken,
        ),
      ),
    );
    expect(leads).toEqual(Array(8).fill(0));
  });
});
