import { Injectable, Module, type ModuleMetadata, Scope, type Type } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { CronJob, CronTime } from 'cron';
import { defer } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { getLockServiceToken, type JobRun, LockModule, type LockModuleOptions } from 'nestjs-rlock';
import { LeaderOnly, LockService, LockUsageError } from 'nestjs-rlock';
import { currentJob, DistributedCron, DistributedInterval } from 'nestjs-rlock/schedule';
import type { DistributedCronOptions } from 'nestjs-rlock/schedule';
import { LockTester, LockTestingModule } from 'nestjs-rlock/testing';
import { useRedis } from '../nest/harness.js';
import { deferred } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

const redis = useRedis();
const YEARLY = '0 0 1 1 *';
const name = 'settle';

function yearly(options?: DistributedCronOptions) {
  return DistributedCron(YEARLY, { name, timeZone: 'UTC', ...options });
}

/** A provider `Billing` whose `settle` has the decorator, and the runs of all its instances. */
function billing(Decorator: MethodDecorator, work: () => unknown = () => {}) {
  const runs: JobRun[] = [];
  class Billing {
    @Decorator
    settle() {
      runs.push(currentJob()!);
      return work();
    }
  }
  return { Billing, runs };
}

async function start(metadata: ModuleMetadata, options?: Partial<LockModuleOptions>) {
  const warnings: string[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };
  const imports = [ScheduleModule.forRoot()];
  const app = await redis.start({ imports, ...metadata }, { logger, ...options });
  const job = (wanted = name) => app.get(SchedulerRegistry).getCronJob(wanted);
  return { app, warnings, job, locks: app.get(LockService) };
}

/** An app on the in-memory store, whose time passes only when the test says so. */
async function startOnFakeTime(now: string, provider: Type) {
  vi.useFakeTimers({ now: new Date(now) });
  const imports = [LockTestingModule, ScheduleModule.forRoot()];
  const app = await Test.createTestingModule({ imports, providers: [provider] }).compile();
  onTestFinished(async () => {
    await app.close();
    vi.useRealTimers();
  });
  await app.init();
  return app.get(SchedulerRegistry).getCronJob(name);
}

const ticksOf = (runs: JobRun[]) => runs.map(({ tick }) => tick.toISOString().slice(5, 19));

