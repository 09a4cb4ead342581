import type { Socket } from 'node:net';
import {
  type CallHandler,
  Controller,
  type ExecutionContext,
  Get,
  Injectable,
  type NestInterceptor,
  Param,
  ParseIntPipe,
  RequestTimeoutException,
  Sse,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import {
  NEVER,
  Observable,
  type SchedulerLike,
  startWith,
  Subject,
  type Subscription,
  throwError,
  timeout,
} from 'rxjs';
import { beforeEach, describe, expect, it } from 'vitest';
import {
  DistributedLock,
  DistributedLockInterceptor,
  LockRequest,
  LockService,
  LockUsageError,
} from 'nestjs-rlock';
import { deferred } from '../support/promises.js';
import { until } from '../support/until.js';
import { useRedis } from './harness.js';
import { PLATFORMS, serverOn } from './platforms.js';

const redis = useRedis();
let [entered, finish, gaveUp] = [deferred(), deferred(), deferred()];
beforeEach(() => {
  [entered, finish, gaveUp] = [deferred(), deferred(), deferred()];
});

/** rxjs's `timeout`, on a clock that the test moves. */
class TimeLimit implements NestInterceptor {
  static readonly expiry = new Subject<void>();

  intercept(_context: ExecutionContext, next: CallHandler) {
    const scheduler = {
      now: Date.now,
      schedule(work: () => void) {
        const action: Subscription = TimeLimit.expiry.subscribe(() => work.call(action));
        return action;
      },
    } as SchedulerLike;
    return next.handle().pipe(
      timeout({
        first: 1,
        scheduler,
        with: () => {
          gaveUp.resolve();
          return throwError(() => new RequestTimeoutException());
        },
      }),
    );
  }
}

@Injectable()
class Carts {
  constructor(private readonly locks: LockService) {}

  @DistributedLock('cart:#{0}')
  async holdCount(id: string) {
    return this.locks.getLock(`cart:${id}`).getHoldCount();
  }
}

async function slowly() {
  entered.resolve();
  await finish.promise;
  return 'done';
}

@Controller()
class Routes {
  constructor(private readonly carts: Carts) {}

  @Get('count/:id')
  @LockRequest('cart:#{0.params.id}')
  count(@Param('id') id: string) {
    return this.carts.holdCount(id);
  }

  @LockRequest({ key: ({ headers }) => ['cart', headers['x-cart']], onBusy: () => 'later' })
  @Get('header')
  header() {
    return 'now';
  }

  @Get('piped/:id')
  @LockRequest('cart:#{0.params.id}')
  piped(@Param('id', ParseIntPipe) id: number) {
    return id;
  }

  @Get('guarded')
  @LockRequest('cart:7')
  @UseGuards({ canActivate: () => false })
  guarded() {}

  @Get('slow')
  @LockRequest('cart:7')
  slow() {
    return slowly();
  }

  @Get('outer-limit')
  @LockRequest('cart:7')
  @UseInterceptors(TimeLimit)
  outerLimit() {
    return slowly();
  }

  @Get('inner-limit')
  @UseInterceptors(TimeLimit)
  @LockRequest('cart:7')
  innerLimit() {
    return slowly();
  }

  @Get('method-limit')
  @UseInterceptors(TimeLimit)
  @DistributedLock('cart:7')
  methodLimit() {
    return slowly();
  }

  @Get('waiting')
  @LockRequest({ key: 'cart:7', waitTime: Infinity })
  @UseInterceptors(TimeLimit)
  waiting() {
    return slowly();
  }

  @Sse('events')
  @LockRequest('cart:7')
  events(): Observable<unknown> {
    return NEVER.pipe(startWith({ data: 'hello' }));
  }
}

describe.each(PLATFORMS)('@LockRequest on %s', (platform) => {
  const serve = serverOn(platform, redis);
  const metadata = { controllers: [Routes], providers: [Carts] };
  const text = async (response: Promise<Response>) => (await response).text();
  const isFree = async () => !(await redis.isLocked('cart:7'));

  it('runs the handler in the scope of the lock, and releases', async () => {
    const { call } = await serve(metadata);
    expect(await text(call('/count/7'))).toBe('2');
    expect(await isFree()).toBe(true);
  });

  it('locks once when the interceptor is also global, and leaves other routes alone', async () => {
    const global = { provide: APP_INTERCEPTOR, useExisting: DistributedLockInterceptor };
    const { call } = await serve({ ...metadata, providers: [Carts, global] });
    expect(await text(call('/count/7'))).toBe('2');
    finish.resolve();
    expect(await text(call('/method-limit'))).toBe('done');
  });

  it('answers 409 to a second request for the same key', async () => {
    const { call } = await serve(metadata);
    const first = call('/slow');
    await entered.promise;
    expect((await call('/count/7')).status).toBe(409);
    expect((await call('/count/8')).status).toBe(200);
    finish.resolve();
    expect(await text(first)).toBe('done');
  });

  it('takes a key function and a fallback, and fails a request that gives no key', async () => {
    const { call } = await serve(metadata);
    await redis.occupy('cart:7');
    expect(await text(call('/header', { headers: { 'x-cart': '7' } }))).toBe('later');
    expect(await text(call('/header', { headers: { 'x-cart': '8' } }))).toBe('now');
    expect((await call('/header')).status).toBe(400);
  });

  it('comes after guards and before pipes', async () => {
    const { call } = await serve(metadata);
    await redis.occupy('cart:7');
    expect((await call('/guarded')).status).toBe(403);
    expect(await text(call('/piped/007'))).toBe('7');
    expect((await call('/piped/x')).status).toBe(400);
    expect(await redis.isLocked('cart:x')).toBe(false);
  });

  it.each(['/outer-limit', '/inner-limit', '/method-limit'])(
    'holds until the handler ends when %s times out',
    async (path) => {
      const { call } = await serve(metadata);
      const response = call(path);
      await entered.promise;
      TimeLimit.expiry.next();
      await gaveUp.promise;
      // On the app's own connection, so it comes after any release that the time-out sent.
      expect((await call('/count/7')).status).toBe(409);
      finish.resolve();
      expect((await response).status).toBe(408);
      await until(isFree);
    },
  );

  it('stops waiting when an outer timeout gives up', async () => {
    const { app, call } = await serve(metadata);
    const events: string[] = [];
    app.get(LockService).events.subscribe(({ type }) => events.push(type));
    await redis.occupy('cart:7');
    const response = call('/waiting');
    await until(() => TimeLimit.expiry.observed);
    TimeLimit.expiry.next();
    expect((await response).status).toBe(408);
    expect(events).toEqual(['failed']);
  });

  it('holds until the handler ends when the client hangs up', async () => {
    const { app, call } = await serve(metadata);
    const noticed = deferred();
    app
      .getHttpServer()
      .once('connection', (socket: Socket) => socket.once('close', noticed.resolve));
    const client = new AbortController();
    const response = call('/slow', { signal: client.signal });
    await entered.promise;
    client.abort();
    await expect(response).rejects.toThrow('aborted');
    await noticed.promise;
    expect((await call('/count/7')).status).toBe(409);
    finish.resolve();
    await until(isFree);
  });

  it('answers 500 when the lock is lost', async () => {
    const { call } = await serve(metadata);
    const response = call('/slow');
    await entered.promise;
    await redis.server.admin.del('cart:7');
    finish.resolve();
    expect(await (await response).json()).toMatchObject({ statusCode: 500, code: 'LOCK_LOST' });
  });

  it('holds an event stream until its client leaves', async () => {
    const { call } = await serve(metadata);
    const response = await call('/events');
    await until(() => redis.isLocked('cart:7'));
    expect((await call('/count/7')).status).toBe(409);
    await response.body!.cancel();
    await until(isFree);
  });

  it('refuses a call that does not come through the route', async () => {
    const { app } = await serve(metadata);
    expect(() => app.get(Routes).header()).toThrow(LockUsageError);
  });
});
