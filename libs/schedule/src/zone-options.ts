import { CronTime } from 'cron';
import { TimeZone } from './time-zone.js';

export interface ZoneOptions {
  readonly timeZone?: string | undefined;
  /** `@Cron` takes digits in a string too. */
  readonly utcOffset?: number | string | undefined;
}

/** Luxon's names for the zone of whichever machine it runs on. */
const SYSTEM_ZONE = /^(system|local|default)$/i;
/** `sendAt` refuses a date that has passed. */
const FAR_FUTURE = new Date('9999-01-01');

/** The zone that the options name, if they name one. */
export function readZone({ timeZone, utcOffset }: ZoneOptions): TimeZone | undefined {
  if (utcOffset === undefined || utcOffset === null) {
    return timeZone && !SYSTEM_ZONE.test(timeZone) ? TimeZone.of(timeZone) : undefined;
  }
  if (timeZone) throw new Error('Give only one of timeZone and utcOffset');
  return readUtcOffset(utcOffset);
}

/** Takes only an offset that cannot mean one thing to `@Cron` and another here. */
function readUtcOffset(given: number | string): TimeZone {
  const minutes = /^[+-]?\d+$/.test(String(given).trim()) ? Number(given) : NaN;
  if (!(Math.abs(minutes) <= 24 * 60)) {
    throw new Error(
      'Invalid utcOffset. Give a whole number of minutes within a day, such as 120 for UTC+2',
    );
  }
  const zone = TimeZone.of(minutes);
  if (minutes !== 0 && Math.abs(minutes) < 60) {
    throw new Error(
      `utcOffset ${minutes} is ambiguous: it means hours to @nestjs/schedule 3, and minutes to ` +
        `later versions. In its place, write timeZone: '${TimeZone.of(minutes * 60).name}' for ` +
        `hours, or timeZone: '${zone.name}' for minutes`,
    );
  }
  const { offset: asCronReadsIt } = new CronTime(FAR_FUTURE, null, minutes).sendAt();
  if (asCronReadsIt !== minutes) {
    throw new Error(
      `utcOffset ${minutes} is ambiguous: this version of @Cron reads it as ${asCronReadsIt} ` +
        `minutes. Write utcOffset: ${asCronReadsIt} for those times, or timeZone: '${zone.name}' ` +
        `in its place for ${minutes} minutes`,
    );
  }
  return zone;
}
