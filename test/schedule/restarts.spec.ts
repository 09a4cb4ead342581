// A tick that is due as its replica closes, restarts or loses its link runs once, or is reported.
import { setImmediate } from 'node:timers/promises';
import { Injectable, type Provider } from '@nestjs/common';
import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { describe, expect, it } from 'vitest';
import { type LockModuleOptions, LockService } from 'nestjs-rlock';
import { currentJob, DistributedCron, type DistributedCronOptions } from 'nestjs-rlock/schedule';
import { scheduleJob } from '../../libs/core/src/internal.js';
import { useRedis } from '../nest/harness.js';
import { AGES, STURDY_LEASE } from '../support/clients.js';
import { deferred, range } from '../support/promises.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

const redis = useRedis();
const name = 'settle';
const RECORD = `rlock:job:${name}`;

async function start(providers: Provider[], options?: Partial<LockModuleOptions>) {
  const warnings: string[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };
  const metadata = { imports: [ScheduleModule.forRoot()], providers };
  const app = await redis.start(metadata, { logger, ...options });
  const job = app.get(SchedulerRegistry).getCronJob(name);
  return { app, job, warnings, locks: app.get(LockService) };
}

const lastRun = async () => (await redis.stranger().getJob(name).inspect()).lastRun;

describe('a job that locks 20 items in turn', () => {
  /** Its run has done 4 items, and waits for `mayGoOn`. */
  async function inMidRun() {
    const log: (number | string)[] = [];
    const [halfway, mayGoOn] = [deferred(), deferred()];
    @Injectable()
    class Billing {
      constructor(private readonly locks: LockService) {}

      @DistributedCron('0 0 1 1 *', { name, timeZone: 'UTC', watchdogTimeout: AGES })
      async settle() {
        for (const item of range(20)) {
          if (item === 4) await (halfway.resolve(), mayGoOn.promise);
          await this.locks.withLock(`item:${item}`, () => log.push(item));
        }
      }

      onModuleDestroy() {
        log.push('database closed');
      }
    }
    const replica = await start([Billing], { shutdownTimeout: AGES });
    const run = replica.job.fireOnTick();
    await halfway.promise;
    return { ...replica, log, run, mayGoOn };
  }

  it("does them all before the app's hooks, if app.close() comes during the run", async () => {
    const { app, job, locks, log, run, mayGoOn, warnings } = await inMidRun();
    const closed = app.close();
    await until(() => !job.isActive);
    await locks.ping();
    mayGoOn.resolve();
    await Promise.all([run, closed]);
    expect([log, warnings]).toEqual([[...range(20), 'database closed'], []]);
    expect((await lastRun())?.outcome).toBe('succeeded');
    expect(await redis.server.admin.keys('item:*')).toEqual([]);
  });

  it('does them all while a closing client refuses every other call', async () => {
    const { locks, log, run, mayGoOn, warnings } = await inMidRun();
    const closed = locks.close();
    await expect(locks.withLock('other', () => {})).rejects.toThrow('closed');
    mayGoOn.resolve();
    await Promise.all([run, closed]);
    expect([log, warnings]).toEqual([range(20), []]);
    expect((await lastRun())?.outcome).toBe('succeeded');
  });
});

/**
 * A job whose only tick passed 200 ms ago, after its only replica had closed. The first start is
 * moved back in the job's record, so that no test depends on how quickly an app starts.
 */
async function missedTick(options?: DistributedCronOptions) {
  const tick = Date.now() - 200;
  const log: string[] = [];
  function billing(replica: string) {
    class Billing {
      @DistributedCron(new Date(tick), { name, watchdogTimeout: AGES, ...options })
      async settle() {
        await redis.server.admin.ping();
        log.push(`${replica} ran attempt ${currentJob()!.attempt}`);
      }

      onModuleDestroy() {
        log.push(`${replica} closed`);
      }
    }
    return [Billing];
  }
  const { app } = await start(billing('old'));
  await until(() => redis.server.admin.hexists(RECORD, 'since'));
  await app.close();
  await redis.server.admin.hset(RECORD, 'since', tick - 1, 'next', tick);
  expect(log.splice(0)).toEqual(['old closed']);
  return { tick, log, billing };
}

it('a tick that passes during a restart runs once', async () => {
  const { tick, log, billing } = await missedTick();
  const replicas = await Promise.all(range(2).map(() => start(billing('new'))));
  expect(await until(lastRun)).toMatchObject({ tick: new Date(tick), outcome: 'succeeded' });
  for (const { app } of replicas) await app.close();
  expect(log).toEqual(['new ran attempt 1', 'new closed', 'new closed']);
  expect(replicas.flatMap(({ warnings }) => warnings)).toEqual([]);
});

