import { types } from 'node:util';
import { isObservable } from 'rxjs';
import type { Method } from './wrap-method.js';

/** What a method returns, as far as its declaration says. */
export type ReturnKind =
  'promise' | 'observable' | 'asyncGenerator' | 'generator' | 'boolean' | 'value' | 'unknown';

const kindsOfWrappers = new WeakMap<Method, ReturnKind>();

/** Goes by the declaration, because a caller gets its return value before the method has run. */
export function returnKindOf(
  prototype: object,
  property: string | symbol,
  method: Method,
): ReturnKind {
  const known = kindsOfWrappers.get(method);
  if (known) return known;
  const isAsync = types.isAsyncFunction(method);
  if (types.isGeneratorFunction(method)) return isAsync ? 'asyncGenerator' : 'generator';
  const type: unknown = Reflect.getMetadata('design:returntype', prototype, property);
  if (typeof type === 'function' && isObservable(type.prototype)) return 'observable';
  if (isAsync || type === Promise) return 'promise';
  if (type === Boolean) return 'boolean';
  return type === undefined ? 'unknown' : 'value';
}

/** A wrapper is a plain function, so the next decorator could not otherwise tell what it returns. */
export function withReturnKind(kind: ReturnKind, wrapper: Method): Method {
  kindsOfWrappers.set(wrapper, kind);
  return wrapper;
}
