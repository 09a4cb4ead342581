import { lockMethod } from '../aspect/lock-method.js';
import type { ArgumentsOfOverloads, TemplateCheck } from '../keys/template-types.js';
import type { DistributedLockOptions } from './options.js';
import type { DecoratorOf } from './wrap-method.js';

/**
 * Runs a method of a provider or controller under a lock that all replicas share. By default a
 * call does not wait: if the lock is busy, it fails at once. Set `waitTime` to wait.
 *
 * The lock is held until the method's promise settles. An Observable holds it while it is
 * subscribed to, and an async generator while it is iterated. The lock surrounds every other
 * decorator of the method, in whatever order they are written, so a transaction commits before the
 * release.
 *
 * A nested call with the same key re-enters the lock while the holder awaits it. Any other call
 * waits its turn.
 *
 * @param keyOrOptions - A template such as `'order:#{0}:#{1.id}'`, a key function, or options
 * with `key` or `keys`.
 * @throws `LockUsageError` at start-up, for a missing or bad key, or a bad option.
 * @throws `LockBusyError` from a call, if the lock is still busy after `waitTime`.
 * @throws `LockUnavailableError` from a call, if Redis did not answer.
 * @throws `LockLostError` from a call, if the lock was lost while the method ran.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { DistributedLock } from 'nestjs-rlock';
 *
 * @Injectable()
 * export class Orders {
 *   @DistributedLock({ key: 'order:#{0}', waitTime: '2s' })
 *   async place(userId: number) {}
 *
 *   @DistributedLock({ key: 'export:#{0}', limit: 3, waitTime: '10s' })
 *   async export(tenantId: string) {}
 * }
 * ```
 */
export function DistributedLock<
  Target extends (...args: never[]) => unknown,
  This = unknown,
  Template extends string = string,
>(
  keyOrOptions?: TemplateCheck<Template, ArgumentsOfOverloads<Target>> &
    (
      | DistributedLockOptions<Target, This, Template>
      | DistributedLockOptions<Target, This, Template>['key']
    ),
): DecoratorOf<Target, This> {
  return (target: unknown, property: string | symbol, descriptor: PropertyDescriptor) => {
    lockMethod([target as object, property, descriptor], keyOrOptions);
  };
}
