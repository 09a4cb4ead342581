import type { CronTime } from 'cron';
import { LockUsageError } from '../../core/src/index.js';
import { parseFields } from './cron-fields.js';
import { cronText } from './cron-text.js';
import { type DateTime, TimeZone, UTC } from './time-zone.js';
import { readZone, type ZoneOptions } from './zone-options.js';
import { firstTickFrom, ticksAsInUtc } from './zoned-ticks.js';

export type { DateTime };

/** When a job is due. Times are in milliseconds since the epoch. */
export interface Ticks {
  /**
   * The schedule in a few words, such as `0 3 * * * in Europe/Paris`. Replicas compare it, so it
   * does not depend on the system's zone, the version of `cron` or how an expression is spelled.
   */
  readonly description: string;
  /** The first tick strictly after `time`, if there is one. */
  readonly nextAfter: (time: number) => number | undefined;
  /** `time` in the job's time zone. */
  dateAt(time: number): DateTime;
}

/** A `CronTime` is one. */
interface CronSchedule extends ZoneOptions {
  readonly source: CronTime['source'];
  /** What `cron` calls the time zone before version 3. */
  readonly zone?: string;
}

/** Multiples of the period, so that all replicas agree on them whenever each one started. */
export function intervalTicks(periodMs: number): Ticks {
  return {
    description: `every ${periodMs} ms`,
    nextAfter: (time) => (Math.floor(time / periodMs) + 1) * periodMs,
    dateAt: (time) => UTC.dateAt(time),
  };
}

/** The ticks of a cron expression, or the one tick of a date. */
export function cronTicks(schedule: CronSchedule): Ticks {
  const { source, timeZone = schedule.zone, utcOffset } = schedule;
  const givenZone = readZone({ timeZone, utcOffset });
  const localZone = givenZone ?? TimeZone.ofSystem();
  const dateAt = (time: number): DateTime => localZone.dateAt(time);
  if (typeof source !== 'string') {
    if (!source.isValid) throw new Error('The date is not valid');
    const tick = source.toMillis();
    const description = `once at ${new Date(tick).toISOString()}`;
    return { description, nextAfter: (time) => (time < tick ? tick : undefined), dateAt };
  }

  const fields = parseFields(source);
  // This also throws for an expression that never matches.
  const isAsInUtc = ticksAsInUtc(fields, localZone, Date.now());
  if (!givenZone && !isAsInUtc) {
    throw new Error(
      `It needs a time zone, because a replica in another zone would run it at other times too. ` +
        `Write timeZone: '${localZone.name}' to keep this machine's times, or timeZone: 'UTC'`,
    );
  }
  const zone = givenZone ?? UTC;
  return {
    // A zone that makes no difference is not named: `cron` 4 may have filled in the system's.
    description: `${cronText(fields)} in ${isAsInUtc ? UTC.name : zone.name}`,
    nextAfter: (time) => firstTickFrom(fields, zone, Math.floor(time) + 1),
    dateAt,
  };
}

/** Turns an error of `cron`, or of `cronTicks`, into one that quotes the schedule. */
export function explained<T>(when: unknown, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    const [problem] = (error as Error).message.replace('Something went wrong. ', '').split('\n');
    throw new LockUsageError(`cannot schedule "${String(when)}". ${problem}`);
  }
}
