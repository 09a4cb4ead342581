import { Inject, Injectable } from '@nestjs/common';
import * as terminus from '@nestjs/terminus';
import { messageOf, engineOf } from '../../core/src/internal.js';
import { LockService } from '../../nest/src/lock.service.js';
import { ROOT_SERVICE } from '../../nest/src/module/tokens.js';

interface Terminus10 {
  readonly HealthCheckError: new (message: string, causes: unknown) => Error;
}

/**
 * A Terminus health indicator that reports whether locks can be taken. Add it to the providers of
 * your health module. Use it for readiness, not for liveness: the module reconnects by itself.
 *
 * @example
 * ```ts
 * import { Controller, Get } from '@nestjs/common';
 * import { HealthCheckService } from '@nestjs/terminus';
 * import { LockHealthIndicator } from 'nestjs-rlock/terminus';
 *
 * @Controller('ready')
 * export class ReadyController {
 *   constructor(
 *     private readonly health: HealthCheckService,
 *     private readonly locks: LockHealthIndicator,
 *   ) {}
 *
 *   @Get()
 *   check() {
 *     return this.health.check([() => this.locks.pingCheck()]);
 *   }
 * }
 * ```
 */
@Injectable()
export class LockHealthIndicator {
  constructor(@Inject(ROOT_SERVICE) private readonly locks: LockService) {}

  /**
   * Reports `up` if Redis answers within `commandTimeout` and would grant a lock. With RedLock, a
   * majority of the `nodes` must do so too. If only some kinds work there, `message` says which.
   *
   * @param key - The name of this check in the result. The default is `'locks'`.
   */
  async pingCheck(key = 'locks'): Promise<terminus.HealthIndicatorResult> {
    try {
      await this.locks.ping();
      // A test may have replaced the service with a double.
      const message = await engineOf(this.locks)?.store.findLimitation?.();
      return { [key]: { status: 'up', ...(message && { message }) } };
    } catch (error) {
      const down: terminus.HealthIndicatorResult = {
        [key]: { status: 'down', message: messageOf(error) },
      };
      // Terminus 10 counts whatever is returned as healthy, and 12 has no error to throw.
      if ('HealthIndicatorService' in terminus) return down;
      throw new (terminus as Terminus10).HealthCheckError('The lock check failed', down);
    }
  }
}
