import { Injectable } from '@nestjs/common';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { filter, firstValueFrom } from 'rxjs';
import { beforeEach, expect, it } from 'vitest';
import { DistributedLock, LockService } from 'nestjs-rlock';
import { useRedis } from '../nest/harness.js';
import { until } from '../support/until.js';

const redis = useRedis();
let runs = 0;
beforeEach(() => {
  runs = 0;
});

// These tick every second and start when a test says so. Each tick stands for an hour.
@Injectable()
class Billing {
  @Cron('* * * * * *', { name: 'settle', disabled: true })
  @DistributedLock({ onBusy: 'skip', holdAtLeast: 60_000 })
  async settle() {
    runs++;
  }

  @Cron('* * * * * *', { name: 'naive', disabled: true })
  @DistributedLock({ onBusy: 'skip' })
  async naive() {
    runs++;
  }
}

async function startReplica(name: string) {
  const app = await redis.start({ imports: [ScheduleModule.forRoot()], providers: [Billing] });
  const job = app.get(SchedulerRegistry).getCronJob(name);
  // At the tick itself: a slow call could otherwise be overtaken by the next.
  job.addCallback(() => job.stop());
  const ends = app.get(LockService).events.pipe(filter(({ type }) => type !== 'acquired'));
  return {
    /** Lets the scheduler's own clock fire the job once. */
    async onTheClock() {
      job.start();
      const { type } = await firstValueFrom(ends);
      return type;
    },
    async now() {
      const [{ type }] = await Promise.all([firstValueFrom(ends), job.fireOnTick()]);
      return type;
    },
  };
}

const threeReplicas = (job: string) => Promise.all([job, job, job].map(startReplica));

async function skipToNextTick() {
  expect(await redis.server.admin.pttl('Billing.settle')).toBeGreaterThan(30_000);
  await redis.server.admin.pexpire('Billing.settle', 1);
  await until(async () => !(await redis.isLocked('Billing.settle')));
}

it('fires once a tick on three replicas whose clocks agree', async () => {
  const replicas = await threeReplicas('settle');
  for (const tick of [1, 2]) {
    const ends = await Promise.all(replicas.map((replica) => replica.onTheClock()));
    expect([runs, ends.toSorted()]).toEqual([tick, ['busy', 'busy', 'released']]);
    await skipToNextTick();
  }
});

it('fires once a tick when each replica starts after the last has finished', async () => {
  const replicas = await threeReplicas('settle');
  for (const tick of [1, 2, 3]) {
    const ends = [];
    for (const replica of replicas) ends.push(await replica.now());
    expect([runs, ends]).toEqual([tick, ['released', 'busy', 'busy']]);
    replicas.push(replicas.shift()!);
    await skipToNextTick();
  }
});

it('fires on each of those replicas without holdAtLeast', async () => {
  for (const replica of await threeReplicas('naive')) await replica.now();
  expect(runs).toBe(3);
});
