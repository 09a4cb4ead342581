// Not public API of Nest: the metadata keys that `@Cron` and `@Interval` set.
//
// @nestjs/schedule does not export them, and is an optional peer. test/schedule checks them.

const DECORATORS = {
  SCHEDULE_CRON_OPTIONS: 'Cron',
  SCHEDULE_INTERVAL_OPTIONS: 'Interval',
} as const;

/** The decorator that runs this method on a schedule on every replica, if it has one. */
export function localScheduleOf(method: unknown): 'Cron' | 'Interval' | undefined {
  if (typeof method !== 'function') return undefined;
  return Object.entries(DECORATORS).find(([key]) => Reflect.hasMetadata(key, method))?.[1];
}
