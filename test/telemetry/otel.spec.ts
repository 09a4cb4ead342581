import { Injectable } from '@nestjs/common';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { DistributedLock, type LockModuleOptions, LockService } from 'nestjs-rlock';
import { instrumentLocks, type LockTelemetryOptions } from 'nestjs-rlock/otel';
import { scheduleJob } from '../../libs/core/src/internal.js';
import { useRedis, useSkippingClock } from '../nest/harness.js';
import { AGES } from '../support/clients.js';
import { aborted, deferred, range } from '../support/promises.js';
import { until } from '../support/until.js';

const redis = useRedis();
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
afterAll(() => context.disable());

@Injectable()
class Orders {
  @DistributedLock('secret:#{0}')
  async place(_id: number, work: () => unknown = () => {}) {
    return work();
  }

  @DistributedLock({ key: 'secret:#{0}', waitTime: Infinity })
  async queue(_id: number) {}
}

class OnDemandReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

function startSdk() {
  const [exporter, reader] = [new InMemorySpanExporter(), new OnDemandReader()];
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  const tracerProvider = new BasicTracerProvider({ spanProcessors });
  const collect = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  return {
    providers: { tracerProvider, meterProvider: new MeterProvider({ readers: [reader] }) },
    tracer: tracerProvider.getTracer('test'),
    spans: () => exporter.getFinishedSpans(),
    collect,
    points: async (name: string) =>
      (await collect()).find(({ descriptor }) => descriptor.name === name)?.dataPoints,
  };
}

async function setUp(telemetry?: LockTelemetryOptions, options?: Partial<LockModuleOptions>) {
  const sdk = startSdk();
  const app = await redis.start({ providers: [Orders] }, options);
  const locks = app.get(LockService);
  const stop = instrumentLocks(locks, { ...sdk.providers, ...telemetry });
  return { ...sdk, locks, stop, orders: app.get(Orders) };
}

const PLACE = { 'lock.kind': 'reentrant', 'lock.label': 'Orders.place' };

describe('spans', () => {
  it("put the wait and the hold under the caller's, and the work under the hold", async () => {
    const { orders, tracer, spans } = await setUp();
    await tracer.startActiveSpan('request', async (request) => {
      await orders.place(7, () => tracer.startSpan('query').end());
      request.end();
    });
    const nameOf = (id?: string) => spans().find((span) => span.spanContext().spanId === id)?.name;
    expect(spans().map((span) => [span.name, nameOf(span.parentSpanContext?.spanId)])).toEqual([
      ['lock.wait Orders.place', 'request'],
      ['query', 'lock.hold Orders.place'],
      ['lock.hold Orders.place', 'request'],
      ['request', undefined],
    ]);
    expect([spans()[0]!.attributes, spans()[2]!.attributes]).toEqual([
      { ...PLACE, 'lock.outcome': 'acquired' },
      { ...PLACE, 'lock.outcome': 'released', 'lock.reentered': false },
    ]);
  });

  it("stay in a waiter's own trace when another caller wakes it", async () => {
    const { orders, tracer, spans } = await setUp();
    const [entered, finish] = [deferred(), deferred()];
    const first = tracer.startActiveSpan('first', () =>
      orders.place(7, () => {
        entered.resolve();
        return finish.promise;
      }),
    );
    await entered.promise;
    const traceId = await tracer.startActiveSpan('second', async (span) => {
      const second = orders.queue(7);
      finish.resolve();
      await Promise.all([first, second]);
      return span.spanContext().traceId;
    });
    const inTrace = spans().filter((span) => span.spanContext().traceId === traceId);
    expect(inTrace.map(({ name }) => name)).toEqual([
      'lock.wait Orders.queue',
      'lock.hold Orders.queue',
    ]);
  });

  it('mark a loss as an error, and neither a busy nor a cancelled wait', async () => {
    const { orders, locks, spans } = await setUp();
    await expect(orders.place(7, () => redis.server.admin.del('secret:7'))).rejects.toThrow('lost');
    await redis.occupy('secret:7');
    await expect(orders.place(7)).rejects.toThrow('busy');
    const signal = AbortSignal.abort(new Error('cancelled'));
    await expect(locks.getLock('secret:7').lock({ signal })).rejects.toThrow('cancelled');

    const ends = spans().map(({ attributes, status }) => [
      attributes['lock.outcome'],
      attributes['error.type'],
      status.code,
    ]);
    expect(ends).toEqual([
      ['acquired', undefined, SpanStatusCode.UNSET],
      ['lost', 'LOCK_LOST', SpanStatusCode.ERROR],
      ['busy', undefined, SpanStatusCode.UNSET],
      ['cancelled', undefined, SpanStatusCode.UNSET],
    ]);
  });

  it.each([undefined, false])("have no lock's name with recordNames: %s", async (recordNames) => {
    const { orders, locks, spans, collect } = await setUp({ recordNames });
    // The message of each of these errors quotes the name.
    const lose = () => redis.server.admin.del('secret:7');
    await expect(orders.place(7, lose)).rejects.toThrow('secret');
    await redis.occupy('secret:8');
    await expect(orders.place(8)).rejects.toThrow('secret');
    await redis.server.admin.set('secret:9', 'text');
    await expect(locks.withLock('secret:9', () => {})).rejects.toThrow('secret');
    await expect(locks.getJob('settle').run(1, () => orders.place(8))).rejects.toThrow('secret');

    const exported = spans().map((span) => [span.name, span.attributes, span.status, span.events]);
    expect(exported).toHaveLength(6);
    expect(JSON.stringify([exported, await collect()])).not.toContain('secret');
    expect(JSON.stringify(exported)).not.toContain('lock.name');
  });

  it("have the lock's name with recordNames: true, and metrics still do not", async () => {
    const { orders, spans, collect } = await setUp({ recordNames: true });
    await orders.place(7);
    expect(spans().map((span) => span.attributes['lock.name'])).toEqual(['secret:7', 'secret:7']);
    expect(JSON.stringify(await collect())).not.toContain('secret');
  });
});

