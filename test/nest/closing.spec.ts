import { Controller, Get, Global, Injectable, Module, type ModuleMetadata } from '@nestjs/common';
import { describe, expect, it } from 'vitest';
import {
  currentLock,
  DistributedLock,
  getLockServiceToken,
  LockLostError,
  LockModule,
  LockService,
  LockUnavailableError,
} from 'nestjs-rlock';
import { AGES } from '../support/clients.js';
import { startWorker } from '../support/processes.js';
import { deferred } from '../support/promises.js';
import { until } from '../support/until.js';
import { listen, useRedis, useSkippingClock } from './harness.js';

const redis = useRedis();
const someoneWaits = async () => (await redis.server.admin.pubsub('CHANNELS')).length > 0;
const connections = async () => Number(await redis.server.info('connected_clients'));

it(
  'rejects a wait that has no limit, and the process exits unaided',
  { timeout: 180_000 },
  async () => {
    await redis.occupy('taken');
    const app = startWorker(new URL('fixtures/waiting-app.ts', import.meta.url), [
      redis.server.url,
    ]);
    await until(someoneWaits, { timeout: 150_000 });
    expect(await app.kill('SIGUSR2')).toEqual({ code: 0, signal: null });
    expect([app.messages, app.output()]).toEqual([['LOCK_UNAVAILABLE'], '']);
  },
);

it('is not held up for ever by a request that waits without limit', async () => {
  @Controller()
  class Reports {
    @Get()
    @DistributedLock({ key: 'taken', waitTime: Infinity })
    async get() {}
  }
  await redis.occupy('taken');
  const module = await redis.builder({ controllers: [Reports] }, { shutdownTimeout: 50 }).compile();
  const app = module.createNestApplication({ logger: false });
  const response = (await listen(app))('/', { headers: { connection: 'close' } });
  await until(someoneWaits);
  await app.close();
  expect((await response).status).toBe(503);
});

it.each(['onModuleDestroy', 'onApplicationShutdown'])(
  'is not held up for ever by %s waiting without limit',
  async (hook) => {
    await redis.occupy('taken');
    let outcome: unknown;
    const consumer = {
      [hook]: async () => (outcome = await lock.lock().catch((error) => error)),
    };
    const providers = [{ provide: 'consumer', useValue: consumer }];
    const app = await redis.builder({ providers }, { shutdownTimeout: 50 }).compile();
    const lock = (await app.init()).get(LockService).getLock('taken');
    await app.close();
    expect(outcome).toBeInstanceOf(LockUnavailableError);
  },
);

it('lets a holder take a lock on another connection while it finishes', async () => {
  const billing = LockModule.forRoot({ name: 'billing', redis: redis.server.url });
  const app = await redis.builder({ imports: [billing] }, { shutdownTimeout: AGES }).compile();
  const other = (await app.init()).get<LockService>(getLockServiceToken('billing'));
  const [entered, mayGoOn] = [deferred(), deferred()];
  const holder = app.get(LockService).withLock('order', async () => {
    entered.resolve();
    await mayGoOn.promise;
    return other.withLock('invoice', () => 'finished');
  });
  await entered.promise;
  const closed = app.close();
  await until(() => other.withLock('newcomer', () => false).catch(() => true));
  mayGoOn.resolve();
  expect(await holder).toBe('finished');
  await closed;
});

describe('a consumer that finishes its jobs in a shutdown hook', () => {
  @Injectable()
  class Jobs {
    @DistributedLock('job:#{0}')
    async run(_id: number, work: () => Promise<unknown>) {
      await work();
      return currentLock()?.isHeld;
    }
  }

  async function aRenewal(skip: (ms: number) => void) {
    const { admin } = redis.server;
    await admin.pexpire('job:1', AGES / 2);
    skip(AGES / 3);
    await until(async () => (await admin.pttl('job:1')) > AGES / 2);
  }

  function placed(where: string, metadata: ModuleMetadata): ModuleMetadata {
    if (where === 'the root module') return metadata;
    @Module(metadata)
    class Inner {}
    if (where === 'a global module') Global()(Inner);
    @Module({ imports: [Inner] })
    class Outer {}
    return { imports: [Outer] };
  }

  it.each([
    ['onModuleDestroy', 'a nested module'],
    ['beforeApplicationShutdown', 'a nested module'],
    ['onApplicationShutdown', 'the root module'],
    ['onApplicationShutdown', 'a nested module'],
    ['onApplicationShutdown', 'a global module'],
  ])('still renews, acquires and releases in %s of %s', async (hook, where) => {
    const skip = useSkippingClock();
    const [entered, draining] = [deferred(), deferred()];
    const outcomes: unknown[] = [];
    const consumer = {
      async [hook]() {
        draining.resolve();
        outcomes.push(await running, await jobs.run(2, async () => {}));
      },
    };
    const providers = [Jobs, { provide: 'consumer', useValue: consumer }];
    const app = await redis
      .builder(placed(where, { providers }), { watchdogTimeout: AGES })
      .compile();
    const jobs = (await app.init()).get(Jobs);
    const running = jobs.run(1, async () => {
      entered.resolve();
      await draining.promise;
      await aRenewal(skip);
    });
    await entered.promise;

    await app.close();
    expect(outcomes).toEqual([true, true]);
    expect(await redis.server.admin.keys('*')).toEqual([]);
    await until(async () => (await connections()) === 1);
  });
});

describe('after the hooks', () => {
  it('newcomers are turned away, while a holder may re-enter and release', async () => {
    const app = await redis.start({}, { shutdownTimeout: 60_000 });
    const locks = app.get(LockService);
    const handle = await locks.getLock('held').lock();
    const waiting = locks.getLock('held').lock();
    const closed = app.close();

    await expect(waiting).rejects.toThrow(LockUnavailableError);
    await expect(locks.withLock('other', () => {})).rejects.toThrow(LockUnavailableError);
    expect(await handle.run(() => locks.withLock('held', () => 'inside'))).toBe('inside');
    await handle.unlock();
    await closed;
    expect(await redis.isLocked('held')).toBe(false);
  });

  it('a hold that outlasts shutdownTimeout is told, and left to lapse', async () => {
    const app = await redis.start({}, { shutdownTimeout: 20 });
    const { signal } = await app.get(LockService).getLock('held').lock();
    await app.close();
    expect(signal.reason).toBeInstanceOf(LockLostError);
    expect(await redis.server.admin.pttl('held')).toBeGreaterThan(0);
  });
});
