import { LockUsageError } from '../../../core/src/index.js';
import { checkKeyName, MAX_MEMBERS } from '../../../core/src/internal.js';
import { LockBadKeyError } from './lock-bad-key.error.js';
import type { FromCall } from './lock-names.js';

interface Key {
  readonly label: string;
  readonly names: FromCall<string | string[]>;
}

/**
 * The names that one call locks. If there are none to be had, but would be with good values from
 * the client, the error is a `LockBadKeyError`.
 *
 * @param withGoodInput - Gives `args` with stand-ins for what the client sent, if it sent any.
 */
export function checkedNames(
  key: Key,
  self: unknown,
  args: readonly unknown[],
  withGoodInput: () => readonly unknown[] | undefined,
): string | string[] {
  let names: string | string[] | undefined;
  try {
    names = key.names(self, args);
    check(names);
    return names;
  } catch (error) {
    // A key function meets a missing body with a TypeError. Any other error is the app's own.
    const isAboutValue = error instanceof LockUsageError || error instanceof TypeError;
    if (!isAboutValue || !succeeds(key, self, withGoodInput)) throw error;
    // The error about a whole name quotes it, and it holds the client's data.
    const reason =
      names === undefined
        ? error.message
        : 'A name is too long or not allowed, or there are too many';
    throw new LockBadKeyError(
      `${key.label}: the client sent no usable value for the key. ${reason.replace(`${key.label}: `, '')}`,
    );
  }
}

function succeeds(key: Key, self: unknown, argsOf: () => readonly unknown[] | undefined): boolean {
  try {
    const args = argsOf();
    if (args) check(key.names(self, args));
    return args !== undefined;
  } catch {
    return false;
  }
}

function check(names: string | string[]): void {
  if (typeof names === 'string') return void checkKeyName(names);
  for (const name of names) checkKeyName(name);
  if (names.length > MAX_MEMBERS && new Set(names).size > MAX_MEMBERS)
    throw new LockUsageError(`keys may have ${MAX_MEMBERS} members at most, not ${names.length}`);
}