describe('a job', () => {
  it('runs each multiple of its period once between three apps, and knows its run', async () => {
    const { Billing, runs } = billing(DistributedInterval('100ms', { name }));
    await Promise.all([1, 2, 3].map(() => start({ providers: [Billing] })));
    await until(() => runs.length >= 5);
    const ticks = runs.map(({ tick }) => tick.getTime());
    expect([...new Set(ticks)].filter((tick) => tick % 100 === 0)).toEqual(ticks);
    expect(runs[0]).toMatchObject({ name, attempt: 1 });
    expect(runs[1]!.fencingToken).toBeGreaterThan(runs[0]!.fencingToken);
  });

  it('is registered once if its instance has two tokens', async () => {
    const { Billing } = billing(yearly());
    const alias = { provide: 'alias', useFactory: (it: unknown) => it, inject: [Billing] };
    const { app } = await start({ providers: [Billing, alias] });
    expect([...app.get(SchedulerRegistry).getCronJobs().keys()]).toEqual([name]);
  });

  it('takes its name first, as @Interval does', async () => {
    const { Billing } = billing(DistributedInterval('poll', 3_600_000));
    const { job } = await start({ providers: [Billing] });
    expect(job('poll').nextDate().toMillis() % 3_600_000).toBe(0);
  });

  it('follows an Observable, logs its error, and tries again', async () => {
    const { Billing, runs } = billing(yearly({ attempts: 2 }), () =>
      defer(async () => {
        if (currentJob()!.attempt === 1) throw new Error('the bank is closed');
      }),
    );
    const { job, warnings, locks } = await start({ providers: [Billing] });
    await job().fireOnTick();
    expect(runs.map(({ attempt }) => attempt)).toEqual([1, 2]);
    expect(warnings).toEqual([expect.stringMatching(/"settle".*the bank is closed/s)]);
    expect((await locks.getJob(name).inspect()).lastRun?.outcome).toBe('succeeded');
  });

  it('overlaps itself with waitForCompletion: false', async () => {
    const finish = deferred();
    const decorator = DistributedCron('* * * * * *', { name, waitForCompletion: false });
    const { Billing, runs } = billing(decorator, () => finish.promise);
    const job = await startOnFakeTime('2025-06-01T00:00:00.500Z', Billing);
    await vi.advanceTimersByTimeAsync(3000);
    expect([runs.length, job.isCallbackRunning]).toEqual([3, true]);
    finish.resolve();
  });

  it('runs at each fireOnTick(), however quickly they follow', async () => {
    const { Billing, runs } = billing(yearly());
    const { job } = await start({ providers: [Billing] });
    for (let left = 100; left > 0; left--) await job().fireOnTick();
    expect(runs).toHaveLength(100);
  });

  it('refuses a new time that never comes, and keeps the old one', async () => {
    const { job } = await start({ providers: [billing(yearly()).Billing] });
    const next = job().nextDate().toMillis();
    expect(() => job().setTime(new CronTime('0 0 30 2 *'))).toThrow(
      /^Billing\.settle: cannot schedule "0 0 30 2 \*"/,
    );
    expect([job().isActive, job().nextDate().toMillis()]).toEqual([true, next]);
  });

  it('keeps its state in its connection', async () => {
    const { Billing } = billing(yearly({ connection: 'billing' }));
    const named = LockModule.forRoot({ name: 'billing', redis: redis.server.url, prefix: 'b:' });
    const imports = [ScheduleModule.forRoot(), named];
    const { app, job, locks } = await start({ imports, providers: [Billing] });
    await job().fireOnTick();
    const lastRunIn = async (it: LockService) => (await it.getJob(name).inspect()).lastRun?.outcome;
    expect(await lastRunIn(app.get(getLockServiceToken('billing')))).toBe('succeeded');
    expect(await lastRunIn(locks)).toBeUndefined();
  });

  it('sends nothing between ticks', async () => {
    const proxy = await startProxy(redis.server);
    const idle = billing(yearly());
    const { job } = await start({ providers: [idle.Billing] }, { redis: proxy.url });
    await job().fireOnTick();
    expect(proxy.count(scripts)).toBeGreaterThan(0);
    proxy.commands.length = 0;
    // Another app's job measures the time.
    const busy = billing(DistributedInterval(100, { name: 'busy' }));
    await start({ providers: [busy.Billing] });
    await until(() => busy.runs.length >= 12);
    expect(proxy.commands).toEqual([]);
  });

  it('starts after every bootstrap hook, and stops before any shutdown hook', async () => {
    const { Billing } = billing(yearly());
    const active: boolean[] = [];
    @Injectable()
    class Hooks {
      constructor(private readonly registry: SchedulerRegistry) {}
      onApplicationBootstrap() {
        active.push(this.registry.getCronJob(name).isActive);
      }
      onModuleDestroy() {
        this.onApplicationBootstrap();
      }
    }
    const metadata = { imports: [ScheduleModule.forRoot()], providers: [Billing, Hooks] };
    const app = await (await redis.compile(metadata)).init();
    app.get(Hooks).onApplicationBootstrap();
    await app.close();
    expect(active).toEqual([false, true, false]);
  });
});

