import { CronTime } from 'cron';
import { type Duration, LockUsageError } from '../../core/src/index.js';
import { readDuration } from '../../core/src/internal.js';
import { checkOptionNames } from '../../nest/src/decorators/checks.js';
import { JOB_OPTION_NAMES, jobDecorator } from './job-decorator.js';
import type { DistributedJobOptions } from './options.js';
import { intervalTicks } from './ticks.js';

/**
 * Like `@Interval`, but the method runs once in each period for all replicas together. It needs
 * `LockModule.forRoot()` and `ScheduleModule.forRoot()`. The method's errors are logged.
 *
 * Ticks are the multiples of the period by Redis's clock, so `'1h'` runs on the hour, and a restart
 * does not move them. `SchedulerRegistry` lists the job under `getCronJobs()`, because a cron job
 * can be stopped and started again.
 *
 * @param period - Milliseconds, or text such as `'30s'`. From 1 ms to 24 days.
 * @throws `LockUsageError` at start-up, for a bad period or option, for two jobs with one name, or
 * for a provider that is not a singleton.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { DistributedInterval } from 'nestjs-rlock/schedule';
 *
 * @Injectable()
 * export class Rates {
 *   @DistributedInterval('30s', { name: 'poll-rates' })
 *   async poll() {}
 * }
 * ```
 */
export function DistributedInterval(
  period: Duration,
  options?: DistributedJobOptions,
): MethodDecorator;
/**
 * Runs the method once in each period for all replicas together. This form takes the job's name
 * first, as `@Interval` does.
 *
 * @param period - Milliseconds, or text such as `'30s'`. From 1 ms to 24 days.
 * @throws `LockUsageError` at start-up, for a bad period or option, for two jobs with one name, or
 * for a provider that is not a singleton.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { DistributedInterval } from 'nestjs-rlock/schedule';
 *
 * @Injectable()
 * export class Rates {
 *   @DistributedInterval('poll-rates', '30s')
 *   async poll() {}
 * }
 * ```
 */
export function DistributedInterval(
  name: string,
  period: Duration,
  options?: Omit<DistributedJobOptions, 'name'>,
): MethodDecorator;
export function DistributedInterval(
  first: Duration,
  second?: Duration | DistributedJobOptions,
  third?: DistributedJobOptions,
): MethodDecorator {
  return jobDecorator('@DistributedInterval', () => {
    const isNameFirst = typeof second === 'string' || typeof second === 'number';
    const options = isNameFirst ? { ...third, name: first as string } : (second ?? {});
    checkOptionNames(options, JOB_OPTION_NAMES);
    const periodMs = readDuration('the period', isNameFirst ? second : first, { min: 1 });
    if (periodMs === undefined) throw new LockUsageError(`give a period, such as '30s'`);
    // A `CronJob` must have a `cronTime`. An interval's is never read for its ticks.
    const cronTime = new CronTime('* * * * * *', 'UTC');
    return { cronTime, ticks: intervalTicks(periodMs), options, switch: 'intervals' };
  });
}
