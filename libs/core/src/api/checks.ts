import { LockUsageError } from '../model/errors.js';
import { lockKey, type LockKeyPart, refuseNamesAsParts } from '../model/lock-key.js';
import { readCount, shown, type Range } from '../model/numbers.js';

const MAX_TEXT_LENGTH = 4096;
/** One script may have to read every holder of a limiter. */
const MAX_LIMIT = 10_000;
/** docs/redis-layout.md has these keys. */
const RESERVED_NAME =
  /^(rlock:(alive|followers|job|leader|queue|receipt|replicas|waiters|waits)(:|$)|redisson_lock_(queue|timeout|token):)/;
/** Most names pass every check by this one test: ASCII with no braces, and not like our own keys. */
const PLAIN_NAME = /^(?!rlock:|redisson_)[ -z]+$/;
const PLACEHOLDER = /[$#]\{[^{}]+\}/;

/** Text that reaches Redis. A lone surrogate would be stored as another character. */
export function checkText(what: string, text: unknown): string {
  if (typeof text !== 'string' || text === '') {
    throw new LockUsageError(`${what} must be a non-empty string, not ${shown(text)}`);
  }
  if (text.length > MAX_TEXT_LENGTH) {
    throw new LockUsageError(
      `${what} may have ${MAX_TEXT_LENGTH} characters at most, and ${shown(text)} has ${text.length}`,
    );
  }
  if (!text.isWellFormed()) {
    throw new LockUsageError(`${what} must be valid Unicode, and ${shown(text)} is not`);
  }
  return text;
}

/** A string is a whole name, and an array is the parts of one. */
export function checkName(name: unknown): string {
  if (!Array.isArray(name)) return checkText('A lock name', name);
  refuseNamesAsParts(name, 'Bad lock name', 'write getMultiLock(...names)');
  return checkText('A lock name', lockKey(...(name as LockKeyPart[])));
}

/** The name of something that has a key of its own, unlike a job or an election. */
export function checkKeyName(name: unknown): string {
  if (typeof name === 'string' && name.length <= MAX_TEXT_LENGTH && PLAIN_NAME.test(name)) return name;
  const text = checkName(name);
  const placeholder = text.includes('{') ? PLACEHOLDER.exec(text)?.[0] : undefined;
  if (placeholder !== undefined) {
    throw new LockUsageError(
      `The lock name ${shown(text)} holds ${shown(placeholder)}, which nothing has filled in, so all callers would share one lock. Pass the parts as an array, such as ['order', id], or write the name in backticks.`,
    );
  }
  const [reserved] = RESERVED_NAME.exec(text) ?? [];
  if (reserved === undefined) return text;
  throw new LockUsageError(
    `${shown(text)} cannot be a lock's name, because the library's own keys start with ${shown(reserved)}. Choose another name.`,
  );
}

/** A misspelt option would otherwise fall back to its default without a word. */
export function checkOptions(what: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    // The value is not shown: it may be a URL with a password.
    const type = options === null ? 'null' : Array.isArray(options) ? 'array' : typeof options;
    throw new LockUsageError(`${what} must be an object with ${known.join(', ')}; got ${type}`);
  }
  for (const key in options) {
    if (!known.includes(key)) {
      throw new LockUsageError(`${what} have no ${shown(key)}. They are ${known.join(', ')}.`);
    }
  }
}

export function readFlag<Usual>(option: string, value: unknown, usual: Usual): boolean | Usual {
  if (typeof value === 'boolean' || value === undefined) return value ?? usual;
  throw new LockUsageError(`${option} must be true or false, not ${shown(value)}`);
}

export function checkWork<Work>(work: Work | undefined): Work {
  if (typeof work === 'function') return work;
  throw new LockUsageError(`The last argument must be the function to run, not ${shown(work)}`);
}

export function requireCount(what: string, value: unknown, range: Range): number {
  const count = readCount(what, value, range);
  if (count === undefined) throw new LockUsageError(`${what} is missing`);
  return count;
}

export function readLimit(limit: unknown): number {
  return requireCount('limit', limit, { min: 1, max: MAX_LIMIT });
}

/** One of `choices`, in any case and with any spaces around it. The first if it is absent or blank. */
export function readChoice<Choice extends string>(
  option: string,
  value: unknown,
  choices: readonly [Choice, ...Choice[]],
): Choice {
  const text = typeof value === 'string' ? value.trim().toLowerCase() : (value ?? '');
  const choice = text === '' ? choices[0] : choices.find((it) => it === text);
  if (choice) return choice;
  throw new LockUsageError(
    `${option} must be ${choices.map(shown).join(' or ')}, not ${shown(value)}`,
  );
}
