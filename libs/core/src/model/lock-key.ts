import { types } from 'node:util';
import { LockUsageError } from './errors.js';

/** One part of a lock's name: a string, a number, a bigint, a boolean, a date or an id object. */
export type LockKeyPart = string | number | bigint | boolean | { toString(): string };

/** A whole name, which is used as it is, or the parts that {@link lockKey} joins into one. */
export type LockName = string | readonly LockKeyPart[];

// Lone surrogates too, because they all reach Redis as the same replacement character.
const RESERVED = /[%:{}\p{Surrogate}]/gu;
/** As in `account:1`, and not as in a URL or a time. */
const FIRST_WORD = /^[a-z][\w-]*:(?!\/)/i;
const DEFAULT_TO_STRING = /^\[object .*\]$/;

/** What marks a luxon date or interval, a moment, and a dayjs date of any version. */
const ZONED_DATE_MARKS = ['isLuxonDateTime', 'isLuxonInterval', '_isAMomentObject', '$y'];

/**
 * Joins parts into a lock's name, as the decorator's `key` does. A `:`, `{`, `}` or `%` inside a
 * part is percent-encoded, so that different parts never give the same name.
 *
 * @throws {@link LockUsageError} for a part that cannot identify anything, such as `undefined`,
 * an empty string or a plain object, and for a date of luxon, moment or dayjs. Pass a `Date`.
 *
 * @example
 * ```ts
 * import { lockKey } from 'nestjs-rlock';
 *
 * lockKey('account', 'eu:42'); // 'account:eu%3A42'
 * ```
 */
export function lockKey(...parts: readonly LockKeyPart[]): string {
  if (parts.length === 0) throw new LockUsageError('A lock name needs at least one part');
  let name = '';
  for (let at = 0; at < parts.length; at++) {
    const part = encodePart(parts[at]) ?? refusePart(`Part ${at} of a lock name`, parts[at]);
    name = at === 0 ? part : `${name}:${part}`;
  }
  return name;
}

/**
 * Refuses `['account:1', 'account:2']`. Other libraries take that for two locks. As parts, it would
 * be a third one, which excludes neither.
 */
export function refuseNamesAsParts(parts: readonly unknown[], where: string, remedy: string): void {
  const word = parts.length > 1 && typeof parts[0] === 'string' && FIRST_WORD.exec(parts[0])?.[0];
  if (!word || !parts.every((part) => typeof part === 'string' && part.startsWith(word))) return;
  throw new LockUsageError(
    `${where}: the array lists whole names, but it stands for the parts of one. To take each ` +
      `of these locks, ${remedy}. If one lock is meant, write lockKey(...parts)`,
  );
}

/** What to percent-encode in a value that `separator`, a printable ASCII character, follows. */
export function reservedBefore(separator: string): RegExp {
  return new RegExp(`${RESERVED.source}|\\x${hex(separator)}`, RESERVED.flags);
}

/** One value as text for a key, or `undefined` if it cannot tell one resource from another. */
export function encodePart(value: unknown, reserved = RESERVED): string | undefined {
  const text = textOf(value);
  if (!text) return undefined;
  // Looking first takes a third of the time, for the usual part that has nothing to escape.
  return text.search(reserved) < 0 ? text : text.replace(reserved, percentEncode);
}

/** Says what kind of value it was, and never what it held. */
export function refusePart(where: string, value: unknown): never {
  if (typeof value === 'object' && value !== null && isZonedDate(value)) {
    throw new LockUsageError(
      `${where} is a date with a time zone, so one instant could name two locks. Instead, pass a ` +
        'Date: toJSDate() in luxon, toDate() in moment and dayjs. For a calendar day, pass text ' +
        "such as '2026-01-31'",
    );
  }
  throw new LockUsageError(
    `${where} is ${describe(value)}, which cannot be part of a lock's key. Use a non-empty ` +
      'string, a finite number, a bigint, a boolean, a date, or an id with a toString of its own',
  );
}

function textOf(value: unknown): string | undefined {
  switch (typeof value) {
    case 'string':
      return value;
    case 'number':
      return Number.isFinite(value) ? String(value) : undefined;
    case 'bigint':
    case 'boolean':
      return String(value);
    case 'object':
      return value === null ? undefined : textOfObject(value);
    default:
      return undefined;
  }
}

function textOfObject(value: { toString?: unknown }): string | undefined {
  if (isZonedDate(value)) return undefined;
  if (types.isDate(value)) return Number.isNaN(value.getTime()) ? undefined : value.toISOString();
  // Their toString gives different contents the same text.
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return undefined;
  const text: unknown = typeof value.toString === 'function' ? value.toString() : undefined;
  return typeof text === 'string' && !DEFAULT_TO_STRING.test(text) ? text : undefined;
}

/** Such a value is refused and not converted, since earlier releases would lock another name. */
function isZonedDate(value: object): boolean {
  // A subclass of Date, such as date-fns's TZDate, may write its own offset.
  if (types.isDate(value))
    return !Number.isNaN(value.getTime()) && !value.toISOString().endsWith('Z');
  return (
    ZONED_DATE_MARKS.some((mark) => mark in value) ||
    Reflect.get(value, Symbol.toStringTag) === 'Temporal.ZonedDateTime'
  );
}

function describe(value: unknown): string {
  if (value === '') return 'an empty string';
  if (value === undefined || value === null || typeof value === 'number') return String(value);
  if (typeof value !== 'object') return `a ${typeof value}`;
  if (Array.isArray(value)) return 'an array';
  if (ArrayBuffer.isView(value)) return 'binary data';
  if (types.isDate(value)) return 'an invalid date';
  return types.isPromise(value) ? 'a promise' : 'an object with no text of its own';
}

function percentEncode(character: string): string {
  return `%${hex(character)}`;
}

function hex(character: string): string {
  return character.charCodeAt(0).toString(16).toUpperCase();
}
