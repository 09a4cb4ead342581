import {
  Controller,
  Get,
  HttpCode,
  Injectable,
  Param,
  ParseIntPipe,
  UseGuards,
} from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { describe, expect, it } from 'vitest';
import {
  currentLock,
  DistributedLock,
  type DistributedLockOptions,
  LeaderOnly,
} from 'nestjs-rlock';
import { deferred } from '../support/promises.js';
import { useRedis } from './harness.js';
import { serverOn } from './platforms.js';

const redis = useRedis();
const serve = serverOn('Express', redis);

describe.each(['above', 'below'])('@DistributedLock %s', (place) => {
  /** The lock and `others`, applied as if they were written one above another. */
  function lockAnd(
    key: string | DistributedLockOptions,
    ...others: MethodDecorator[]
  ): MethodDecorator {
    const lock = DistributedLock(key);
    const written = place === 'above' ? [lock, ...others] : [...others, lock];
    return (target, property, descriptor) =>
      Reflect.decorate(written, target, property, descriptor);
  }

  it('@Get keeps the route, and takes its key after pipes', async () => {
    @Controller()
    class Routes {
      @lockAnd('item:#{0}', Get(':id'), HttpCode(202))
      async item(@Param('id', ParseIntPipe) _id: number) {
        return currentLock()?.name;
      }
    }
    const { call } = await serve({ controllers: [Routes] });
    const response = await call('/007');
    expect([response.status, await response.text()]).toEqual([202, 'item:7']);
  });

  it('@UseGuards keeps the guard, which comes first', async () => {
    let allowed = false;
    @Controller()
    class Routes {
      @Get()
      @lockAnd('item', UseGuards({ canActivate: () => allowed }))
      async item() {}
    }
    const { call } = await serve({ controllers: [Routes] });
    await redis.occupy('item');
    expect((await call('/')).status).toBe(403);
    allowed = true;
    expect((await call('/')).status).toBe(409);
  });

  it('@Cron keeps the job, and locks it', async () => {
    const ran = deferred<string | undefined>();
    @Injectable()
    class Jobs {
      @lockAnd({ key: 'settle', holdAtLeast: '1m' }, Cron('0 0 1 1 *', { name: 'yearly' }))
      async settle() {
        ran.resolve(currentLock()?.name);
      }
    }
    const app = await redis.start({ imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    await app.get(SchedulerRegistry).getCronJob('yearly').fireOnTick();
    expect(await ran.promise).toBe('settle');
  });

  it.each([
    ['Cron', Cron('0 0 1 1 *')],
    ['Interval', Interval(600_000)],
  ])(
    '@%s is refused with no holdAtLeast, unless only the leader runs it',
    async (name, schedule) => {
      class Jobs {
        @lockAnd('settle', schedule)
        async settle() {}
      }
      class LeaderJobs {
        @lockAnd('settle', schedule, LeaderOnly('jobs'))
        async settle() {}
      }
      const imports = [ScheduleModule.forRoot()];
      await expect(redis.start({ imports, providers: [Jobs] })).rejects.toThrow(
        new RegExp(`^Jobs.settle: with @${name} and .* Use @Distributed${name} .* holdAtLeast`),
      );
      await redis.start({ imports, providers: [LeaderJobs] });
    },
  );

  it('@OnEvent keeps the listener, and takes its key from the event', async () => {
    @Injectable()
    class Listener {
      @lockAnd('order:#{0.id}', OnEvent('paid'))
      async onPaid(_order: { id: number }) {
        return currentLock()?.name;
      }
    }
    const app = await redis.start({
      imports: [EventEmitterModule.forRoot()],
      providers: [Listener],
    });
    expect(await app.get(EventEmitter2).emitAsync('paid', { id: 7 })).toEqual(['order:7']);
  });

  it('a decorator that hides the signature still takes its key from the arguments', async () => {
    const wrapperSaw: unknown[] = [];
    const Wrapping = (
      _target: object,
      _property: unknown,
      descriptor: PropertyDescriptor,
    ): PropertyDescriptor => ({
      ...descriptor,
      value(this: unknown, ...args: unknown[]): unknown {
        wrapperSaw.push(currentLock()?.name);
        return Reflect.apply(descriptor.value, this, args);
      },
    });
    @Injectable()
    class Orders {
      @lockAnd('order:#{0}:#{1.id}', Wrapping)
      async place(_user: number, _voucher: { id: number }) {
        return [this, currentLock()?.name];
      }
    }
    const orders = await redis.instance(Orders);
    expect(await orders.place(1, { id: 2 })).toEqual([orders, 'order:1:2']);
    expect(wrapperSaw).toEqual(['order:1:2']);
  });
});
