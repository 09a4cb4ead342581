import { inPlaceOf, type Method, wrapsDirectly } from './wrap-method.js';

/** One of this library's wrappers, and the way to make another like it. */
interface Layer {
  readonly wrapper: Method;
  readonly wrapAgain: (method: Method) => Method;
}

/** For each class that is being defined: the layers of each method, innermost first. */
const pending = new Map<object, Map<string | symbol, Layer[]>>();

/**
 * If another decorator goes on to wrap `wrapper`, as `@Transactional` does when it is written above
 * ours, the result is wrapped once more. So a transaction always ends inside the lock.
 *
 * A class's decorators all run in one go, and Nest creates nothing without awaiting first. So one
 * microtask from now the class is complete, and its methods are not yet in use.
 */
export function keepOutermost(prototype: object, property: string | symbol, layer: Layer): void {
  if (pending.size === 0) void Promise.resolve().then(wrapPending);
  const methods = pending.get(prototype) ?? new Map<string | symbol, Layer[]>();
  pending.set(prototype, methods.set(property, [...(methods.get(property) ?? []), layer]));
}

function wrapPending(): void {
  for (const [prototype, methods] of pending) {
    for (const [property, layers] of methods) {
      const method: unknown = Object.getOwnPropertyDescriptor(prototype, property)?.value;
      if (typeof method !== 'function' || wrapsDirectly(method as Method, layers[0]!.wrapper))
        continue;
      const value = layers.reduce(
        (inner, it) => inPlaceOf(inner, it.wrapAgain(inner)),
        method as Method,
      );
      Reflect.defineProperty(prototype, property, { value });
    }
  }
  pending.clear();
}