describe('metrics', () => {
  it('are labelled by method or label, and never by key', async () => {
    const { orders, locks, points, collect } = await setUp();
    for (const id of [1, 2, 3]) await orders.place(id);
    await locks.withLock('secret:4', { label: 'import' }, () => {});
    await locks.getFairLock('secret:5').withLock(() => {});

    const series = (outcome: string) =>
      (
        [
          [PLACE, 3],
          [{ 'lock.kind': 'reentrant', 'lock.label': 'import' }, 1],
          [{ 'lock.kind': 'fair' }, 1],
        ] as const
      ).map(([call, count]) => ({
        attributes: { ...call, 'lock.outcome': outcome },
        value: { count },
      }));
    expect(await points('lock.wait.duration')).toMatchObject(series('acquired'));
    expect(await points('lock.hold.duration')).toMatchObject(series('released'));
    expect(JSON.stringify(await collect())).not.toContain('secret');
  });

  it('count the holds that are open, and not one from before they began', async () => {
    const { providers, points } = startSdk();
    const client = redis.stranger();
    const older = await client.getLock('older').lock();
    instrumentLocks(client, providers);
    const newer = await client.getLock('newer').lock();
    await older.unlock();
    expect(await points('lock.held')).toMatchObject([{ value: 1 }]);
    await newer.unlock();
    expect(await points('lock.held')).toMatchObject([{ value: 0 }]);
  });
});

it("records a limiter's holders, and a detached lock apart from a released one", async () => {
  const { locks, points } = await setUp();
  const [first] = await Promise.all(range(2).map(() => locks.getLimiter('secret', 2).lock()));
  const call = { 'lock.kind': 'limiter' };
  expect(await points('lock.held')).toMatchObject([{ attributes: call, value: 2 }]);
  const ticket = await first!.detach({ leaseTime: '10m' });
  expect(await points('lock.held')).toMatchObject([{ value: 1 }]);
  await (await locks.adopt(ticket)).unlock();
  expect((await points('lock.hold.duration'))!.map(({ attributes }) => attributes)).toEqual([
    { ...call, 'lock.outcome': 'detached' },
    { ...call, 'lock.outcome': 'released' },
  ]);
});

