import { allowsAll, type CronFields } from './cron-fields.js';
import { DAY_MS, matchAfter } from './cron-match.js';
import type { TimeZone } from './time-zone.js';

const HOUR_MS = 3_600_000;
const YEAR_MS = 366 * DAY_MS;

/**
 * The first tick from `start` on.
 *
 * `cron`'s own handling of daylight saving depends on the current date and on the hemisphere, and
 * replicas must agree on every tick. The rule here is:
 * - An expression that matches every hour of the day follows real time, through both changes.
 * - Any other names times of day, and each runs once. A time that the clocks skip runs when they
 *   jump, and a time that they repeat runs at its first occurrence.
 */
export function firstTickFrom(fields: CronFields, zone: TimeZone, start: number): number {
  const offset = zone.offsetAt(start);
  // When clocks jump forward at `start`, this is before the jump, so skipped times still match.
  const after = allowsAll(fields, 'hour') ? start - 1 + offset : latestLocalTime(zone, start - 1);
  const tick = Math.max(start, matchAfter(fields, after) - offset);
  const change = zone.firstChange(start, tick);
  return change === undefined ? tick : firstTickFrom(fields, zone, change);
}

/** The local time that clocks had reached by `time`. It is ahead of them in a repeated hour. */
function latestLocalTime(zone: TimeZone, time: number): number {
  const change = zone.firstChange(time - DAY_MS, time);
  const beforeChange = change === undefined ? -Infinity : change - 1 + zone.offsetAt(change - 1);
  return Math.max(time + zone.offsetAt(time), beforeChange);
}

/** Whether `zone` gives the ticks that UTC gives, from `now` on and in every season. */
export function ticksAsInUtc(fields: CronFields, zone: TimeZone, now: number): boolean {
  const sample = thinned(fields, zone.offsetAt(now));
  const isDaily = (['dayOfMonth', 'month', 'dayOfWeek'] as const).every((it) =>
    allowsAll(fields, it),
  );
  const patternMs = isDaily && allowsAll(fields, 'hour') ? HOUR_MS : 2 * DAY_MS;
  // Clocks change on a Sunday, so a date can take 12 years to fall on the other side of a change.
  const horizon = now + (isDaily ? 1 : 12) * YEAR_MS;

  // The first tick settles most expressions, however far away it is.
  if (!agreeBetween(sample, zone, now, matchAfter(sample, now) + 1)) return false;
  for (let start = now; start < horizon;) {
    // Under one offset a daily pattern only repeats, and under none only the change can matter.
    const canSkipAhead = isDaily || zone.offsetAt(start) === 0;
    const end = start + (canSkipAhead ? patternMs : 30 * DAY_MS);
    if (!agreeBetween(sample, zone, start, end)) return false;
    const settledUntil = canSkipAhead ? horizon : end;
    start = zone.firstChange(start, settledUntil) ?? settledUntil;
  }
  return true;
}

/** Fewer ticks to compare, with the same answer. A zone's offset changes by quarters of an hour. */
function thinned(fields: CronFields, offset: number): CronFields {
  const doQuartersSuffice = allowsAll(fields, 'minute') && offset % (HOUR_MS / 4) === 0;
  const minute = doQuartersSuffice ? [0, 15, 30, 45] : fields.minute;
  return { ...fields, minute, second: fields.second.slice(0, 1) };
}

function agreeBetween(fields: CronFields, zone: TimeZone, start: number, end: number): boolean {
  for (let from = start; from < end;) {
    const [inZone, inUtc] = [firstTickFrom(fields, zone, from), matchAfter(fields, from - 1)];
    if (inZone !== inUtc) return Math.min(inZone, inUtc) >= end;
    from = inUtc + 1;
  }
  return true;
}
