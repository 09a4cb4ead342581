import { LockUsageError } from '../../../core/src/index.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/**
 * Replaces a decorated method by what `wrap` makes of it. `label` is `Class.method`, with the class
 * that declares it, so that subclasses share a lock.
 */
export function wrapMethod(
  decorator: string,
  [target, property, descriptor]: [object, string | symbol, PropertyDescriptor | undefined],
  wrap: (method: Method, label: string) => Method,
): void {
  if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
    const owner = typeof target === 'function' ? target : target?.constructor;
    const where = typeof property === 'string' ? `${owner?.name}.${property}` : owner?.name;
    throw new LockUsageError(
      `${where}: ${decorator} works on instance methods only, with "experimentalDecorators" on. ` +
        'Elsewhere, use LockService.withLock',
    );
  }
  const method = descriptor.value as Method;
  const wrapper = wrap(method, `${target.constructor.name}.${String(property)}`);

  // Decorators below ours left their metadata on the method. Without it, guards would be bypassed.
  for (const key of Reflect.getMetadataKeys(method)) {
    if (!Reflect.hasOwnMetadata(key, wrapper)) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
    }
  }
  descriptor.value = Object.defineProperties(Object.assign(wrapper, method), {
    name: { value: method.name },
    length: { value: method.length },
  });
}
