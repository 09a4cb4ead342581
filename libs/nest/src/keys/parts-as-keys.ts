// Finds a `keys` that is really the parts of one key: a constant beside a bare value, as in
// ['payee', id]. Every call would wait for the lock "payee".
import { inspect } from 'node:util';
import { LockUsageError } from '../../../core/src/index.js';
import { fillAll } from './key-template.js';
import { isStandIn, STAND_IN_TEXT, standIn } from './stand-in.js';

/** Checks a list. A member that is a function is taken as meant, which is how to keep such locks. */
export function refusePartsInList(list: readonly unknown[], label: string): void {
  const templates = list.filter((member) => typeof member === 'string');
  const constant = constantBesideValue(templates.map((it) => fillAll(it, STAND_IN_TEXT)));
  if (constant === undefined) return;
  throw refusal(
    label,
    constant,
    `key: ${inspect(templates.join(':'))}`,
    `() => ${inspect(constant)}`,
  );
}

/**
 * Makes the check of a function, to be given each list that it returns. At the first flat list, it
 * calls the function once more with stand-ins, so that no caller's data can decide the outcome.
 */
export function partsCheckFor(
  keys: Function,
  label: string,
): (members: readonly unknown[], self: unknown, argumentCount: number) => void {
  let verdict: { readonly constant: string | undefined } | undefined;
  return (members, self, argumentCount) => {
    if (members.length < 2 || members.some(Array.isArray)) return;
    verdict ??= { constant: probe(keys, self, Math.max(keys.length, argumentCount)) };
    const { constant } = verdict;
    if (constant === undefined) return;
    // As parts, these characters would be encoded and the name would change.
    const kept = /[%{}]|^:|::|:$/.test(constant)
      ? `a list of functions, [() => ${inspect(constant)}, (id) => id]`
      : `[${constant
          .split(':')
          .map((part) => inspect(part))
          .join(', ')}]`;
    throw refusal(label, constant, `key: (id) => [${inspect(constant)}, id]`, kept);
  };
}

function probe(keys: Function, self: unknown, argumentCount: number): string | undefined {
  try {
    const args = Array.from({ length: argumentCount }, () => standIn());
    const members: unknown = Reflect.apply(keys, self, args);
    return Array.isArray(members) ? constantBesideValue(members) : undefined;
  } catch {
    // The function needs real arguments, so nothing is known about it.
    return undefined;
  }
}

function constantBesideValue(members: readonly unknown[]): string | undefined {
  const texts = members
    .filter((member) => typeof member !== 'object' || isStandIn(member))
    .map(String);
  const isBareValue = (text: string): boolean =>
    text.includes(STAND_IN_TEXT) && !/[\p{L}\d]/u.test(text.replaceAll(STAND_IN_TEXT, ''));
  if (!texts.some(isBareValue)) return undefined;
  return members.find((it): it is string => typeof it === 'string' && !it.includes(STAND_IN_TEXT));
}

function refusal(label: string, constant: string, oneLock: string, kept: string): LockUsageError {
  return new LockUsageError(
    `${label}: keys has ${inspect(constant)} as a lock of its own, so all calls would wait for ` +
      `each other. For one lock with several parts, write ${oneLock}. If separate locks are ` +
      `meant, write that member as ${kept}`,
  );
}