describe('by the clock', () => {
  it.each([
    ['spring', '2025-03-29T00:00Z', ['03-29T01:30:00', '03-30T01:00:00', '03-31T00:30:00']],
    ['autumn', '2025-10-25T00:00Z', ['10-25T00:30:00', '10-26T00:30:00', '10-27T01:30:00']],
  ])('a daily job runs once a day through the change in %s', async (_season, now, expected) => {
    const { Billing, runs } = billing(
      DistributedCron('30 2 * * *', { name, timeZone: 'Europe/Paris' }),
    );
    await startOnFakeTime(now, Billing);
    await vi.advanceTimersByTimeAsync(3 * 86_400_000);
    expect(ticksOf(runs)).toEqual(expected);
  });

  it.each([
    ['runs once', '2025-06-01T00:00:05Z', ['06-01T00:00:05']],
    ['that has passed does not stop the app', '2025-05-01T00:00:00Z', []],
  ])('a date %s', async (_what, date, expected) => {
    const { Billing, runs } = billing(DistributedCron(new Date(date), { name }));
    await startOnFakeTime('2025-06-01T00:00Z', Billing);
    await vi.advanceTimersByTimeAsync(60_000);
    expect(ticksOf(runs)).toEqual(expected);
  });

  it('initialDelay puts off the first tick', async () => {
    const { Billing, runs } = billing(DistributedInterval('10s', { name, initialDelay: '25s' }));
    await startOnFakeTime('2025-06-01T00:00Z', Billing);
    await vi.advanceTimersByTimeAsync(45_000);
    expect(ticksOf(runs)).toEqual(['06-01T00:00:30', '06-01T00:00:40']);
  });

  it('a job that is stopped during initialDelay stays stopped', async () => {
    const { Billing, runs } = billing(DistributedInterval('10s', { name, initialDelay: '25s' }));
    await (await startOnFakeTime('2025-06-01T00:00Z', Billing)).stop();
    await vi.advanceTimersByTimeAsync(45_000);
    expect(runs).toEqual([]);
  });

  it("SchedulerRegistry's CronJob starts, changes and stops a disabled job", async () => {
    const { Billing, runs } = billing(DistributedCron('*/10 * * * * *', { name, disabled: true }));
    const job = await startOnFakeTime('2025-06-01T00:00Z', Billing);
    let callbacks = 0;
    job.addCallback(() => {
      callbacks++;
    });
    await vi.advanceTimersByTimeAsync(15_000);
    expect([job instanceof CronJob, job.isActive, job.lastDate()]).toEqual([true, false, null]);

    job.start();
    await vi.advanceTimersByTimeAsync(10_000);
    job.setTime(new CronTime('7 * * * * *'));
    expect(job.nextDates(2).map((date) => date.toUTC().toFormat('mm:ss'))).toEqual([
      '01:07',
      '02:07',
    ]);
    await vi.advanceTimersByTimeAsync(60_000);
    await job.stop();
    await vi.advanceTimersByTimeAsync(120_000);
    expect(ticksOf(runs)).toEqual(['06-01T00:00:20', '06-01T00:01:07']);
    expect([callbacks, job.lastDate()?.getUTCSeconds()]).toEqual([2, 7]);
  });
});

describe('ScheduleModule', () => {
  it.each([
    [{ cronJobs: false }, ['interval']],
    [{ intervals: false }, ['cron']],
  ])('with %o turns those jobs off', async (options, names) => {
    const providers = [
      billing(yearly({ name: 'cron' })).Billing,
      billing(DistributedInterval('1d', { name: 'interval' })).Billing,
    ];
    const { app } = await start({ imports: [ScheduleModule.forRoot(options)], providers });
    expect([...app.get(SchedulerRegistry).getCronJobs().keys()]).toEqual(names);
  });

  it('is required', async () => {
    await expect(start({ imports: [], providers: [billing(yearly()).Billing] })).rejects.toThrow(
      /^Billing\.settle: the job would never run.*ScheduleModule\.forRoot\(\)/,
    );
  });

  it('is not required by a job that is disabled, or in a unit test', async () => {
    await start({ imports: [], providers: [billing(yearly({ disabled: true })).Billing] });
    const { Billing, runs } = billing(yearly());
    const { app } = await start({ imports: [LockTestingModule], providers: [Billing] });
    await app.get(LockTester).fireTick(name);
    expect(runs).toHaveLength(1);
  });

  it('that is imported twice has the job in both registries, and runs each tick once', async () => {
    const { Billing, runs } = billing(DistributedInterval('50ms', { name }));
    const imports = [ScheduleModule.forRoot(), ScheduleModule.forRoot()];
    const { app } = await start({ imports, providers: [Billing] });
    const jobs = app.get(SchedulerRegistry, { each: true }).map((it) => it.getCronJob(name));
    expect(jobs.map((job) => job === jobs[0])).toEqual([true, true]);
    await until(() => runs.length >= 3);
    expect(new Set(runs.map(({ tick }) => tick.getTime())).size).toBe(runs.length);
  });
});

