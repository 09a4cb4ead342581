import type { LockHandle } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { inEachStore, takeFrom } from './support.js';

inEachStore((check) => {
  it('the semaphore agrees with a number', () =>
    check(['set', 'take', 'take', 'release', 'add', 'drain', 'delete'], async (name, steps) => {
      let count: number | undefined;
      for (const { action, who, which } of steps) {
        const [semaphore, permits, had] = [who.getSemaphore(name), 1 + (which % 3), count ?? 0];
        if (action === 'set') {
          expect(await semaphore.trySetPermits(which)).toBe(count === undefined);
          count ??= which;
        } else if (action === 'take') {
          expect(await semaphore.tryAcquire(permits)).toBe(had >= permits);
          if (had >= permits) count = had - permits;
        } else if (action === 'release') {
          await semaphore.release(permits);
          count = had + permits;
        } else if (action === 'add') {
          await semaphore.addPermits(which - 6);
          count = had + which - 6;
        } else if (action === 'drain') {
          expect(await semaphore.drainPermits()).toBe(Math.max(had, 0));
          if (had > 0) count = 0;
        } else {
          expect(await semaphore.delete()).toBe(count !== undefined);
          count = undefined;
        }
        expect(await semaphore.availablePermits()).toBe(count ?? 0);
      }
    }));

  it('expiring permits agree with a total and a list', () =>
    check(['take', 'take', 'release', 'add'], async (name, steps, observer) => {
      let total = 4;
      const held: { handle: LockHandle; permits: number }[] = [];
      const taken = () => held.reduce((sum, { permits }) => sum + permits, 0);
      await observer.getPermitExpirableSemaphore(name).trySetPermits(total);
      for (const { action, who, which } of steps) {
        const [semaphore, permits] = [who.getPermitExpirableSemaphore(name), 1 + (which % 3)];
        if (action === 'take') {
          const handle = await semaphore.tryAcquire({ permits });
          expect(handle !== null).toBe(taken() + permits <= total);
          if (handle) held.push({ handle, permits });
        } else if (action === 'release') {
          await takeFrom(held, which)?.handle.unlock();
        } else {
          await semaphore.addPermits(permits - 2);
          total += permits - 2;
        }
        const counts = [await semaphore.acquiredPermits(), await semaphore.availablePermits()];
        expect(counts).toEqual([taken(), total - taken()]);
      }
    }));

  it('the latch agrees with a number', () =>
    check(['set', 'count down', 'count down', 'count down', 'delete'], async (name, steps) => {
      let count = 0;
      for (const { action, who, which } of steps) {
        const latch = who.getCountDownLatch(name);
        if (action === 'set') {
          expect(await latch.trySetCount(which % 4)).toBe(count === 0);
          count ||= which % 4;
        } else if (action === 'count down') {
          await latch.countDown();
          count = Math.max(count - 1, 0);
        } else {
          expect(await latch.delete()).toBe(count > 0);
          count = 0;
        }
        expect([await latch.getCount(), await latch.await({ waitTime: 0 })]).toEqual([
          count,
          count === 0,
        ]);
      }
    }));
});
