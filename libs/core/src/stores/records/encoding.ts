// What a `LockStore` is given. It is all printable ASCII, so no character set can get in the way.

import { createHash } from 'node:crypto';
import { EMPTY_RECORD, type LockRecord } from '../../kinds/shared/record.js';
import { LockUsageError } from '../../model/errors.js';

const FORMAT = 1;
const MAX_KEY_LENGTH = 255;
/** No escaped name starts with this. */
const HASHED = '\\#';

interface Envelope extends Partial<LockRecord> {
  readonly format: number;
  /** The time by which the record was last changed. */
  readonly time: number;
  /** Only if the key does not show it. */
  readonly name?: string | undefined;
}

/** The name itself, with JSON's escapes, or its hash if that is too long. */
export function keyOf(name: string): string {
  const key = toAsciiJson(name).slice(1, -1);
  return key.length <= MAX_KEY_LENGTH
    ? key
    : HASHED + createHash('sha256').update(key).digest('hex');
}

/** Refuses a value that is not a record. */
export function nameOf(key: string, value: string): string {
  return parse(key, value).name ?? (JSON.parse(`"${key}"`) as string);
}

/** The parts that are not empty, as the members of a JSON object. */
export function encodeParts(record: LockRecord): string {
  const parts: Record<string, unknown> = {};
  for (const [part, value] of Object.entries(record))
    if (!Array.isArray(value) || value.length > 0) parts[part] = value;
  return toAsciiJson(parts).slice(1, -1);
}

/** Whether both would be stored alike. A part that no rule has replaced is not looked into. */
export function isSameRecord(a: LockRecord, b: LockRecord): boolean {
  return (Object.keys({ ...a, ...b }) as (keyof LockRecord)[]).every(
    (part) => a[part] === b[part] || JSON.stringify(a[part]) === JSON.stringify(b[part]),
  );
}

/** A record with no parts is not stored. */
export function encodeValue(
  key: string,
  name: string,
  parts: string,
  time: number,
): string | undefined {
  const named = key.startsWith(HASHED) ? `"name":${toAsciiJson(name)},` : '';
  return parts ? `{"format":${FORMAT},"time":${time},${named}${parts}}` : undefined;
}

export function decodeValue(
  key: string,
  value: string | undefined,
): { record: LockRecord; time: number } {
  if (value === undefined) return { record: EMPTY_RECORD, time: 0 };
  const { format: _format, name: _name, time, ...parts } = parse(key, value);
  return { record: { ...EMPTY_RECORD, ...parts }, time };
}

function parse(key: string, value: string): Envelope {
  let envelope: Envelope | undefined;
  try {
    envelope = JSON.parse(value) as Envelope | undefined;
  } catch {
    // It is reported below, without the value, which may be the app's own data.
  }
  if (envelope?.format === FORMAT) return envelope;
  throw new LockUsageError(
    `The store's key "${key}" holds something that this release did not write and cannot read. Use another name or a prefix.`,
  );
}

function toAsciiJson(value: unknown): string {
  return JSON.stringify(value).replaceAll(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
