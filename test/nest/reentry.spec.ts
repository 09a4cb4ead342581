import { Controller, Get, Inject, Injectable, Param, type PipeTransform } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { concatMap, defer, from, lastValueFrom, type Observable, timer } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { DistributedLock, LockRequest, LockService } from 'nestjs-rlock';
import { unawaited } from '../reentry/forms.js';
import { deferred } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from './harness.js';
import { PLATFORMS, serverOn } from './platforms.js';

const redis = useRedis();

@Injectable()
class Cart {
  constructor(@Inject(LockService) readonly locks: LockService) {}

  @DistributedLock('cart')
  async count() {
    return `entered ${this.locks.getLock('cart').getHoldCount()} times`;
  }

  /** Makes a call that nothing awaits, and gives its error's code. */
  startCount() {
    return Promise.resolve(unawaited((call) => void call())(() => this.count())).catch(
      (it) => it.code,
    );
  }

  @DistributedLock('cart')
  async promise(work: () => unknown) {
    return work();
  }

  @DistributedLock('cart')
  undeclared(work: () => any) {
    return work();
  }

  @DistributedLock({ key: 'cart', onBusy: () => 'busy' })
  async withFallback(work: () => unknown) {
    return work();
  }

  @DistributedLock('cart')
  stream(work: () => Observable<unknown>): Observable<unknown> {
    return work();
  }

  @DistributedLock('cart')
  async *generator(work: () => unknown) {
    yield 'first';
    yield await work();
  }
}

async function lastOf(values: AsyncIterable<unknown>) {
  let last;
  for await (const value of values) last = value;
  return last;
}

const PROMISES: Record<string, (cart: Cart, work: () => unknown) => Promise<unknown>> = {
  'an async method': (cart, work) => cart.promise(work),
  'a method with no declared type': (cart, work) => cart.undeclared(work),
  'a method with onBusy': (cart, work) => cart.withFallback(work),
  'a generator': (cart, work) => lastOf(cart.generator(work)),
};

describe.each(Object.entries(PROMISES))('%s', (_, run) => {
  it('lets in a call that it awaits, and no other', async () => {
    const cart = await redis.instance(Cart);
    expect(await run(cart, () => cart.count())).toBe('entered 2 times');
    expect(await run(cart, () => cart.startCount())).toBe('LOCK_BUSY');
  });

  it('re-enters the lock of a holder that awaits it', async () => {
    const cart = await redis.instance(Cart);
    expect(await cart.promise(() => run(cart, () => cart.count()))).toBe('entered 3 times');
  });
});

describe('a method that returns an Observable', () => {
  const STREAMS: Record<string, (cart: Cart) => Observable<unknown>> = {
    from: (cart) => from(cart.count()),
    'a later operator': (cart) => timer(1).pipe(concatMap(() => cart.count())),
  };

  it.each(Object.entries(STREAMS))('lets in a call through %s', async (_, stream) => {
    const cart = await redis.instance(Cart);
    const work = () => stream(cart);
    expect(await lastValueFrom(cart.stream(work))).toBe('entered 2 times');
    expect(await lastValueFrom(cart.undeclared(work))).toBe('entered 2 times');
    const promised = (await cart.promise(work)) as Observable<unknown>;
    expect(await lastValueFrom(promised)).toBe('entered 2 times');
  });

  it('lets in another such method', async () => {
    const cart = await redis.instance(Cart);
    const inner = () => cart.stream(() => defer(() => cart.count()));
    expect(await lastValueFrom(cart.stream(inner))).toBe('entered 3 times');
  });

  it('keeps out a call that a locked function inside it does not await', async () => {
    const cart = await redis.instance(Cart);
    const inner = () => from(cart.locks.withLock('other', () => cart.startCount()));
    expect(await lastValueFrom(cart.stream(inner))).toBe('LOCK_BUSY');
  });
});

it.each(PLATFORMS)(
  'on %s, @LockRequest lets in the calls that its route awaits',
  async (platform) => {
    @Injectable()
    class CountPipe implements PipeTransform {
      constructor(@Inject(Cart) private readonly cart: Cart) {}
      transform = () => this.cart.count();
    }
    @Controller()
    class Routes {
      constructor(@Inject(Cart) private readonly cart: Cart) {}

      @Get('awaited')
      @LockRequest('cart')
      @LockRequest('other')
      async awaited() {
        return await this.cart.count();
      }

      @Get('stream')
      @LockRequest('cart')
      stream() {
        return timer(1).pipe(concatMap(() => this.cart.count()));
      }

      @Get('pipe/:id')
      @LockRequest('cart')
      pipe(@Param('id', CountPipe) count: string) {
        return count;
      }

      @Get('started')
      @LockRequest('cart')
      started() {
        return this.cart.startCount();
      }
    }
    const { call: request } = await serverOn(
      platform,
      redis,
    )({ controllers: [Routes], providers: [Cart] });
    const answers = [];
    for (const path of ['/awaited', '/stream', '/pipe/1', '/started'])
      answers.push(await (await request(path)).text());
    expect(answers).toEqual([...Array(3).fill('entered 2 times'), 'LOCK_BUSY']);
  },
);

it('a listener runs after the locked method that emitted its event', async () => {
  const [steps, heard] = [[] as string[], deferred()];
  @Injectable()
  class Payments {
    constructor(
      @Inject(EventEmitter2) private readonly events: EventEmitter2,
      @Inject(LockService) private readonly locks: LockService,
    ) {}

    @DistributedLock('account:#{0}')
    async pay(id: number) {
      this.events.emit('paid', id);
      const lock = this.locks.getLock(['account', id]);
      await until(async () => (await lock.inspect()).waiters.length === 1);
      steps.push('paid');
    }

    @OnEvent('paid')
    @DistributedLock({ key: 'account:#{0}', waitTime: Infinity })
    async addPoints(_id: number) {
      steps.push('points');
      heard.resolve();
    }
  }
  const app = await redis.start({ imports: [EventEmitterModule.forRoot()], providers: [Payments] });
  await app.get(Payments).pay(7);
  await heard.promise;
  expect(steps).toEqual(['paid', 'points']);
});
