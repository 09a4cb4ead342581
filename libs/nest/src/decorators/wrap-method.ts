import { LockUsageError } from '../../../core/src/index.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/**
 * A method decorator that knows the method's type. The first signature lets TypeScript check the
 * decorator's options against the method. The second lets `applyDecorators` accept it.
 */
export type DecoratorOf<Target, This> = ((
  target: This,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<Target>,
) => void) &
  MethodDecorator;

export type DecoratorArguments = [object, string | symbol, PropertyDescriptor | undefined];

/** What each of this library's wrappers wraps. */
const originals = new WeakMap<Method, Method>();

/**
 * Refuses anything but an instance method, and gives the method's label. That is `Class.method`,
 * with the class that declares it.
 */
export function checkMethod(
  decorator: string,
  [target, property, descriptor]: DecoratorArguments,
): string {
  if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
    const owner = typeof target === 'function' ? target : target?.constructor;
    const where = typeof property === 'string' ? `${owner?.name}.${property}` : owner?.name;
    throw new LockUsageError(
      `${where}: ${decorator} works on instance methods only, with "experimentalDecorators" on. ` +
        'Elsewhere, use LockService.withLock',
    );
  }
  return `${target.constructor.name}.${String(property)}`;
}

/** Replaces a decorated method with the function that `wrap` returns. */
export function wrapMethod(
  decorator: string,
  decorated: DecoratorArguments,
  wrap: (method: Method, label: string) => Method,
): void {
  const label = checkMethod(decorator, decorated);
  const descriptor = decorated[2]!;
  const method = descriptor.value as Method;
  descriptor.value = inPlaceOf(method, wrap(method, label));
}

/** Gives `wrapper` the name, the properties and the metadata of `method`. */
export function inPlaceOf(method: Method, wrapper: Method): Method {
  // Decorators below ours left their metadata on the method. Without it, guards would be bypassed.
  for (const key of Reflect.getMetadataKeys(method)) {
    if (!Reflect.hasOwnMetadata(key, wrapper)) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
    }
  }
  originals.set(wrapper, method);
  return Object.defineProperties(Object.assign(wrapper, method), {
    name: { value: method.name },
    length: { value: method.length },
  });
}

/** Whether `outer` is `inner`, or wraps it with nothing in between but this library's wrappers. */
export function wrapsDirectly(outer: Method | undefined, inner: Method): boolean {
  return outer !== undefined && (outer === inner || wrapsDirectly(originals.get(outer), inner));
}
