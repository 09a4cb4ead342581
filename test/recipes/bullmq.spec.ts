import { BullModule, getQueueToken, Processor, WorkerHost } from '@nestjs/bullmq';
import type { Job, Queue } from 'bullmq';
import { beforeEach, expect, it } from 'vitest';
import { DistributedLock, LockService } from 'nestjs-rlock';
import { useRedis } from '../nest/harness.js';
import { deferred } from '../support/promises.js';
import { until } from '../support/until.js';

const redis = useRedis();
let work: (accountId: number) => Promise<unknown>;
beforeEach(() => {
  work = async () => {};
});

@Processor('payouts', { concurrency: 4 })
class Payouts extends WorkerHost {
  @DistributedLock({ key: 'account:#{0.data.accountId}', waitTime: 30_000 })
  async process(job: Job<{ accountId: number }>) {
    await work(job.data.accountId);
  }
}

@Processor('payouts')
class Impatient extends WorkerHost {
  @DistributedLock('account:#{0.data.accountId}')
  async process() {}
}

async function startReplica(processor: typeof Payouts | typeof Impatient = Payouts) {
  const { host, port } = redis.server;
  const app = await redis.start({
    imports: [
      BullModule.forRoot({ connection: { host, port } }),
      BullModule.registerQueue({ name: 'payouts' }),
    ],
    providers: [processor],
  });
  await app.get(processor).worker.waitUntilReady();
  return { app, queue: app.get<Queue>(getQueueToken('payouts')) };
}

it("runs one account's jobs one at a time, across workers", async () => {
  const [{ queue }] = await Promise.all([startReplica(), startReplica()]);
  const { admin } = redis.server;
  const allTaken = deferred();
  work = async (accountId) => {
    const balance = Number(await admin.get(`balance:${accountId}`));
    await allTaken.promise;
    await admin.set(`balance:${accountId}`, balance + 1);
  };
  await queue.addBulk(
    [1, 2, 1, 2, 1, 2].map((accountId) => ({ name: 'pay', data: { accountId } })),
  );
  await until(async () => (await queue.getActiveCount()) === 6);
  allTaken.resolve();
  await until(async () => (await queue.getCompletedCount()) === 6);
  expect(await admin.mget('balance:1', 'balance:2')).toEqual(['3', '3']);
});

it('leaves a busy job to the retries of the queue', async () => {
  const { queue } = await startReplica(Impatient);
  const holder = await redis.occupy('account:1');
  const job = await queue.add('pay', { accountId: 1 }, { attempts: 2, backoff: 60_000 });
  await until(() => job.isDelayed());
  expect((await queue.getJob(job.id!))?.failedReason).toContain('is busy');
  await holder.unlock();
  await job.promote();
  await until(() => job.isCompleted());
});

it('finishes and releases a job that is running when the app closes', async () => {
  const { app, queue } = await startReplica();
  const events: string[] = [];
  app.get(LockService).events.subscribe(({ type }) => events.push(type));
  const entered = deferred();
  work = () => {
    entered.resolve();
    return until(() => app.get(Payouts).worker.closing !== undefined);
  };
  await queue.add('pay', { accountId: 1 });
  await entered.promise;
  await app.close();
  expect(events).toEqual(['acquired', 'released']);
  expect(await redis.server.admin.zcard('bull:payouts:completed')).toBe(1);
});
