import { lockMethod } from '../aspect/lock-method.js';
import type { DistributedLockOptions } from './options.js';
import type { DecoratorOf } from './wrap-method.js';

/**
 * Runs a method of a provider or controller under a lock that all replicas share. By default a
 * call does not wait: if the lock is busy, it fails at once. Set `waitTime` to wait.
 *
 * The lock is held until the method's promise settles. An Observable holds it while it is
 * subscribed to, and an async generator while it is iterated. Put this decorator above one that
 * opens a transaction, so that the commit comes before the release.
 *
 * Code that the method calls re-enters the lock without waiting. So does work that it starts and
 * does not await, which then runs at the same time. Give such work `reentrant: false`.
 *
 * @param keyOrOptions - A template such as `'order:#{0}:#{1.id}'`, a key function, or options.
 * @throws `LockUsageError` at start-up, for a bad key or option.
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
export function DistributedLock<Target extends (...args: never[]) => unknown, This = unknown>(
  keyOrOptions?: DistributedLockOptions<Target, This> | DistributedLockOptions<Target, This>['key'],
): DecoratorOf<Target, This> {
  return (target: unknown, property: string | symbol, descriptor: PropertyDescriptor) => {
    lockMethod([target as object, property, descriptor], keyOrOptions);
  };
}
