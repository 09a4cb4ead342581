import type { Cron } from '@nestjs/schedule';
import { CronTime } from 'cron';
import { checkOptionNames } from '../../nest/src/decorators/checks.js';
import { JOB_OPTION_NAMES, jobDecorator } from './job-decorator.js';
import type { DistributedCronOptions } from './options.js';
import { cronTicks, explained, type Ticks } from './ticks.js';

type When = Parameters<typeof Cron>[0];

const OPTION_NAMES = [
  ...JOB_OPTION_NAMES,
  'timeZone',
  'utcOffset',
  'waitForCompletion',
  'threshold',
  'unrefTimeout',
] satisfies (keyof DistributedCronOptions)[];

/**
 * Like `@Cron`, but each tick runs on one replica only, even if the replicas' clocks differ. It
 * needs `LockModule.forRoot()` and `ScheduleModule.forRoot()`. The method's errors are logged.
 *
 * Give a `timeZone` if the ticks depend on one. Without it, a machine whose own zone would give
 * other ticks than UTC refuses the job, because replicas in two zones would each run it.
 *
 * When daylight saving skips a time of day, the job runs at the moment that the clocks jump. When
 * it repeats one, the job runs the first time only. An expression that matches every hour, such as
 * `'30 * * * *'`, keeps its usual spacing through both changes.
 *
 * @param cronTime - A cron expression, or a date for a job that runs once.
 * @throws `LockUsageError` at start-up, for a bad expression or option, for a missing `timeZone`,
 * for two jobs with one name, or for a provider that is not a singleton.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { currentJob, DistributedCron } from 'nestjs-rlock/schedule';
 *
 * @Injectable()
 * export class Billing {
 *   @DistributedCron('0 3 * * *', { name: 'settle', timeZone: 'Europe/Paris', attempts: 2 })
 *   async settle() {
 *     const { tick, attempt } = currentJob()!;
 *     console.log(`Settling up to ${tick.toISOString()}, attempt ${attempt}`);
 *   }
 * }
 * ```
 */
export function DistributedCron(
  cronTime: When,
  options: DistributedCronOptions = {},
): MethodDecorator {
  return jobDecorator('@DistributedCron', () => {
    checkOptionNames(options, OPTION_NAMES);
    const overlap = options.overlap ?? (options.waitForCompletion === false ? 'allow' : undefined);
    return { ...parse(cronTime, options), options: { ...options, overlap }, switch: 'cronJobs' };
  });
}

function parse(
  when: When,
  { timeZone, utcOffset }: DistributedCronOptions,
): { cronTime: CronTime; ticks: Ticks } {
  return explained(when, () => {
    if (!when) throw new Error('Give a cron expression or a date');
    const source = typeof when === 'string' ? when.trim() : when;
    // `cron` refuses both options at run time, and its types allow only one.
    const cronTime = new CronTime(source, timeZone, utcOffset as undefined);
    // Not `cronTime` itself, in which `cron` 4 puts the system's zone if none was given.
    return { cronTime, ticks: cronTicks({ source: cronTime.source, timeZone, utcOffset }) };
  });
}
