import { Injectable, Module, type ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  currentLock,
  DistributedLock,
  InjectLock,
  LockBusyError,
  LockLostError,
  LockModule,
  LockService,
  LockUnavailableError,
  LockUsageError,
  type RLock,
} from 'nestjs-rlock';
import { LockTester, LockTestingModule } from 'nestjs-rlock/testing';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { startRedis } from '../support/redis-server.js';

@Injectable()
class Orders {
  @DistributedLock({ key: 'order:#{0}', waitTime: 5000 })
  async place(_user: number, work: () => unknown = () => 'placed') {
    return work();
  }
}

let app: TestingModule;
let orders: Orders;
let tester: LockTester;
let locks: LockService;
const logger = { warn() {} };
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const outcomeOf = (call: Promise<unknown>) => call.catch((error: unknown) => error);

async function compile(metadata: ModuleMetadata) {
  app = await Test.createTestingModule(metadata).compile();
  [orders, tester, locks] = [app.get(Orders), app.get(LockTester), app.get(LockService)];
}

afterEach(async () => {
  await app.close();
  vi.useRealTimers();
});

describe('under fake timers', () => {
  beforeEach(async () => {
    vi.useFakeTimers({
      toFake: ['setTimeout', 'clearTimeout', 'setImmediate', 'performance', 'queueMicrotask'],
    });
    await compile({ imports: [LockTestingModule.forRoot({ logger })], providers: [Orders] });
  });

  it('runs locked methods with no timer advanced, lists them, and leaves no timer', async () => {
    const twice = () => Promise.all([orders.place(1), orders.place(1)]);
    await expect(Promise.all([orders.place(1, twice), orders.place(1)])).resolves.toEqual([
      ['placed', 'placed'],
      'placed',
    ]);
    expect(tester.acquisitions).toEqual(
      [false, true, true, false].map((reentered) => ({
        name: 'order:1',
        kind: 'reentrant',
        label: 'Orders.place',
        reentered,
      })),
    );
    expect(vi.getTimerCount()).toBe(0);
  });

  it('keeps a caller of an occupied lock waiting for exactly waitTime', async () => {
    tester.occupy('order:1');
    const settled = vi.fn();
    void orders.place(1).catch(settled);
    await vi.advanceTimersByTimeAsync(4999);
    expect(settled).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(settled).toHaveBeenCalledWith(expect.any(LockBusyError));
    expect(tester.acquisitions).toEqual([]);
  });

  it('lets the waiter in when the occupation ends', async () => {
    const free = tester.occupy('order:1');
    const call = orders.place(1);
    await vi.advanceTimersByTimeAsync(10);
    free();
    await expect(call).resolves.toBe('placed');
  });

  it('occupies every kind', async () => {
    await locks.getSemaphore('pool').trySetPermits(1);
    for (const name of ['x', 'pool']) tester.occupy(name);
    const shared = locks.getReadWriteLock('x');
    for (const lock of [
      locks.getFairLock('x'),
      locks.getRedLock('x'),
      locks.getMultiLock('a', 'x'),
      shared.readLock(),
      shared.writeLock(),
    ]) {
      expect(await lock.tryLock()).toBeNull();
      expect((await lock.inspect()).locked).toBe(true);
    }
    expect(await locks.getSemaphore('pool').tryAcquire()).toBe(false);
  });

  it('tells the holder of a loss at once, and fails the call with its result', async () => {
    const call = orders.place(1, () => {
      const { signal } = currentLock()!;
      tester.lose('order:1');
      return signal.aborted;
    });
    expect(await outcomeOf(call)).toSatisfy(
      (it) => it instanceof LockLostError && it.result === true,
    );
    await expect(orders.place(1)).resolves.toBe('placed');
  });

  it('refuses to lose what is free, or to occupy what is held', async () => {
    expect(() => tester.lose('order:1')).toThrow(LockUsageError);
    await expect(orders.place(1, () => tester.occupy('order:1'))).rejects.toThrow(LockUsageError);
  });

  it('renews through an hour of work, and lets a fixed lease run out', async () => {
    const fixed = await locks.getLock('fixed').lock({ leaseTime: 1000 });
    const call = orders.place(1, () => sleep(3_600_000));
    await vi.advanceTimersByTimeAsync(3_600_000);
    await expect(call).resolves.toBeUndefined();
    expect(fixed.signal.aborted).toBe(true);
  });

  it('fails callers and waiters while Redis seems down, and holders after their lease', async () => {
    const held = await locks.getLock('order:1').lock();
    const waiter = outcomeOf(orders.place(1));
    await vi.advanceTimersByTimeAsync(10);
    tester.takeRedisDown();
    expect(await waiter).toBeInstanceOf(LockUnavailableError);
    expect(await outcomeOf(orders.place(2))).toBeInstanceOf(LockUnavailableError);
    await vi.advanceTimersByTimeAsync(29_000);
    expect(held.isHeld).toBe(true);
    await vi.advanceTimersByTimeAsync(1000);
    expect(held.signal.aborted).toBe(true);
    tester.bringRedisBack();
    await expect(orders.place(1)).resolves.toBe('placed');
  });

  it('sees calls that have not been awaited', async () => {
    const taking = locks.getLock('a').lock();
    expect(() => tester.occupy('a')).toThrow(LockUsageError);
    tester.reset();
    const held = await taking;
    expect(await locks.getLock('a').isLocked()).toBe(true);
    const releasing = held.unlock();
    tester.reset();
    await expect(releasing).resolves.toBeUndefined();
  });

  it('starts afresh on reset', async () => {
    await orders.place(2);
    tester.occupy('order:1');
    tester.takeRedisDown();
    tester.reset();
    await orders.place(1);
    expect(tester.acquisitions.map(({ name }) => name)).toEqual(['order:1']);
  });

  it('closes with a lock still held', async () => {
    const held = await locks.getLock('forgotten').lock();
    await app.close();
    expect(held.signal.aborted).toBe(true);
  });
});

describe('beside a whole app', () => {
  it('replaces its Redis, and keeps its options and its injected locks', async () => {
    const redis = await startRedis();
    @Injectable()
    class Reports {
      constructor(@InjectLock('report') readonly lock: RLock) {}
    }
    @Module({
      imports: [
        LockModule.forRoot({ redis: redis.url, defaults: { leaseTime: 500_000 } }),
        LockModule.forFeature(['report']),
      ],
      providers: [Orders, Reports],
    })
    class AppModule {}

    await compile({ imports: [AppModule, LockTestingModule] });
    await app.init();
    const { lock } = app.get(Reports);
    expect(await lock.withLock(() => lock.remainTimeToLive())).toBeGreaterThan(400_000);
    await orders.place(7);
    expect(tester.acquisitions.map(({ name }) => name)).toEqual(['report', 'order:7']);
    expect(await redis.info('connected_clients')).toBe('1');
  });

  it('shares nothing between two test modules', async () => {
    await compile({ imports: [LockTestingModule], providers: [Orders] });
    tester.occupy('order:1');
    await app.close();
    await compile({ imports: [LockTestingModule], providers: [Orders] });
    await expect(orders.place(1)).resolves.toBe('placed');
  });
});
