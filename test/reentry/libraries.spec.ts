import 'reflect-metadata';
import { EventEmitter2 } from '@nestjs/event-emitter';
import { context } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import DataLoader from 'dataloader';
import knex from 'knex';
import { Kysely, PostgresDialect } from 'kysely';
import { instrumentLocks } from 'nestjs-rlock/otel';
import pLimit from 'p-limit';
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import { Pool } from 'pg';
import { defer, firstValueFrom, Subject } from 'rxjs';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { deferred } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';
import { AWAITED, type Form, NOT_AWAITED, outcomeOf, unawaited } from './forms.js';

const redis = useRedis();
let url: string;
beforeAll(async () => void ({ url } = await startPostgres()));

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const tracerProvider = new BasicTracerProvider();

const PROVED: Record<string, Form> = {
  ...AWAITED,
  emitAsync: async (call) => {
    const emitter = new EventEmitter2();
    emitter.on('paid', call as () => void);
    return (await emitter.emitAsync('paid'))[0];
  },
  'an OpenTelemetry span': (call) =>
    tracerProvider.getTracer('app').startActiveSpan('work', (it) => call().finally(() => it.end())),
  'p-retry': (call) => pRetry(call, { retries: 0 }),
  'a TypeORM transaction': async (call) => {
    const database = await new DataSource({ type: 'postgres', url }).initialize();
    return database.transaction(call).finally(() => database.destroy());
  },
  'a Kysely transaction': (call) => {
    const pool = new Pool({ connectionString: url });
    const database = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return database
      .transaction()
      .execute(call)
      .finally(() => database.destroy());
  },
  'a Sequelize transaction': (call) => {
    const database = new Sequelize(url, { logging: false });
    return database.transaction(call).finally(() => database.close());
  },
};

const RIGHTLY_NOT_PROVED: Record<string, Form> = {
  ...NOT_AWAITED,
  "Nest's emit": unawaited((call) => {
    const emitter = new EventEmitter2();
    emitter.on('paid', call as () => void);
    emitter.emit('paid');
  }),
  'a Subject': unawaited((call) => {
    const payments = new Subject<void>();
    payments.subscribe(() => void call());
    payments.next();
  }),
  "dataloader's batch": (call) => new DataLoader(async () => [await call()]).load('id'),
};

const HIDDEN: Record<string, Form> = {
  'a Knex transaction': (call) => {
    const database = knex({ client: 'pg', connection: url });
    return database.transaction(call).finally(() => database.destroy());
  },
  'p-limit': (call) => pLimit(1)(call),
  'p-queue': (call) => new PQueue().add(call),
  firstValueFrom: (call) => firstValueFrom(defer(call)),
  'a promise with a second listener': (call) => {
    const result = call();
    result.catch(() => {});
    return result;
  },
};

describe.each(['plain', 'instrumented'])('with a client that is %s', (how) => {
  function client(options = {}) {
    const locks = redis.client(options);
    if (how === 'instrumented') instrumentLocks(locks, { tracerProvider });
    return locks;
  }

  it.each(Object.entries(PROVED))('a call through %s re-enters', async (_, form) => {
    expect(await outcomeOf(client(), form)).toBe('entered');
  });

  it.each(Object.entries(RIGHTLY_NOT_PROVED))('a call through %s is busy', async (_, form) => {
    expect(await outcomeOf(client(), form)).toBe('busy');
  });

  it.each(Object.entries(HIDDEN))('a call through %s needs reentrant: true', async (_, form) => {
    expect(await outcomeOf(client(), form)).toBe('busy');
    expect(await outcomeOf(client(), form, true)).toBe('entered');
    const vouching = client({ defaults: { reentrant: true } });
    expect(await outcomeOf(vouching, form)).toBe('entered');
    expect(await outcomeOf(vouching, form, false)).toBe('busy');
  });

  it('a call re-enters through other locks and a job, if each is awaited', async () => {
    const locks = client();
    const through: Form = (call) =>
      locks.withLock('other', () =>
        locks.getMultiLock('x', 'y').withLock(async () => {
          const outcome = await locks.getJob('job').run(1, call);
          return outcome.ran && outcome.result;
        }),
      );
    expect(await outcomeOf(locks, through)).toBe('entered');
  });
});

it('a call is busy if only the holder of another lock awaits it', async () => {
  const locks = redis.client();
  const form = unawaited((call) => void locks.withLock('other', call));
  expect(await outcomeOf(locks, form)).toBe('busy');
});

it("another request's task waits its turn, though a shared queue starts it in the holder's scope", async () => {
  const locks = redis.client();
  const account = locks.getLock('account');
  const queue = new PQueue({ concurrency: 1, autoStart: false });
  const steps: string[] = [];
  const stranger = locks.withLock('other', () =>
    queue.add(() => {
      steps.push(`asks, in the holder's scope: ${account.isHeldByCurrentScope()}`);
      return account.withLock({ waitTime: Infinity }, () => steps.push('stranger'));
    }),
  );
  await vi.waitUntil(() => queue.size === 1);

  await account.withLock(async () => {
    queue.start();
    await redis.untilQueued(account, 1);
    steps.push('holder');
  });
  await stranger;
  expect(steps).toEqual(["asks, in the holder's scope: true", 'holder', 'stranger']);
});

it('a branch that is still waiting does not enter once its Promise.all has failed', async () => {
  const lock = redis.client().getLock('account');
  const [steps, mayEnd] = [[] as string[], deferred()];
  const wait = { waitTime: Infinity };
  const [entered, branches] = [deferred(), [] as Promise<unknown>[]];
  await lock.withLock(async () => {
    branches.push(
      lock.withLock(wait, () => (entered.resolve(), mayEnd.promise)),
      lock.withLock(wait, () => steps.push('branch')),
    );
    const fails = entered.promise.then(() => Promise.reject(new Error('failed')));
    await Promise.all([...branches, fails]).catch(() => {});
    mayEnd.resolve();
    await redis.untilQueued(lock, 1);
    steps.push('holder');
  });
  await Promise.all(branches);
  expect(steps).toEqual(['holder', 'branch']);
});

describe("Error's settings", () => {
  const settings = () =>
    ['stackTraceLimit', 'prepareStackTrace'].map((it) =>
      Object.getOwnPropertyDescriptor(Error, it),
    );

  it.each([
    ['missing', undefined],
    ['a function', { value: () => 'formatted', writable: true, configurable: true }],
    ['an accessor', { get: () => undefined, set: () => expect.unreachable(), configurable: true }],
  ])('are left as they were, if prepareStackTrace is %s', async (_, descriptor) => {
    const [, original] = settings();
    onTestFinished(() => void Object.defineProperty(Error, 'prepareStackTrace', original!));
    Reflect.deleteProperty(Error, 'prepareStackTrace');
    if (descriptor) Object.defineProperty(Error, 'prepareStackTrace', descriptor);
    const before = settings();
    expect(await outcomeOf(redis.client(), AWAITED.await!)).toBe('entered');
    expect(settings()).toEqual(before);
  });
});
