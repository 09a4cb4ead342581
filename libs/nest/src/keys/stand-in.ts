import { types } from 'node:util';
import { encodePart } from '../../../core/src/internal.js';

/** Digits, so that it survives `Number()` and a change of case. */
export const STAND_IN_TEXT = '7203954816';

const IS_STAND_IN = Symbol('stand-in');
/** Ends a loop such as `while (node.parent)`. */
const MAX_DEPTH = 8;
const TEXT_METHOD =
  /^(to(String|LowerCase|UpperCase|ISOString|HexString|Fixed)|valueOf|trim|slice|substring|replace(All)?|normalize)$/;
const LIST_METHODS: readonly PropertyKey[] = ['map', 'flatMap', 'join', Symbol.iterator];

/**
 * An argument that is a good part of a key, as is every property of it. Giving it to a key function
 * shows what the function does whatever its data. A function that needs more than this throws.
 *
 * Where `real` holds an object that no client can have sent, and that is no good part, the
 * stand-in is none either.
 */
export function standIn(real?: unknown, depth = 0): unknown {
  const text = isProgramsFault(real) ? '' : STAND_IN_TEXT;
  const child = (property: PropertyKey): unknown =>
    standIn((real as Record<PropertyKey, unknown> | null | undefined)?.[property], depth + 1);

  const get = (_target: object, property: string | symbol): unknown => {
    if (property === IS_STAND_IN) return true;
    if (depth > MAX_DEPTH) return undefined;
    if (LIST_METHODS.includes(property)) {
      const list = [child(0), child(1)];
      return (Reflect.get(list, property) as () => unknown).bind(list);
    }
    if (typeof property === 'symbol' || property === 'then') return undefined;
    return TEXT_METHOD.test(property) ? () => text : child(property);
  };
  return new Proxy({}, { get });
}

export function isStandIn(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Reflect.get(value, IS_STAND_IN) === true;
}

function isProgramsFault(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
  if (types.isDate(value) && Number.isNaN(value.getTime())) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  const isPlain = prototype === null || Object.getPrototypeOf(prototype) === null;
  return !isPlain && encodePart(value) === undefined;
}