describe('a job', () => {
  const SETTLE = { 'lock.kind': 'job', 'lock.label': 'settle' };

  it('has a span for each run, with its outcome, and only a count for a skipped tick', async () => {
    const { locks, tracer, spans, points } = await setUp();
    const job = locks.getJob('settle');
    await job.run(1, async () => {
      tracer.startSpan('query').end();
      expect(await points('lock.job.running')).toMatchObject([{ attributes: SETTLE, value: 1 }]);
    });
    await job.run(1, () => {});
    await expect(job.run(2, () => Promise.reject(new Error('secret')))).rejects.toThrow('secret');
    const lose = () => redis.server.admin.del('rlock:job:settle');
    await expect(job.run(3, lose)).rejects.toThrow('lost');

    expect(spans().map((it) => [it.name, it.attributes['lock.outcome'], it.status])).toEqual([
      ['query', undefined, { code: SpanStatusCode.UNSET }],
      ['lock.job settle', 'succeeded', { code: SpanStatusCode.UNSET }],
      ['lock.job settle', 'failed', { code: SpanStatusCode.ERROR }],
      ['lock.job settle', 'lost', { code: SpanStatusCode.ERROR }],
    ]);
    expect(spans()[0]!.parentSpanContext).toEqual(spans()[1]!.spanContext());
    expect(await points('lock.job.duration')).toMatchObject(
      ['succeeded', 'failed', 'lost'].map((outcome) => ({
        attributes: { ...SETTLE, 'lock.outcome': outcome },
        value: { count: 1 },
      })),
    );
    expect(await points('lock.job.skips')).toMatchObject([
      { attributes: { ...SETTLE, 'lock.outcome': 'busy' }, value: 1 },
    ]);
    expect(await points('lock.job.running')).toMatchObject([{ value: 0 }]);
    expect(await points('lock.hold.duration')).toBeUndefined();
  });

  it('counts the ticks that ran nowhere, and the runs that were lost', async () => {
    const { locks, points } = await setUp();
    const ticks = {
      description: 'test',
      nextAfter: (time: number) => [1000, 2000, 3000].find((it) => it > time),
    };
    // Its process died in the first of these ticks.
    const run = '1 1 1000 1500 1 other:1';
    const record = { schedule: 'test', tick: 1000, 'run:1000': run };
    await redis.server.admin.hset('rlock:job:settle', record);
    const finish = deferred();
    const schedule = scheduleJob(
      locks,
      'settle',
      { catchUp: true },
      () => ticks,
      () => finish.promise,
    );
    schedule.start();
    await until(() => points('lock.job.running'));
    await schedule.runNow();
    finish.resolve();
    expect(await points('lock.job.dropped')).toMatchObject(
      ['missed', 'overlap'].map((it) => ({
        attributes: { ...SETTLE, 'lock.outcome': it },
        value: 1,
      })),
    );
    expect(await points('lock.job.lost')).toMatchObject([{ attributes: SETTLE, value: 1 }]);
  });

  it('counts a run that reaches its timeout as failed', async () => {
    const { locks, spans } = await setUp();
    const run = locks.getJob('settle', { timeout: 1 }).run(1, ({ signal }) => aborted(signal));
    await expect(run).rejects.toMatchObject({ name: 'TimeoutError' });
    expect(spans()).toMatchObject([{ attributes: { ...SETTLE, 'lock.outcome': 'failed' } }]);
  });

  it('has an error span for a tick that Redis could not be asked for', async () => {
    const { locks, spans, points } = await setUp();
    const job = locks.getJob('settle');
    await locks.close();
    await expect(job.run(1, () => {})).rejects.toThrow('closed');
    const attributes = { ...SETTLE, 'lock.outcome': 'failed', 'error.type': 'LOCK_UNAVAILABLE' };
    expect(spans()).toMatchObject([{ attributes, status: { code: SpanStatusCode.ERROR } }]);
    expect(await points('lock.job.skips')).toMatchObject([{ attributes, value: 1 }]);
  });

  it('shares one time series with all that come after the first 100', async () => {
    const { locks, spans, points } = await setUp({ recordNames: true });
    for (const id of range(103)) await locks.getJob(['report', id]).run(1, () => {});
    await locks.getJob(['report', 0]).run(2, () => {});
    const series = (await points('lock.job.duration'))!;
    expect(series).toHaveLength(101);
    expect([series[0], series[100]]).toMatchObject([
      { attributes: { 'lock.label': 'report:0' }, value: { count: 2 } },
      { attributes: { 'lock.label': '_OTHER' }, value: { count: 3 } },
    ]);
    expect(spans()[102]).toMatchObject({
      name: 'lock.job _OTHER',
      attributes: { 'lock.name': 'report:102' },
    });
  });
});

