import { LockUsageError } from '../model/errors.js';
import type { JobOptions } from '../model/jobs.js';
import { JobSchedule } from '../features/jobs/job-schedule.js';
import type { JobWork } from '../features/jobs/tick-runner.js';
import type { Ticks } from '../features/jobs/ticks.js';
import { checkName } from './checks.js';
import { openRunner } from './job.js';
import { type LockClient, engineOf } from './lock-client.js';

const schedules = new WeakMap<LockClient, Map<string, JobSchedule>>();

/**
 * Makes the client's one schedule of this name. It is not started, and it stops with the client.
 * What `ticks` gives may change while it is stopped.
 */
export function scheduleJob(
  locks: LockClient,
  name: string,
  options: JobOptions | undefined,
  ticks: () => Ticks,
  work: JobWork<unknown>,
): JobSchedule {
  const runner = openRunner(engineOf(locks), checkName(name), options, ticks);
  if (findSchedule(locks, name)) {
    throw new LockUsageError(
      `Two jobs are named ${JSON.stringify(name)}, so they would take each other's ticks. Give one of them another name.`,
    );
  }
  const schedule = new JobSchedule(engineOf(locks), runner, ticks, work);
  schedules.set(locks, (schedules.get(locks) ?? new Map<string, JobSchedule>()).set(name, schedule));
  return schedule;
}

export function findSchedule(locks: LockClient, name: string): JobSchedule | undefined {
  return schedules.get(locks)?.get(name);
}
