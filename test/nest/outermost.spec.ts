import { Controller, Get, Injectable, UseGuards } from '@nestjs/common';
import PQueue from 'p-queue';
import { concat, defer, finalize, lastValueFrom, NEVER, type Observable, of } from 'rxjs';
import { repeat, take, toArray } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { currentLock, DistributedLock, LeaderOnly, LockService } from 'nestjs-rlock';
import { eventually } from '../support/eventually.js';
import { deferred } from '../support/promises.js';
import { useRedis } from './harness.js';
import { serverOn } from './platforms.js';

const redis = useRedis();
const serve = serverOn('Express', redis);

type Proceed = (...args: any[]) => any;

/** A decorator that wraps its method, by returning a new descriptor. */
function Around(advice: (proceed: Proceed, ...args: any[]) => unknown): MethodDecorator {
  return (_target, _property, descriptor: PropertyDescriptor) => {
    const method = descriptor.value;
    function value(this: unknown, ...args: unknown[]) {
      return advice((...given) => method.apply(this, given), ...args);
    }
    for (const key of Reflect.getMetadataKeys(method))
      Reflect.defineMetadata(key, Reflect.getMetadata(key, method), value);
    return { ...descriptor, value };
  };
}

/** Records which lock is held before and after its method. */
function Spy(seen: unknown[]): MethodDecorator {
  return Around(async (proceed, ...args) => {
    seen.push(currentLock()?.name);
    const result = await proceed(...args);
    seen.push(currentLock()?.name);
    return result;
  });
}