describe('an election', () => {
  it('marks both ends of a term, which is neither a hold nor a wait', async () => {
    const { locks, tracer, spans, points, collect } = await setUp();
    const election = locks.getLeaderElection('outbox');
    election.whileLeader(() => tracer.startSpan('relay').end());
    election.start();
    await until(() => election.isLeader);
    const call = { 'lock.kind': 'leader', 'lock.label': 'outbox' };
    expect(await points('lock.leader.active')).toMatchObject([{ attributes: call, value: 1 }]);
    await redis.server.admin.del('rlock:leader:outbox');
    await tracer.startActiveSpan('request', () => election.stop());

    expect(spans().map((it) => [it.name, it.parentSpanContext, it.status.code])).toEqual([
      ['lock.leader.elected outbox', undefined, SpanStatusCode.UNSET],
      ['relay', undefined, SpanStatusCode.UNSET],
      ['lock.leader.ended outbox', undefined, SpanStatusCode.ERROR],
    ]);
    expect(await points('lock.leader.active')).toMatchObject([{ value: 0 }]);
    expect(await points('lock.leader.term.duration')).toMatchObject([
      { attributes: { ...call, 'lock.outcome': 'lost' }, value: { count: 1 } },
    ]);
    expect((await collect()).map(({ descriptor }) => descriptor.name)).toEqual([
      'lock.leader.term.duration',
      'lock.leader.active',
    ]);
  });

  it('has an error span when it cannot be joined, and none for a follower that stops', async () => {
    const { locks, spans } = await setUp();
    await redis.server.admin.hset('rlock:leader:taken', 'other:1', 1);
    const follower = locks.getLeaderElection('taken');
    follower.start();
    await until(async () => (await redis.server.admin.pubsub('CHANNELS', '*leader:taken*')).length);
    await follower.stop();
    expect(spans()).toEqual([]);

    await redis.server.admin.set('rlock:leader:broken', 'text');
    locks.getLeaderElection('broken').start();
    expect(await until(() => spans()[0])).toMatchObject({
      name: 'lock.leader.join broken',
      attributes: { 'error.type': 'LOCK_USAGE' },
    });
  });
});

it('leaves out the names of jobs and elections with recordNames: false', async () => {
  const { locks, spans, collect } = await setUp({ recordNames: false });
  await locks.getJob('secret').run(1, () => {});
  const election = locks.getLeaderElection('secret');
  election.start();
  await until(() => election.isLeader);
  await election.stop();
  expect(spans().map(({ name }) => name)).toEqual([
    'lock.job',
    'lock.leader.elected',
    'lock.leader.ended',
  ]);
  const exported = [spans().map(({ attributes }) => attributes), await collect()];
  expect(JSON.stringify(exported)).not.toContain('secret');
});

it('records a failed renewal as a count, and on the span of its hold', async () => {
  const skip = useSkippingClock();
  const { orders, points, spans } = await setUp({}, { watchdogTimeout: AGES });
  const { admin } = redis.server;
  const failures = await orders.place(7, async () => {
    await admin.acl('SETUSER', 'default', '-@scripting');
    skip(AGES / 3);
    return until(() => points('lock.renewal.failures')).finally(() =>
      admin.acl('SETUSER', 'default', '+@scripting'),
    );
  });
  expect(failures).toMatchObject([{ attributes: PLACE }]);
  expect(spans()[1]!.events[0]!.name).toBe('lock.renewal_failed');
});

it('ends what is open when it is stopped, and records no more', async () => {
  const { orders, stop, spans, points } = await setUp();
  await orders.place(7, stop);
  await orders.place(8);
  expect(spans()).toHaveLength(2);
  expect(await points('lock.held')).toMatchObject([{ value: 0 }]);
});

it('uses the global providers by default', async () => {
  const { providers, spans, points } = startSdk();
  trace.setGlobalTracerProvider(providers.tracerProvider);
  metrics.setGlobalMeterProvider(providers.meterProvider);
  onTestFinished(() => {
    trace.disable();
    metrics.disable();
  });
  const client = redis.stranger();
  instrumentLocks(client);
  await client.withLock('report', () => {});
  expect(spans().map(({ name }) => name)).toEqual(['lock.wait', 'lock.hold']);
  expect(await points('lock.hold.duration')).toHaveLength(1);
});
