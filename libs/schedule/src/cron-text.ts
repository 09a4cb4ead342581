import { allowsAll, type CronFields, FIELD_RANGES, type FieldName } from './cron-fields.js';

const FIELD_NAMES = Object.keys(FIELD_RANGES) as FieldName[];

/** One expression for all the ways to write these fields. Seconds are left out if they are `0`. */
export function cronText(fields: CronFields): string {
  const texts = FIELD_NAMES.map((name) => fieldText(fields, name));
  return texts.slice(texts[0] === '0' ? 1 : 0).join(' ');
}

function fieldText(fields: CronFields, name: FieldName): string {
  if (allowsAll(fields, name)) return '*';
  const values = fields[name];
  if (values.length < 3) return values.join(',');
  const [first, last, step] = [values[0]!, values.at(-1)!, values[1]! - values[0]!];
  if (step === 1 || values.some((value, i) => value !== first + i * step)) return listText(values);
  const [lowest, highest] = FIELD_RANGES[name];
  return first === lowest && last + step > highest ? `*/${step}` : `${first}-${last}/${step}`;
}

/** Such as `1-5,9`. */
function listText(values: readonly number[]): string {
  const starts = values.filter((value, i) => values[i - 1] !== value - 1);
  const ends = values.filter((value, i) => values[i + 1] !== value + 1);
  return starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`)).join(',');
}
