// Measures one app with very many crons that are due together, beside a leader.
import 'reflect-metadata';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { type JobRun, type LeaderTerm, LockModule, WhileLeader } from 'nestjs-rlock';
import { currentJob, DistributedCron } from 'nestjs-rlock/schedule';
import { aborted, range } from '../../support/promises.js';
import { startRedis } from '../../support/redis-server.js';
import type { Check } from './check.js';

const PERIOD_MS = 10_000;
const MAX_STALL_MS = 100;

function jobsProvider(count: number, onRun: (run: JobRun) => void): Type {
  class Jobs {}
  for (const name of range(count).map((id) => `job${id}`)) {
    const value = async () => onRun(currentJob()!);
    const decorate = DistributedCron('*/10 * * * * *', { name, timeZone: 'Europe/Paris' });
    Object.defineProperty(Jobs.prototype, name, { value, configurable: true });
    decorate(Jobs.prototype, name, { value });
  }
  return Jobs;
}

export async function crowd(jobs: number, ticks: number, leaseMs: number): Promise<Check[]> {
  console.log(
    `${jobs} crons in one time zone, ${ticks} ticks of 10 s, a leader's lease of ${leaseMs} ms.`,
  );
  const runs = new Map<number, { names: string[]; lastBeganAfterMs: number }>();
  const [warnings, terms]: [string[], LeaderTerm[]] = [[], []];

  const Jobs = jobsProvider(jobs, (run) => {
    const tick = run.tick.getTime();
    const { names = [] } = runs.get(tick) ?? {};
    names.push(run.name);
    runs.set(tick, { names, lastBeganAfterMs: Date.now() - tick });
  });
  class Leader {
    @WhileLeader('crowd', { watchdogTimeout: leaseMs })
    async lead(term: LeaderTerm) {
      terms.push(term);
      await aborted(term.signal);
    }
  }
  const logger = { warn: (message: string) => void warnings.push(message) };
  const { url: redis } = await startRedis();
  @Module({
    imports: [LockModule.forRoot({ redis, logger }), ScheduleModule.forRoot()],
    providers: [Jobs, Leader],
  })
  class AppModule {}

  const bootedAt = performance.now();
  const options = { logger: false, abortOnError: false } as const;
  const app = await NestFactory.createApplicationContext(AppModule, options);
  console.log(`The app started in ${Math.round(performance.now() - bootedAt)} ms.`);

  // Leaves the jobs time to record their schedules, since no tick is due before that.
  const first = Math.ceil((Date.now() + PERIOD_MS / 2) / PERIOD_MS) * PERIOD_MS;
  const stalls = monitorEventLoopDelay({ resolution: 1 });
  stalls.enable();
  await sleep(first + ticks * PERIOD_MS - 500 - Date.now());
  stalls.disable();
  const longestMs = Math.round(stalls.max / 1e6);
  const lostTerms = terms.filter(({ signal }) => signal.aborted).length;
  await app.close();
  if (warnings.length > 0) {
    console.log([`The app logged ${warnings.length} lines:`, ...warnings.slice(0, 5)].join('\n'));
  }

  const checkTick = (index: number): Check => {
    const { names = [], lastBeganAfterMs = 0 } = runs.get(first + index * PERIOD_MS) ?? {};
    const ran = new Set(names).size;
    return {
      text: `Tick ${index + 1}: ${jobs - ran} runs lost, ${names.length - ran} twice, the last began after ${lastBeganAfterMs} ms`,
      holds: ran === jobs && names.length === jobs,
    };
  };
  return [
    ...range(ticks).map(checkTick),
    {
      text: `Leader: ${lostTerms} of ${terms.length} terms lost`,
      holds: terms.length === 1 && lostTerms === 0,
    },
    {
      text: `Event loop: longest stall ${longestMs} ms (limit ${MAX_STALL_MS} ms)`,
      holds: longestMs <= MAX_STALL_MS,
    },
  ];
}
