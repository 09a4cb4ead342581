import { LockUsageError } from './errors.js';

/** Compiled generators too, which are plain objects. */
export function isGenerator(value: unknown): boolean {
  return hasMethods(value, 'next', 'throw');
}

/** Whether it does its work only later: an Observable or a generator. */
export function isLazyResult(value: unknown): boolean {
  return isObservable(value) || isGenerator(value);
}

/**
 * Gives the result of locked work, or throws if it would do its work only later, with no lock.
 * `what` names the lock, job or election.
 */
export function refuseLazyResult<T>(result: T, what: string, name: string): T {
  if (!isLazyResult(result)) return result;
  const [type, remedy] = isObservable(result)
    ? ['an Observable', 'Return lastValueFrom(observable)']
    : ['a generator', 'Iterate it inside the work'];
  throw new LockUsageError(
    `The work of the ${what} ${JSON.stringify(name)} returned ${type}, which would run later or never, with no lock. ${remedy}, or use a decorated method`,
  );
}

function isObservable(value: unknown): boolean {
  return hasMethods(value, 'lift', 'subscribe');
}

/** It asks before it reads, since some proxies throw for a property that they do not have. */
function hasMethods(value: unknown, first: string, second: string): boolean {
  if (typeof value !== 'object' || value === null || !(first in value && second in value))
    return false;
  return [first, second].every((name) => typeof Reflect.get(value, name) === 'function');
}
