// Not public API of cron: the six fields that a `CronTime` has parsed.
//
// Its `toJSON()` prints `*` for a field that lacks only its last value, such as the hours `0-22`,
// and its `getNextDateFrom` takes up to milliseconds. A parser of our own could not follow the
// versions, which read some expressions differently. test/schedule compares the result with
// `getNextDateFrom`.
import { CronTime } from 'cron';

/** The values that an expression allows, in rising order. January is 1, and Sunday is 0. */
export type CronFields = Readonly<Record<FieldName, readonly number[]>>;
export type FieldName = keyof typeof FIELD_RANGES;

export const FIELD_RANGES = {
  second: [0, 59],
  minute: [0, 59],
  hour: [0, 23],
  dayOfMonth: [1, 31],
  month: [1, 12],
  dayOfWeek: [0, 6],
} as const;

/** 0 before version 3 of `cron`, and 1 since. */
const JANUARY = valuesOf(new CronTime('0 0 1 jan *', 'UTC'), 'month')[0]!;

export function parseFields(expression: string): CronFields {
  const parsed = new CronTime(expression, 'UTC');
  return {
    second: valuesOf(parsed, 'second'),
    minute: valuesOf(parsed, 'minute'),
    hour: valuesOf(parsed, 'hour'),
    dayOfMonth: valuesOf(parsed, 'dayOfMonth'),
    month: valuesOf(parsed, 'month').map((month) => month - JANUARY + 1),
    dayOfWeek: valuesOf(parsed, 'dayOfWeek'),
  };
}

export function allowsAll(fields: CronFields, name: FieldName): boolean {
  const [lowest, highest] = FIELD_RANGES[name];
  return fields[name].length === highest - lowest + 1;
}

function valuesOf(parsed: CronTime, name: FieldName): number[] {
  return Object.keys((parsed as unknown as Record<FieldName, object>)[name]).map(Number);
}