describe('a decorator that is written above the lock', () => {
  it.each([
    ['a lock', {}],
    ['a limiter', { limit: 2 }],
    ['a lock that is not reentrant', { reentrant: false }],
  ])('runs inside %s, which is taken once', async (_, options) => {
    const seen: unknown[] = [];
    class Orders {
      @Spy(seen)
      @DistributedLock({ key: 'order:#{0}', ...options })
      async place(id: number) {
        return id;
      }
    }
    const app = await redis.start({ providers: [Orders] });
    const events: string[] = [];
    app.get(LockService).events.subscribe(({ type }) => events.push(type));
    expect(await app.get(Orders).place(7)).toBe(7);
    expect([seen, events]).toEqual([
      ['order:7', 'order:7'],
      ['acquired', 'released'],
    ]);
  });

  it('runs inside both of two locks that it stands between, which keep their order', async () => {
    const seen: unknown[] = [];
    class Orders {
      @DistributedLock('first')
      @Spy(seen)
      @DistributedLock('second')
      async place() {}
    }
    const app = await redis.start({ providers: [Orders] });
    const events: string[] = [];
    app.get(LockService).events.subscribe(({ type, name }) => events.push(`${type} ${name}`));
    await app.get(Orders).place();
    expect(events).toEqual([
      'acquired first',
      'acquired second',
      'released second',
      'released first',
    ]);
    expect(seen).toEqual([expect.any(String), expect.any(String)]);
  });

  it('does not run while the lock is busy', async () => {
    const seen: unknown[] = [];
    class Orders {
      @Spy(seen)
      @DistributedLock({ key: 'order', onBusy: () => 'busy' })
      async place() {
        return 'placed';
      }
    }
    await redis.occupy('order');
    expect([await (await redis.instance(Orders)).place(), seen]).toEqual(['busy', []]);
  });

  it('may change the arguments, and the method then has their lock too', async () => {
    class Users {
      @Around((proceed, email) => proceed(email.toLowerCase()))
      @DistributedLock('user:#{0}')
      async register(_email: string) {
        return [await redis.isLocked('user:Ann'), await redis.isLocked('user:ann')];
      }
    }
    expect(await (await redis.instance(Users)).register('Ann')).toEqual([true, true]);
  });

  it('may stop waiting for the method, which keeps the lock until it ends', async () => {
    const mayEnd = deferred();
    class Reports {
      @Around((proceed) => Promise.race([proceed(), Promise.resolve('timed out')]))
      @DistributedLock('report')
      async build() {
        await mayEnd.promise;
        return 'built';
      }
    }
    const reports = await redis.instance(Reports);
    expect(await reports.build()).toBe('timed out');
    await expect(reports.build()).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    mayEnd.resolve();
    await eventually(() => redis.isLocked('report'), false);
  });

  it.each([
    ['a lock, and the second run is busy', {}, 'LOCK_BUSY', 1],
    ['a limiter, and the second run is busy', { limit: 2 }, 'LOCK_BUSY', 1],
    ['a read lock, and both run', { kind: 'read' as const }, 'paid', 2],
  ])('may retry a method that still runs under %s', async (_, options, outcome, expected) => {
    const mayEnd = deferred();
    let runs = 0;
    class Payments {
      @Around((proceed) => (void proceed(), proceed().catch((error: any) => error.code)))
      @DistributedLock({ key: 'pay', ...options })
      async pay() {
        if (++runs === 1) await mayEnd.promise;
        return 'paid';
      }
    }
    expect(await (await redis.instance(Payments)).pay()).toBe(outcome);
    mayEnd.resolve();
    await eventually(async () => (await redis.server.admin.keys('*pay*')).length, 0);
    expect(runs).toBe(expected);
  });

  it('may subscribe again as soon as it has unsubscribed', async () => {
    let runs = 0;
    class Feed {
      @Around((proceed) => proceed().pipe(take(1), repeat(2), toArray()))
      @DistributedLock('feed')
      read(): Observable<number> {
        return concat(of(++runs), NEVER);
      }
    }
    expect(await lastValueFrom((await redis.instance(Feed)).read())).toEqual([1, 2]);
  });

  it.each([
    ['locks of their own', { key: 'pay:#{0}' }],
    ['places of one limiter', { key: 'pay', limit: 3 }],
  ])("may start calls that have %s in each other's async context", async (_, options) => {
    const queue = new PQueue({ concurrency: 1, autoStart: false });
    queue.on('add', () => queue.size === 3 && queue.start());
    class Payments {
      @Around((proceed, id) => queue.add(() => proceed(id)))
      @DistributedLock(options)
      async pay(_id: number) {
        return currentLock();
      }
    }
    const payments = await redis.instance(Payments);
    const handles = await Promise.all([1, 2, 3].map((id) => payments.pay(id)));
    expect(new Set(handles).size).toBe(3);
    expect(handles.map((it) => it?.name)).toEqual(
      [1, 2, 3].map((id) => options.key.replace('#{0}', String(id))),
    );
  });

  it('may call the method after the release, and that takes the lock again', async () => {
    const [later, heldThen] = [deferred(), deferred<boolean>()];
    class Reports {
      @Around((proceed) => void later.promise.then(() => proceed()))
      @DistributedLock('report')
      async build() {
        heldThen.resolve(await redis.isLocked('report'));
      }
    }
    await (await redis.instance(Reports)).build();
    expect(await redis.isLocked('report')).toBe(false);
    later.resolve();
    expect(await heldThen.promise).toBe(true);
  });

  it('may hide that it awaits the method, whose nested calls still re-enter', async () => {
    class Orders {
      @Around((proceed) => new Promise((resolve) => proceed().then((it: unknown) => resolve(it))))
      @DistributedLock('order')
      async place() {
        return this.count();
      }

      @DistributedLock('order')
      async count() {
        return 'entered';
      }
    }
    expect(await (await redis.instance(Orders)).place()).toBe('entered');
  });

  it('runs inside the lock of an Observable, to its end', async () => {
    const seen: unknown[] = [];
    class Feed {
      @Around((proceed) => proceed().pipe(finalize(() => seen.push(currentLock()?.name))))
      @DistributedLock('feed')
      read(): Observable<boolean> {
        return defer(() => redis.isLocked('feed'));
      }
    }
    expect(await lastValueFrom((await redis.instance(Feed)).read())).toBe(true);
    expect([seen, await redis.isLocked('feed')]).toEqual([['feed'], false]);
  });

  it('runs inside the lock of a generator', async () => {
    const seen: unknown[] = [];
    class Feed {
      @Spy(seen)
      @DistributedLock('feed')
      async *read() {
        yield redis.isLocked('feed');
      }
    }
    for await (const isLocked of (await redis.instance(Feed)).read()) seen.push(isLocked);
    expect([seen, await redis.isLocked('feed')]).toEqual([['feed', 'feed', true], false]);
  });

  it('keeps the route and its guard', async () => {
    const seen: unknown[] = [];
    @Controller()
    class Routes {
      @Get('open')
      @Spy(seen)
      @DistributedLock('route')
      async open() {}

      @Get('closed')
      @Spy(seen)
      @UseGuards({ canActivate: () => false })
      @DistributedLock('route')
      async closed() {}
    }
    const { call: request } = await serve({ controllers: [Routes] });
    const statuses = [(await request('/open')).status, (await request('/closed')).status];
    expect([statuses, seen]).toEqual([
      [200, 403],
      ['route', 'route'],
    ]);
  });

  it('leaves @LeaderOnly outside the lock, so that a follower takes none', async () => {
    const seen: unknown[] = [];
    @Injectable()
    class Outbox {
      @Spy(seen)
      @LeaderOnly('outbox')
      @DistributedLock('compact')
      async compact() {
        return 'ran';
      }
    }
    const leader = await redis.instance(Outbox);
    expect([await leader.compact(), seen]).toEqual(['ran', ['compact', 'compact']]);
    await redis.occupy('compact');
    expect(await (await redis.instance(Outbox)).compact()).toBeUndefined();
  });
});

it('a class decorator that wraps every method runs inside the lock too', async () => {
  const seen: unknown[] = [];
  const SpyOnClass: ClassDecorator = ({ prototype }) => {
    const descriptor = Object.getOwnPropertyDescriptor(prototype, 'place')!;
    Object.defineProperty(prototype, 'place', Spy(seen)(prototype, 'place', descriptor)!);
  };
  @SpyOnClass
  class Orders {
    @DistributedLock('order')
    async place() {}
  }
  class RushOrders extends Orders {}
  await (await redis.instance(RushOrders)).place();
  expect(seen).toEqual(['order', 'order']);
});