describe('start-up is refused, with the name of the method,', () => {
  it.each<[MethodDecorator, string]>([
    [DistributedCron('every day'), 'cannot schedule "every day"'],
    [DistributedCron('61 * * * *'), 'out of range'],
    [DistributedCron('0 0 30 2 *'), 'No execution date'],
    [DistributedCron(undefined as never), 'Give a cron expression or a date'],
    [DistributedCron(new Date(NaN)), 'cannot schedule "Invalid Date"'],
    [DistributedCron(YEARLY, { timeZone: 'Mars/Olympus' }), 'Invalid timezone'],
    [DistributedCron(YEARLY, { timeZone: 'UTC', utcOffset: 60 }), 'timeZone and utcOffset'],
    [DistributedCron(YEARLY, { utcOffset: 'east' as never }), 'utcOffset'],
    [yearly({ attempts: 0 }), 'attempts must be'],
    [yearly({ overlap: 'never' as never }), 'overlap must be'],
    [yearly({ watchdogTimeout: '5 parsecs' }), '5 parsecs'],
    [yearly({ name: '' }), 'name'],
    [yearly({ timezone: 'UTC' } as never), 'no option "timezone"'],
    [DistributedInterval('5 parsecs'), '5 parsecs'],
    [DistributedInterval(0), 'the period must be'],
    [DistributedInterval(' '), 'give a period'],
    [DistributedInterval('1s', { initialDelay: -1 }), 'initialDelay must be'],
  ])('for bad arguments (%#)', (decorator, problem) => {
    expect(() => billing(decorator)).toThrow(LockUsageError);
    expect(() => billing(decorator)).toThrow(new RegExp(`^Billing\\.settle: .*${problem}`));
  });

  it('for a job with no name, and gives the name that it had by the class of its instance', async () => {
    class Eu extends billing(DistributedInterval('1h')).Billing {}
    await expect(start({ providers: [Eu] })).rejects.toThrow(
      /^Eu\.settle: a job needs a name.*write name: 'Eu\.settle'$/,
    );
  });

  it('for one provider that two modules list', async () => {
    const { Billing } = billing(yearly());
    @Module({ providers: [Billing] })
    class Shop {}
    await expect(
      start({ imports: [ScheduleModule.forRoot(), Shop], providers: [Billing] }),
    ).rejects.toThrow(
      /^Billing\.settle would run twice at once, because both .* Shop list Billing/,
    );
  });

  it.each(['the app', 'the lazy module'])(
    'for a lazy module, with forRoot in %s',
    async (where) => {
      const roots = [LockModule.forRoot({ redis: redis.server.url }), ScheduleModule.forRoot()];
      const [eager, lazy] = where === 'the app' ? [roots, []] : [[], roots];
      @Module({ imports: lazy, providers: [billing(yearly()).Billing] })
      class Late {}
      const app = await (await Test.createTestingModule({ imports: eager }).compile()).init();
      onTestFinished(() => app.close());
      await expect(app.get(LazyModuleLoader).load(() => Late, { logger: false })).rejects.toThrow(
        /^Billing\.settle would never run.*lazy module/,
      );
    },
  );

  it('for two jobs with one name', async () => {
    class Reports {
      @DistributedInterval('1h', { name: 'nightly' })
      send() {}
    }
    const { Billing } = billing(yearly({ name: 'nightly' }));
    await expect(start({ providers: [Billing, Reports] })).rejects.toThrow(
      'Reports.send: Billing.settle already has the name "nightly"',
    );
    const switchedOff = ScheduleModule.forRoot({ cronJobs: false, intervals: false });
    await expect(start({ imports: [switchedOff], providers: [Billing, Reports] })).rejects.toThrow(
      /^Reports\.send: .*nightly/,
    );
  });

  it('for a generator, whose body would never run', () => {
    expect(() => {
      class Reports {
        @yearly()
        async *send() {}
      }
      return Reports;
    }).toThrow('Reports.send: @DistributedCron does not iterate a generator');
  });

  it('for a job with @LeaderOnly, whose ticks a follower would use up', async () => {
    class Reports {
      @yearly()
      @LeaderOnly('reports')
      async send() {}
    }
    await expect(start({ providers: [Reports] })).rejects.toThrow(/^Reports\.send: .*@LeaderOnly/);
  });

  it.each([Scope.REQUEST, Scope.TRANSIENT])('for a provider of scope %i', async (scope) => {
    const { Billing } = billing(yearly());
    const providers = [{ provide: Billing, useClass: Billing, scope }];
    await expect(start({ providers })).rejects.toThrow(/^Billing\.settle .* must be a singleton/);
  });
});

it('refuses the name of a plain @Cron job', async () => {
  const providers = [Cron, DistributedCron].map(
    (it) => billing(it(YEARLY, { name, timeZone: 'UTC' })).Billing,
  );
  await expect(start({ providers })).rejects.toThrow('(settle) already exists');
});

it('asks for LockModule if it is missing', async () => {
  const providers = [billing(yearly()).Billing];
  await expect(Test.createTestingModule({ providers }).compile()).rejects.toThrow(
    '@DistributedCron needs LockModule.forRoot()',
  );
});
