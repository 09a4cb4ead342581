import { LockUsageError } from '../../../core/src/index.js';
import { encodePart, refuseNamesAsParts, refusePart } from '../../../core/src/internal.js';
import { compileTemplate } from './key-template.js';
import { partsCheckFor, refusePartsInList } from './parts-as-keys.js';
import { isStandIn } from './stand-in.js';

/** Derives something from one call: its `this` and its arguments. */
export type FromCall<T> = (self: unknown, args: readonly unknown[]) => T;

/** Compiles the `key` option: a template or a function. */
export function compileKey(key: unknown, label: string, isRequest = false): FromCall<string> {
  if (typeof key === 'string') {
    const fill = compileTemplate(key, label, isRequest);
    return (_self, args) => fill(args);
  }
  if (typeof key !== 'function') {
    throw new LockUsageError(
      `${label}: a key must be a template or a function. For several locks, use keys`,
    );
  }
  return (self, args) => nameOf(Reflect.apply(key, self, args), label, 'the key');
}

/** Compiles the `keys` option: a function that gives every key, or a list of `key`s. */
export function compileKeys(keys: unknown, label: string, isRequest = false): FromCall<string[]> {
  const listOf = (value: unknown): unknown[] => {
    if (Array.isArray(value) && value.length > 0) return Array.from(value);
    // It stands for a list too, as in `keys: (body) => body.names`.
    if (isStandIn(value)) return [value];
    throw new LockUsageError(
      `${label}: keys must be a list of at least one key, or a function that returns one`,
    );
  };
  if (typeof keys === 'function') {
    const refuseParts = partsCheckFor(keys, label);
    return (self, args) => {
      const members = listOf(Reflect.apply(keys, self, args));
      refuseParts(members, self, args.length);
      return members.map((key, at) => nameOf(key, label, `keys[${at}]`));
    };
  }
  const list = listOf(keys);
  const members = list.map((key) => compileKey(key, label, isRequest));
  refusePartsInList(list, label);
  return (self, args) => members.map((member) => member(self, args));
}

/** A string is a whole name, an array is parts to join, and anything else is one part. */
function nameOf(key: unknown, label: string, what: string): string {
  if (typeof key === 'string' && key !== '') return key;
  if (!Array.isArray(key)) return encodePart(key) ?? refusePart(`${label}: ${what}`, key);
  if (key.length === 0) throw new LockUsageError(`${label}: ${what} has no parts`);
  refuseNamesAsParts(key, label, 'list them in keys');
  let name = '';
  for (let at = 0; at < key.length; at++) {
    const part = encodePart(key[at]) ?? refusePart(`${label}: part ${at} of ${what}`, key[at]);
    name = at === 0 ? part : `${name}:${part}`;
  }
  return name;
}
