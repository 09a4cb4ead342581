import 'reflect-metadata';
import { Injectable } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { DistributedLock, LockModule, type LockModuleOptions, LockService } from 'nestjs-rlock';
import { instrumentLocks } from 'nestjs-rlock/otel';
import { postgresStore } from 'nestjs-rlock/postgres';
import { LockHealthIndicator } from 'nestjs-rlock/terminus';
import { expect, it, onTestFinished } from 'vitest';
import { testOptions } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { startPostgresProxy } from '../support/postgres-proxy.js';
import { failureOf } from '../support/promises.js';
import { until } from '../support/until.js';
import { usePostgres } from './support.js';

const postgres = usePostgres();

@Injectable()
class Orders {
  @DistributedLock('order:#{0}')
  async place<T>(_id: number, work: () => T) {
    return work();
  }
}

class OnDemandReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

async function startApp(options: LockModuleOptions) {
  const app = await Test.createTestingModule({
    imports: [
      LockModule.forRoot({ ...testOptions({}, []), ...options }),
      TerminusModule.forRoot({ logger: false }),
    ],
    providers: [Orders, LockHealthIndicator],
  }).compile();
  app.useLogger(false);
  onTestFinished(() => app.get(LockService).close());
  return app.init();
}

it('serves one app after another with one store, and each leaves no connection', async () => {
  const db = await postgres.database();
  const store = postgresStore(db.url);
  for (const id of [1, 2]) {
    const app = await startApp({ store });
    expect(await app.get(Orders).place(id, () => db.keys())).toEqual([`order:${id}`]);
    await app.close();
    await eventually(() => db.connections(), []);
  }
});

it('is healthy while PostgreSQL answers, shows no password when it does not, and recovers', async () => {
  const proxy = await startPostgresProxy(await postgres.database());
  const app = await startApp({ store: postgresStore(proxy.url), commandTimeout: 500 });
  const check = () =>
    app.get(HealthCheckService).check([() => app.get(LockHealthIndicator).pingCheck()]);
  expect((await until(check)).info).toEqual({ locks: { status: 'up' } });

  for (const fault of ['silence', 'refuse'] as const) {
    proxy[fault]();
    const report = (await failureOf(check())).getResponse();
    expect(report.error).toEqual({ locks: { status: 'down', message: expect.any(String) } });
    expect(report.error.locks.message).not.toContain('Redis');
    expect(JSON.stringify(report)).not.toContain(new URL(proxy.url).password);
    proxy.resume();
    await until(check);
  }
});

it('gives OpenTelemetry its spans and metrics', async () => {
  const db = await postgres.database();
  const app = await startApp({ store: postgresStore(db.url) });
  const [exporter, reader] = [new InMemorySpanExporter(), new OnDemandReader()];
  instrumentLocks(app.get(LockService), {
    tracerProvider: new BasicTracerProvider({
      spanProcessors: [new SimpleSpanProcessor(exporter)],
    }),
    meterProvider: new MeterProvider({ readers: [reader] }),
  });
  const orders = app.get(Orders);
  await db.client().getLock('order:2').lock();

  await orders.place(1, () => {});
  await failureOf(orders.place(2, () => {}));
  await failureOf(
    orders.place(3, () => db.query("DELETE FROM rlock_records WHERE key = 'order:3'")),
  );
  expect(
    exporter.getFinishedSpans().map(({ name, attributes }) => [name, attributes['lock.outcome']]),
  ).toEqual([
    ['lock.wait Orders.place', 'acquired'],
    ['lock.hold Orders.place', 'released'],
    ['lock.wait Orders.place', 'busy'],
    ['lock.wait Orders.place', 'acquired'],
    ['lock.hold Orders.place', 'lost'],
  ]);
  const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]!;
  expect(metrics.map(({ descriptor }) => descriptor.name)).toEqual(
    expect.arrayContaining(['lock.wait.duration', 'lock.hold.duration']),
  );
});
