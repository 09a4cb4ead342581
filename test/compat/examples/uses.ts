import { LockBusyError, LockService } from 'nestjs-rlock';
import { expect, vi } from 'vitest';
import { until } from '../../support/until.js';
import {
  boots,
  calls,
  passesItsOwnTests,
  prints,
  provides,
  runJob,
  spyOnConsole,
  work,
} from './common-uses.js';
import * as deployments from './deployment-uses.js';
import * as integrations from './integration-uses.js';
import type { Use } from './run.js';

const A_SIGNAL = expect.any(AbortSignal);
const A_TOKEN = expect.any(Number);

/** For each page of the last release, a use of each of its examples, in the page's order. */
export const USES: Record<string, readonly Use[]> = {
  'README.md': [
    async (run) => {
      const { AppModule, Shop } = await run.load();
      const app = await run.boot({ imports: [AppModule] });
      await app.get(Shop).placeOrder(7);
      expect(run.granted).toContain('order:7');
      await runJob(app, 'Shop.settle');
      await until(() => app.get(LockService).getLeaderElection('outbox').isLeader);
    },
  ],

  'docs/choosing.md': [provides('TokensService', (it) => it.refresh('ada'), ['token-refresh:ada'])],

  'docs/decorator.md': [
    provides('OrdersService', (it) => it.placeOrder(7, { id: 3 }), ['order:7:3'], {
      charge: (_: number, signal: unknown) => expect(signal).toEqual(A_SIGNAL),
    }),
    provides(
      'LedgerService',
      async (it) => [
        await it.publish('7', ''),
        await it.transfer('a', 'b', 1),
        await it.closeAll(['c', 'd']),
      ],
      [
        'statement:7',
        expect.stringMatching(/account:a.+account:b/),
        expect.stringMatching(/account:c.+account:d/),
      ],
      { save: (_id: string, _text: string, token: unknown) => expect(token).toEqual(A_TOKEN) },
    ),
    async (run) => {
      const app = await run.bootAround({ controllers: [(await run.load()).CartsController] });
      // Where a guard would put the user.
      app.getHttpAdapter().getInstance().request.user = { id: 3 };
      const url = await run.listen(app);
      for (const path of ['7/checkout', 'merge']) {
        expect((await fetch(`${url}/carts/${path}`, { method: 'POST' })).status).toBe(201);
      }
      expect(run.granted).toEqual(['cart:7', 'carts:3']);
    },
  ],

  'docs/deployments.md': [
    deployments.tlsSentinelAndCluster,
    deployments.confirmedReplicas,
    prints('alone'),
  ],

  'docs/errors.md': [
    async (run) => {
      const [{ refreshUnlessBusy }, locks] = [await run.load(), await run.service()];
      const refresh = vi.fn(work);
      await refreshUnlessBusy(locks, refresh);
      await using _ = await locks.getLock('rates').lock();
      await refreshUnlessBusy(locks, refresh);
      expect(refresh).toHaveBeenCalledOnce();
    },
  ],

  'docs/getting-started.md': [
    boots(),
    async (run) => {
      const app = await run.bootAround({ controllers: [(await run.load()).CartsController] });
      const url = await run.listen(app);
      const checkOut = (id: number) => fetch(`${url}/carts/${id}/checkout`, { method: 'POST' });
      await using _ = await app.get(LockService).getLock('cart:7').lock();
      expect((await checkOut(7)).status).toBe(409);
      expect(await (await checkOut(8)).json()).toEqual({ paid: '8' });
    },
    async (run) => {
      const log = spyOnConsole('log');
      await runJob(
        await run.bootAround({ providers: [(await run.load()).CleanupService] }),
        'cleanup',
      );
      expect(log).toHaveBeenCalledWith(`Cleaning up in process ${process.pid}`);
    },
    passesItsOwnTests,
  ],

  'docs/guarantees.md': [
    async (run) => {
      const saveRates = vi.fn();
      const { refreshRates } = await run.load({ fetchRates: () => [1.5], saveRates });
      await refreshRates(await run.service());
      expect(saveRates).toHaveBeenCalledExactlyOnceWith([1.5], A_TOKEN);
    },
  ],

  'docs/jobs.md': [
    async (run) => {
      const app = await run.boot({ imports: [(await run.load()).AppModule] });
      for (const job of ['settle', 'Billing.pollRates']) await runJob(app, job);
    },
    async (run) => {
      const exportOrders = vi.fn();
      const { Exports } = await run.load({ exportOrders });
      await runJob(await run.bootAround({ providers: [Exports] }), 'Exports.hourly');
      expect(exportOrders).toHaveBeenCalledWith(expect.any(Date), A_SIGNAL);
    },
    async (run) => {
      const [{ lastSettlementSucceeded }, locks] = [await run.load(), await run.service()];
      expect(await lastSettlementSucceeded(locks)).toBe(false);
      await locks.getJob('settle').run(Date.now(), work);
      expect(await lastSettlementSucceeded(locks)).toBe(true);
    },
    async (run) => {
      const log = spyOnConsole('log');
      const [{ sendDigest }, locks] = [await run.load(), await run.service()];
      await sendDigest(locks, () => 3);
      expect(log.mock.calls).toEqual([['Sent 3']]);
    },
  ],

  'docs/leaders.md': [
    async (run) => {
      const publishPending = vi.fn();
      await run.bootAround({ providers: [(await run.load({ publishPending })).Outbox] });
      await until(() => publishPending.mock.calls.length > 1);
      expect(publishPending).toHaveBeenCalledWith(A_TOKEN);
    },
    async (run) => {
      const { Compaction } = await run.load();
      const app = await run.bootAround({ providers: [Compaction] });
      await until(() => app.get(LockService).getLeaderElection('outbox').isLeader);
      await expect(app.get(Compaction).compact()).resolves.toBeUndefined();
    },
    async (run) => {
      const read = vi.fn();
      (await run.load()).followFeed(await run.service(), read);
      await until(() => read.mock.calls.length);
      expect(read).toHaveBeenCalledExactlyOnceWith(A_SIGNAL);
    },
  ],

  'docs/limiters.md': [
    provides(
      'ExportsService',
      async (it) => [await it.export('a'), await it.import({ id: 'b', isPremium: true })],
      ['export:a', 'import:b'],
    ),
    calls('exportFor', ['a', work], ['export:a'], 'done'),
  ],

  'docs/locks.md': [
    calls('refund', ['7', work], ['order:7'], 'done'),
    calls('pickSeat', [work], ['seats'], 'done'),
    integrations.fencedStock,
    async (run) => {
      const app = await run.boot({ imports: [(await run.load()).lockModule] });
      const hourAgo = (Date.now() - 3_600_000) * 1000;
      await using handle = await app.get(LockService).getFencedLock('probe').lock();
      expect(handle.fencingToken).toBeGreaterThan(hourAgo);
    },
    calls('prices', [work, () => 250], ['prices', 'prices'], 250),
    async (run) => {
      const { transfer } = await run.load();
      const held = () => run.redis.admin.exists('account:a', 'account:b');
      expect(await transfer(await run.service(), 'a', 'b', held)).toBe(2);
    },
    calls('render', [work], ['renderers'], 'done'),
    async (run) => {
      expect(await (await run.load()).credits(await run.service())).toBe(true);
      expect(await run.redis.admin.get('credits')).toBe('7');
    },
    async (run) => {
      const [{ exportAll }, locks] = [await run.load(), await run.service()];
      const workers = locks.getPermitExpirableSemaphore('workers');
      await workers.trySetPermits(10);
      expect(await exportAll(locks, () => workers.availablePermits())).toBe(2);
    },
    async (run) => {
      const [{ whenShardsAreDone }, locks] = [await run.load(), await run.service()];
      const done = whenShardsAreDone(locks);
      const latch = locks.getCountDownLatch('import:42');
      await until(() => latch.getCount());
      await Promise.all([latch.countDown(), latch.countDown(), latch.countDown()]);
      expect(await done).toBe(true);
    },
    calls('ship', [work], ['order:7', 'stock:3']),
  ],

  'docs/migrating.md': [
    async (run) => {
      const withOldLock = (_: string, locked: () => unknown) => locked();
      const { withAccount } = await run.load({ locks: await run.service(), withOldLock });
      expect([await withAccount('7', work), run.granted]).toEqual(['done', ['account:7']]);
    },
  ],

  'docs/module.md': [
    boots('shop:probe'),
    async (run) => {
      const { CatalogModule, CatalogService } = await run.load();
      const catalog = (await run.bootAround({ imports: [CatalogModule] })).get(CatalogService);
      await catalog.importLock.withLock(work);
      await catalog.catalogLock.readLock().withLock(work);
      expect(run.granted).toEqual(['import', 'catalog']);
    },
    async (run) => {
      const { AppModule, InvoicesService } = await run.load();
      const invoices = (await run.boot({ imports: [AppModule] })).get(InvoicesService);
      await invoices.issue('7');
      await using _ = await invoices.locks.getLock('invoice:7').lock();
      await expect(invoices.issue('7')).rejects.toBeInstanceOf(LockBusyError);
      expect(await run.redis.admin.exists('invoice:7')).toBe(0);
    },
  ],

  'docs/recipes.md': [
    async (run) => {
      const { Billing, Ledger } = await run.load();
      const settleUpTo = vi.fn();
      const providers = [Billing, { provide: Ledger, useValue: { settleUpTo } }];
      await runJob(await run.bootAround({ providers }), 'settle');
      expect(settleUpTo).toHaveBeenCalledWith(expect.any(Date));
    },
    async (run) => {
      const { Relay, Outbox } = await run.load();
      const publishNext = vi.fn(async () => 0);
      await run.bootAround({ providers: [Relay, { provide: Outbox, useValue: { publishNext } }] });
      await until(() => publishNext.mock.calls.length > 1);
      expect(publishNext).toHaveBeenCalledWith(A_TOKEN);
    },
    integrations.lockedProcessor,
    integrations.ticketToProcessor,
    async (run) => {
      const { WebhooksController, Payments } = await run.load();
      const record = vi.fn();
      const app = await run.bootAround({
        controllers: [WebhooksController],
        providers: [{ provide: Payments, useValue: { record } }],
      });
      const url = `${await run.listen(app)}/webhooks`;
      const headers = { 'content-type': 'application/json' };
      const deliver = async () =>
        (await fetch(url, { method: 'POST', headers, body: '{"id":"7"}' })).status;
      expect([await deliver(), await deliver()]).toEqual([200, 200]);
      expect(record).toHaveBeenCalledExactlyOnceWith({ id: '7' });
    },
    integrations.messageHandler,
    integrations.aroundTransaction,
    integrations.fromConfig,
  ],

  'docs/redisson.md': [provides('OrdersService', (it) => it.placeOrder(7), ['order:7'])],

  'docs/service.md': [
    integrations.fetchUnderLock,
    async (run) => {
      const log = spyOnConsole('log');
      await calls('closeAccount', ['eu:42', work], ['account:eu%3A42'], 'done')(run);
      expect(log.mock.calls).toEqual([['account:eu%3A42']]);
    },
    async (run) => {
      const importPage = vi.fn((page: number) => page < 2);
      await (await run.load({ locks: await run.service(), importPage })).importAll();
      expect(importPage).toHaveBeenCalledTimes(3);
      expect([run.granted, await run.redis.admin.exists('import')]).toEqual([['import'], 0]);
    },
    calls('payOut', [7, work], ['account:7'], 'done'),
    prints('entered twice'),
    async (run) => {
      const warn = spyOnConsole('warn');
      const recalculate = vi.fn(() => until(() => warn.mock.calls.length));
      await run.load({ locks: await run.service(), recalculate });
      expect(warn.mock.calls).toEqual([[expect.any(LockBusyError)]]);
      expect(recalculate).toHaveBeenCalledOnce();
    },
    calls('settle', [work], ['settlement'], 'done'),
    prints('alone'),
  ],

  'docs/telemetry.md': [
    async (run) => {
      const alertOnCall = vi.fn();
      const { LockAlerts } = await run.load({ alertOnCall });
      const app = await run.bootAround({ providers: [LockAlerts] });
      const lose = () => run.redis.admin.del('probe');
      await app.get(LockService).withLock('probe', { label: 'Probe', onLost: 'return' }, lose);
      expect(alertOnCall).toHaveBeenCalledExactlyOnceWith(expect.stringMatching(/^Probe: \w/));
    },
    integrations.spans,
    integrations.healthCheck,
  ],

  'docs/testing.md': [passesItsOwnTests, passesItsOwnTests, passesItsOwnTests, passesItsOwnTests],

  'docs/tickets.md': [
    async (run) => {
      const jobs: unknown[] = [];
      const buildReport = vi.fn(() => run.redis.admin.exists('report:a'));
      const enqueue = (job: unknown) => jobs.push(job);
      const { requestReport, processReport } = await run.load({ enqueue, buildReport });
      await requestReport(await run.service(), 'a');
      await processReport(await run.service(), jobs[0]);
      expect(buildReport).toHaveResolvedWith(1);
      expect(await run.redis.admin.exists('report:a')).toBe(0);
    },
  ],
};