describe('a tick that passes during a restart, around a change of schedule,', () => {
  class Yearly {
    @DistributedCron('0 0 1 1 *', { name, timeZone: 'UTC' })
    settle() {}
  }

  it('runs, though a replica of the old schedule was the last to ask', async () => {
    const { tick, log, billing } = await missedTick();
    const ticks = { nextAfter: () => undefined, description: 'old' };
    await scheduleJob(
      redis.stranger(),
      name,
      {},
      () => ticks,
      () => {},
    ).runNow(tick - 1000);
    await start(billing('new'));
    await until(async () => (await lastRun())?.tick.getTime() === tick);
    expect(log).toEqual(['new ran attempt 1']);
  });

  it('is reported, if it belonged to the old schedule', async () => {
    const { tick } = await missedTick();
    const { job, warnings } = await start([Yearly]);
    await job.fireOnTick();
    expect(warnings).toEqual([
      expect.stringContaining(`its tick at ${new Date(tick).toISOString()}, was dropped`),
    ]);
  });
});

it('each of several ticks on demand runs', async () => {
  const ticks = new Set<number>();
  class Billing {
    @DistributedCron('0 0 1 1 *', { name, timeZone: 'UTC', overlap: 'allow' })
    settle() {
      ticks.add(currentJob()!.tick.getTime());
    }
  }
  const replicas = await Promise.all(range(2).map(() => start([Billing])));
  await Promise.all(range(6).map((n) => replicas[n % 2]!.job.fireOnTick()));
  expect(ticks.size).toBe(6);
});

describe('a tick whose grant is on its way to a replica', () => {
  /** Redis has run this step of the first replica's claim, and the reply is held back. */
  async function granting(
    step: 'reserve' | 'start',
    client?: Partial<LockModuleOptions>,
    options?: DistributedCronOptions,
  ) {
    const { log, billing } = await missedTick(options);
    // So that Redis has the script, and the reply that is held back is not a request for it.
    await redis
      .stranger()
      .getJob('other')
      .run(0, () => {});
    const proxy = await startProxy(redis.server);
    const reply = proxy.holdReplies({ command: ({ args }) => args.includes(step) });
    const first = await start(billing('first'), { redis: proxy.url, ...client });
    await reply.reached;
    return { log, proxy, first, startSecond: () => start(billing('second')) };
  }

  it('runs on another replica, if the link goes silent at the reservation', async () => {
    const { log, proxy, first, startSecond } = await granting('reserve', { shutdownTimeout: AGES });
    proxy.silence();
    await startSecond();
    expect((await until(lastRun)).outcome).toBe('succeeded');
    proxy.resume();
    // Closing waits for the claim, and for the run if that were granted.
    await first.app.close();
    expect(log).toEqual(['second ran attempt 1', 'first closed']);
  });

  // Redis cannot tell whether the work has begun, so only a job that is safe to repeat runs again.
  it.each([
    [1, [], 'lost'],
    [2, ['second ran attempt 2'], 'succeeded'],
  ])(
    'is reported, if the link goes silent at the start (attempts: %i)',
    async (attempts, runs, outcome) => {
      const options = { attempts, watchdogTimeout: STURDY_LEASE };
      const { log, proxy, first, startSecond } = await granting(
        'start',
        { shutdownTimeout: AGES },
        options,
      );
      proxy.silence();
      const { warnings } = await startSecond();
      await until(async () => warnings.length > 0 && (await lastRun())?.outcome === outcome);
      proxy.resume();
      await first.app.close();
      expect([log, warnings]).toEqual([
        [...runs, 'first closed'],
        [expect.stringContaining('was lost in attempt 1')],
      ]);
    },
  );

  it.each(['reserve', 'start'] as const)(
    "runs there before the app's hooks, if app.close() comes in the round trip of its %s",
    async (step) => {
      const { log, proxy, first, startSecond } = await granting(step, { shutdownTimeout: AGES });
      const closed = first.app.close();
      await until(() => !first.job.isActive);
      proxy.resume();
      await closed;
      const second = await startSecond();
      await second.locks.getJob(name).inspect();
      await second.app.close();
      expect(log).toEqual(['first ran attempt 1', 'first closed', 'second closed']);
      expect([(await lastRun())?.outcome, first.warnings]).toEqual(['succeeded', []]);
    },
  );

  it.each(['reserve', 'start'] as const)(
    'runs on another replica, if the app has closed before the reply to its %s',
    async (step) => {
      const { log, proxy, first, startSecond } = await granting(step, { shutdownTimeout: 0 });
      const closed = first.app.close();
      // Queries fail only once the client has stopped waiting for its work.
      const isClosed = () =>
        Promise.race([first.locks.getJob(name).inspect(), setImmediate()]).then(
          () => false,
          () => true,
        );
      await until(isClosed);
      proxy.resume();
      await closed;
      await startSecond();
      expect((await until(lastRun)).outcome).toBe('succeeded');
      expect(log).toEqual(['first closed', 'second ran attempt 1']);
    },
  );
});
