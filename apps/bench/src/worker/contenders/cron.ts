import { Injectable, type Type } from '@nestjs/common';
import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { DistributedCron } from 'nestjs-rlock/schedule';
import type { Connect, Work } from '../client.js';
import { lockModule, ReturnsPromise, startApp } from '../nest-app.js';

/** Jobs are declared at start-up, so there is one for each caller of the largest load. */
const JOBS = 256;
/** The work that each job's next tick is to run. */
const pending = new Map<string, Work>();

function declareJob(name: string): Type {
  @Injectable()
  class Job {
    // Disabled, so that it runs only when it is fired.
    @DistributedCron('0 3 * * *', { name, timeZone: 'UTC', disabled: true })
    @ReturnsPromise
    run(): Promise<void> {
      const work = pending.get(name)!;
      pending.delete(name);
      return work();
    }
  }
  return Job;
}

export const connect: Connect = async ({ address }) => {
  const names = Array.from({ length: JOBS }, (_, n) => `job-${n}`);
  const app = await startApp({
    imports: [await lockModule(address), ScheduleModule.forRoot()],
    providers: names.map(declareJob),
  });
  let callers = 0;
  return {
    lock() {
      const name = names[callers++ % JOBS]!;
      const job = app.get(SchedulerRegistry).getCronJob(name);
      return async (work) => {
        pending.set(name, work);
        await job.fireOnTick();
        if (pending.has(name)) throw new Error(`A tick of ${name} was skipped`);
      };
    },
    close: () => app.close(),
  };
};
