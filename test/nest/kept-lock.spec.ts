import { currentLock, DistributedLock, LockService } from 'nestjs-rlock';
import { once } from 'node:events';
import { lastValueFrom, type Observable, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { until } from '../support/until.js';
import { useRedis } from './harness.js';

const redis = useRedis();

class Feeds {
  @DistributedLock('feed')
  async plain(): Promise<Observable<number>> {
    return of(1);
  }

  @DistributedLock('feed')
  async unlocksEarly(): Promise<Observable<number>> {
    await currentLock()!.unlock();
    return of(1);
  }

  @DistributedLock({ key: 'feed', leaseTime: 200, onLost: 'return' })
  async outlastsLease(): Promise<Observable<number>> {
    await once(currentLock()!.signal, 'abort');
    return of(1);
  }
}

describe('an async method that resolves to an Observable', () => {
  it.each(['unlocksEarly', 'outlastsLease'] as const)(
    'gives it even if it %s, and a later subscriber takes the lock anew',
    async (method) => {
      const app = await redis.start({ providers: [Feeds] });
      const stream = await app.get(Feeds)[method]();
      await new Promise(setImmediate);
      await until(async () => !(await app.get(LockService).getLock('feed').isLocked()));
      expect(await lastValueFrom(stream)).toBe(1);
    },
  );

  it('is surrounded by an observer once', async () => {
    const app = await redis.start({ providers: [Feeds] });
    let times = 0;
    app.get(LockService).observe({ onEvent() {}, around: (_call, work) => (times++, work()) });
    await lastValueFrom(await app.get(Feeds).plain());
    expect(times).toBe(1);
  });
});
