import { UseInterceptors } from '@nestjs/common';
import { DistributedLockInterceptor } from '../aspect/distributed-lock.interceptor.js';
import { planLock } from '../aspect/lock-plan.js';
import { addRoutePlan, runHandler } from '../aspect/locked-route.js';
import { annotate } from '../discovery/annotations.js';
import type { TemplateCheck } from '../keys/template-types.js';
import type { LockedRequest, LockRequestOptions } from './options.js';
import { wrapMethod } from './wrap-method.js';

/**
 * Locks an HTTP route by a key from the request. The lock is acquired after the route's guards and
 * before its pipes, and is held until the handler has ended. A busy lock is answered with 409,
 * a missing or bad value from the client with 400, and an unavailable Redis with 503.
 *
 * @param keyOrOptions - A template such as `'cart:#{0.params.id}'`, a key function, or options
 * with `key` or `keys`.
 * @throws `LockUsageError` at start-up, for a missing or bad key, or a bad option.
 *
 * @example
 * ```ts
 * import { Controller, Post } from '@nestjs/common';
 * import { LockRequest } from 'nestjs-rlock';
 *
 * @Controller('carts')
 * export class CartsController {
 *   @Post(':id/checkout')
 *   @LockRequest({ key: 'cart:#{0.params.id}', waitTime: '2s' })
 *   async checkout() {}
 * }
 * ```
 */
export function LockRequest<Request = LockedRequest, Template extends string = string>(
  // Guards and middleware add to a request, so its type does not list all that it has.
  keyOrOptions?: TemplateCheck<Template, [request: unknown]> &
    (LockRequestOptions<Request, Template> | LockRequestOptions<Request, Template>['key']),
): MethodDecorator {
  return (target, property, descriptor) => {
    wrapMethod('@LockRequest', [target, property, descriptor], (method, label) => {
      const plan = planLock(keyOrOptions, label, true);
      annotate(target, property, plan);
      function handler(this: unknown, ...args: unknown[]): unknown {
        return runHandler(plan, () => method.apply(this, args));
      }
      addRoutePlan(plan, method, handler);
      return handler;
    });
    UseInterceptors(DistributedLockInterceptor)(target, property, descriptor);
  };
}
