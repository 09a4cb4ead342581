// One replica of a Nest app with jobs and a leader, whose wall clock is wrong on purpose.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import {
  DistributedLock,
  type LeaderTerm,
  type LockEvent,
  LockLostError,
  LockModule,
  LockService,
  WhileLeader,
} from 'nestjs-rlock';
import { currentJob, DistributedCron, DistributedInterval } from 'nestjs-rlock/schedule';
import { aborted, range } from '../../support/promises.js';
import { durationOf, monotonicMs } from './protocol.js';
import type { Command, JobSpec, ReplicaSettings, Report } from './protocol.js';

const { redis, skewMs, jobs, leaderLeaseMs } = JSON.parse(process.argv[2]!) as ReplicaSettings;
const ITEM_MS = 50;
const hangs = new Set<string>();

const realNow = Date.now;
Date.now = () => realNow() + skewMs;
globalThis.Date = new Proxy(Date, {
  construct: (target, args) => Reflect.construct(target, args.length > 0 ? args : [Date.now()]),
});

function report(what: Report): void {
  process.send!({ ...what, at: monotonicMs() });
}

function reportUndone(event: LockEvent): void {
  const job = event.name;
  if (event.type === 'runLost') {
    report({ type: 'lost', job, tick: event.run.tick.getTime(), attempt: event.run.attempt });
  } else if (event.type === 'ticksDropped') {
    for (const tick of range(event.count).map((it) => event.tick.getTime() + it * 1000))
      report({ type: 'dropped', job, tick, attempt: 0 });
  }
}

/** What the jobs work on. A shutdown hook closes it, as it would close a database. */
class Items {
  private isClosed = false;

  constructor(@Inject(LockService) private readonly locks: LockService) {
    locks.observe({ onEvent: reportUndone });
  }

  /** Each run has its own items, so that the locks of a killed run hold up no other. */
  async workOn(run: string, durationMs: number): Promise<void> {
    const end = monotonicMs() + durationMs;
    for (let item = 0; item === 0 || monotonicMs() < end; item++) {
      await this.locks.withLock(`${run}:${item}`, async () => {
        if (durationMs > 0) await sleep(Math.max(1, Math.min(ITEM_MS, end - monotonicMs())));
        if (this.isClosed) throw new Error('The items were closed during a run');
      });
    }
  }

  onModuleDestroy() {
    this.isClosed = true;
  }
}

function jobProvider(spec: JobSpec): Type {
  const { when, durationsMs: _, ...options } = spec;
  const Scheduled =
    'cron' in when
      ? DistributedCron(when.cron, options)
      : DistributedInterval(when.period, options);
  class Job {
    constructor(@Inject(Items) private readonly items: Items) {}

    @Scheduled
    async run() {
      const { name, tick, attempt } = currentJob()!;
      const run = { job: name, tick: tick.getTime(), attempt };
      report({ type: 'started', ...run });
      if (attempt === 1 && hangs.has(`${name} ${run.tick}`)) await new Promise(() => {});
      await this.items.workOn(`${name}:${run.tick}:${attempt}`, durationOf(spec, run.tick));
      report({ type: 'ended', ...run });
    }
  }
  return Job;
}

class Leader {
  @WhileLeader('fleet', { watchdogTimeout: leaderLeaseMs })
  async lead({ signal }: LeaderTerm) {
    report({ type: 'elected' });
    await aborted(signal);
    report({ type: 'deposed' });
  }
}

class Exports {
  @DistributedLock({ key: 'export', limit: 2, waitTime: '1m' })
  async run() {
    report({ type: 'entered' });
    await sleep(20);
    report({ type: 'left' });
  }
}

@Module({
  imports: [LockModule.forRoot({ redis }), ScheduleModule.forRoot()],
  providers: [Exports, Items, ...jobs.map(jobProvider), ...(leaderLeaseMs ? [Leader] : [])],
})
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error', 'warn'] });
const locks = app.get(LockService);
await locks.ping();

async function adopt(ticket: string): Promise<void> {
  try {
    await locks.adopt(ticket);
    report({ type: 'adopted' });
  } catch (error) {
    if (!(error instanceof LockLostError)) throw error;
    report({ type: 'refused' });
  }
}

process.on('message', async (command: Command) => {
  switch (command.type) {
    case 'hang':
      return hangs.add(`${command.job} ${command.tick}`);
    case 'adopt':
      return Promise.all(range(command.callers).map(() => adopt(command.ticket)));
    case 'export':
      return Promise.all(range(command.callers).map(() => app.get(Exports).run()));
    case 'close':
      report({ type: 'closing' });
      await app.close();
      return process.disconnect();
  }
});
report({ type: 'ready' });
