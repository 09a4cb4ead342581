// The examples that need another library or server beside Redis.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo, Server } from 'node:net';
import { ClsPluginTransactional, NoOpTransactionalAdapter } from '@nestjs-cls/transactional';
import { BullModule, getQueueToken } from '@nestjs/bullmq';
import type { Provider } from '@nestjs/common';
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import { trace } from '@opentelemetry/api';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import type { Queue } from 'bullmq';
import { ClsModule } from 'nestjs-cls';
import { LockService } from 'nestjs-rlock';
import { Pool } from 'pg';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, vi } from 'vitest';
import { startPostgres } from '../../support/postgres.js';
import { until } from '../../support/until.js';
import { work } from './common-uses.js';
import { LOOPBACK } from './own-ports.js';
import type { ExampleRun, Use } from './run.js';

export const fencedStock: Use = async (run) => {
  const postgres = await startPostgres();
  run.allow(postgres);
  const database = new Pool({ connectionString: postgres.url });
  onTestFinished(() => database.end());
  await database.query(`CREATE TABLE stock (id integer, amount integer, fence bigint);
                        INSERT INTO stock VALUES (1, 2, 0)`);

  const [{ sellOne }, locks] = [await run.load(), await run.service()];
  const sell = () => sellOne(locks, database);
  expect([await sell(), await sell(), await sell()]).toEqual([true, true, false]);
};

export const lockedProcessor: Use = async (run) => {
  const { queue, untilPaid } = await startPayouts(run, await run.load());
  await queue.add('pay', { accountId: 7, cents: 250 });
  await untilPaid();
  expect(run.granted).toEqual(['account:7']);
};

export const ticketToProcessor: Use = async (run) => {
  const exported = await run.load();
  const { app, untilPaid } = await startPayouts(run, exported, [exported.Payouts]);
  await app.get(exported.Payouts).request(7, 250);
  await untilPaid();
  expect(await run.redis.admin.exists('account:7')).toBe(0);
};

async function startPayouts(
  run: ExampleRun,
  { Bank, PayoutsWorker }: Record<string, any>,
  providers: Provider[] = [],
) {
  const { host, port, admin } = run.redis;
  const pay = vi.fn(() => admin.exists('account:7'));
  const app = await run.bootAround({
    imports: [
      BullModule.forRoot({ connection: { host, port } }),
      BullModule.registerQueue({ name: 'payouts' }),
    ],
    providers: [PayoutsWorker, { provide: Bank, useValue: { pay } }, ...providers],
  });
  const queue = app.get<Queue>(getQueueToken('payouts'));
  async function untilPaid() {
    await until(() => queue.getCompletedCount());
    expect(pay).toHaveBeenCalledExactlyOnceWith(7, 250, expect.any(String));
    expect(pay, 'the lock is held during the payment').toHaveResolvedWith(1);
  }
  return { app, queue, untilPaid };
}

export const messageHandler: Use = async (run) => {
  const app = await run.bootAround({ controllers: [(await run.load()).StockController] });
  const server = app.connectMicroservice({
    transport: Transport.TCP,
    options: { host: LOOPBACK, port: 0 },
  });
  await app.startAllMicroservices();
  const { port } = server.unwrap<Server>().address() as AddressInfo;
  run.allow({ port });
  const client = ClientProxyFactory.create({
    transport: Transport.TCP,
    options: { host: LOOPBACK, port },
  });
  onTestFinished(() => client.close());
  const reserve = (sku: string) =>
    firstValueFrom(client.send('stock.reserve', { sku }), { defaultValue: undefined });

  await reserve('tea');
  expect(run.granted).toEqual(['sku:tea']);
  await using _ = await app.get(LockService).getLock('sku:tea').lock();
  await expect(reserve('tea')).rejects.toEqual({ status: 'error', code: 'LOCK_BUSY' });
};

export const aroundTransaction: Use = async (run) => {
  const placed: number[] = [];
  const orders = {
    has: async (userId: number) => placed.includes(userId),
    add: async (userId: number) => placed.push(userId),
  };
  const { OrdersService } = await run.load({ orders });
  const adapter = new NoOpTransactionalAdapter({ tx: {}, disableWarning: true });
  const app = await run.bootAround({
    imports: [ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] })],
    providers: [OrdersService],
  });
  await app.get(OrdersService).place(7);
  expect([placed, run.granted]).toEqual([[7], ['order:7']]);
};

export const fromConfig: Use = async (run) => {
  vi.stubEnv('REDIS_URL', run.redis.url);
  vi.stubEnv('LOCK_PREFIX', 'shop:');
  vi.stubEnv('LOCK_LEASE_MS', '600000');
  onTestFinished(() => void vi.unstubAllEnvs());
  const locks = (await run.boot({ imports: [(await run.load()).AppModule] })).get(LockService);
  const lease = await locks.withLock('probe', () => run.redis.admin.pttl('shop:probe'));
  expect(lease).toBeGreaterThan(500_000);
};

export const fetchUnderLock: Use = async (run) => {
  const renderer = createServer((_, response) => {
    response.setHeader('connection', 'close').end('the report');
  });
  await once(renderer.listen(0, LOOPBACK), 'listening');
  onTestFinished(() => void renderer.close());
  run.serve('renderer', renderer.address() as AddressInfo);

  const { ReportsService } = await run.load();
  const app = await run.bootAround({ providers: [ReportsService] });
  const response: Response = await app.get(ReportsService).build();
  expect([response.status, run.granted]).toEqual([200, ['report']]);
};

export const spans: Use = async (run) => {
  const exporter = new InMemorySpanExporter();
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors }));
  onTestFinished(() => trace.disable());

  const app = await run.bootAround({ imports: [(await run.load()).LockTelemetryModule] });
  await app.get(LockService).withLock('probe', { label: 'probe' }, work);
  const names = exporter.getFinishedSpans().map(({ name }) => name);
  expect(names).toEqual(['lock.wait probe', 'lock.hold probe']);
};

export const healthCheck: Use = async (run) => {
  const app = await run.bootAround({ imports: [(await run.load()).HealthModule] });
  const response = await fetch(`${await run.listen(app)}/ready`);
  expect(await response.json()).toMatchObject({ status: 'ok', info: { locks: { status: 'up' } } });
};
