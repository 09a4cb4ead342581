import { inspect } from 'node:util';
import ms, { type StringValue } from 'ms';
import { LockUsageError } from './errors.js';

/** The longest that a Node timer can run (24.8 days), and the largest count that Java can read. */
export const MAX_NUMBER = 2 ** 31 - 1;

export interface Range {
  readonly min: number;
  readonly max?: number;
  readonly allowsInfinity?: boolean;
}

/** A duration in milliseconds, rounded up. Nothing if it is absent or blank. */
export function readDuration(option: string, value: unknown, range: Range): number | undefined {
  const [, amount] = (typeof value === 'string' && /^\s*([\d.]+) *M\s*$/.exec(value)) || [];
  if (amount !== undefined) {
    throw new LockUsageError(
      `${option} is ambiguous: ${shown(value)} could be minutes or months. Write '${amount}m' for minutes, or a number of days such as '7d'.`,
    );
  }
  const number = readWithUnit(value) ?? readNumber(value);
  if (number === undefined) return undefined;
  if (isInRange(number, range)) return Math.ceil(number);
  const hint =
    "Write digits with no separator, or a time such as '500ms', '30s', '5m', '2h' or '1d'.";
  throw outOfRange(`${option} must be a number of milliseconds`, value, range, number, hint);
}

/** A whole number. Nothing if it is absent or blank. */
export function readCount(option: string, value: unknown, range: Range): number | undefined {
  const number = readNumber(value);
  if (number === undefined || (Number.isInteger(number) && isInRange(number, range))) return number;
  const hint = 'Write digits only, with no unit or separator.';
  throw outOfRange(`${option} must be a whole number`, value, range, number, hint);
}

/** `NaN` for anything that is not plainly a number. */
export function readNumber(value: unknown): number | undefined {
  if (typeof value === 'number') return value;
  if (value === undefined || value === null) return undefined;
  if (typeof value !== 'string') return NaN;
  const text = value.trim();
  if (text === '') return undefined;
  // "5.000" is five to some people and five thousand to others.
  return /^[+-]?(\d+(\.(?!\d{3}$)\d+)?|Infinity)$/.test(text) ? Number(text) : NaN;
}

/** In Redis's terms: -2 is none, and -1 never ends. */
export function longestLease(leases: readonly { remainingLeaseMs: number }[]): number {
  const times = leases.map((it) => it.remainingLeaseMs);
  return times.includes(-1) ? -1 : times.reduce((a, b) => Math.max(a, b), -2);
}

export function shown(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, breakLength: Infinity });
}

/** Milliseconds, if the value is a number with a unit of time. */
function readWithUnit(value: unknown): number | undefined {
  if (typeof value !== 'string') return undefined;
  const text = value.trim();
  if (!/[a-z]$/i.test(text) || /\d\.\d{3}(?!\d)/.test(text)) return undefined;
  const milliseconds: number | undefined = ms(text as StringValue);
  // In floating point, 1.1 s is a little more than 1100 ms.
  return milliseconds && Number(milliseconds.toFixed(6));
}

function isInRange(number: number, { min, max = MAX_NUMBER, allowsInfinity }: Range): boolean {
  return number >= min && (number <= max || (number === Infinity && allowsInfinity === true));
}

function outOfRange(
  rule: string,
  value: unknown,
  range: Range,
  number: number,
  spellingHint: string,
): LockUsageError {
  const limits = `from ${range.min} to ${range.max ?? MAX_NUMBER}${range.allowsInfinity ? ', or Infinity' : ''}`;
  const hint = typeof value === 'string' && Number.isNaN(number) ? `. ${spellingHint}` : '';
  return new LockUsageError(`${rule} ${limits}, not ${shown(value)}${hint}`);
}
