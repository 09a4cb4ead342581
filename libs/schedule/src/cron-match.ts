import { allowsAll, type CronFields } from './cron-fields.js';

export const DAY_MS = 86_400_000;
/** The longest wait is for 29 February, from 2096 to 2104. */
const MAX_WAIT_MS = 8 * 366 * DAY_MS;

/**
 * The first match strictly after `local`. Both are what a clock shows, counted as if it were in
 * UTC. Throws for an expression that never matches, such as one for 30 February.
 */
export function matchAfter(fields: CronFields, local: number): number {
  const from = (Math.floor(local / 1000) + 1) * 1000;
  let day = Math.floor(from / DAY_MS) * DAY_MS;
  while (day < from + MAX_WAIT_MS) {
    const date = new Date(day);
    if (!fields.month.includes(date.getUTCMonth() + 1)) {
      day = date.setUTCMonth(date.getUTCMonth() + 1, 1);
      continue;
    }
    const second = allowsDay(fields, date) ? secondFrom(fields, (from - day) / 1000) : undefined;
    if (second !== undefined) return day + second * 1000;
    day += DAY_MS;
  }
  throw new Error('No execution date was found in the next 8 years');
}

/** As in any crontab: if both fields name days, a day needs to be in only one of them. */
function allowsDay(fields: CronFields, date: Date): boolean {
  const byDate = fields.dayOfMonth.includes(date.getUTCDate());
  const byWeekday = fields.dayOfWeek.includes(date.getUTCDay());
  if (allowsAll(fields, 'dayOfMonth')) return byWeekday;
  return allowsAll(fields, 'dayOfWeek') ? byDate : byDate || byWeekday;
}

/** The first allowed second of a day, from its second `from` on. */
function secondFrom(fields: CronFields, from: number): number | undefined {
  const [lastMinute, lastSecond] = [fields.minute.at(-1)!, fields.second.at(-1)!];
  const hour = fields.hour.find((it) => it * 3600 + lastMinute * 60 + lastSecond >= from);
  if (hour === undefined) return undefined;
  const minute = fields.minute.find((it) => hour * 3600 + it * 60 + lastSecond >= from)!;
  const start = hour * 3600 + minute * 60;
  return start + fields.second.find((it) => start + it >= from)!;
}
