import { Logger } from '@nestjs/common';
import { type Observable, ReplaySubject, takeUntil } from 'rxjs';
import type { LockEvent } from '../../core/src/index.js';
import { LockClient, messageOf, type OpenStore } from '../../core/src/internal.js';
import type { LockModuleOptions } from './module/options.js';
import { SafeObservable } from './safe-observable.js';

/**
 * Provides locks, limiters, semaphores, latches, jobs and elections. `LockModule` creates it, and
 * closes it with the app.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { LockService } from 'nestjs-rlock';
 *
 * @Injectable()
 * export class Accounts {
 *   constructor(private readonly locks: LockService) {}
 *
 *   close(id: string) {
 *     return this.locks.withLock(['account', id], { waitTime: '2s' }, async () => {});
 *   }
 * }
 * ```
 */
export class LockService extends LockClient {
  /**
   * An event for each step of each call, until the service closes. It costs nothing while nobody
   * subscribes. If a subscriber throws, the error is logged, and the locked call is not affected.
   */
  readonly events: Observable<LockEvent>;
  private readonly eventsEnd = new ReplaySubject<void>(1);

  /** @internal */
  constructor({ name: _name, ...options }: LockModuleOptions, openStore?: OpenStore) {
    const logger = options.logger ?? new Logger(LockService.name);
    super({ ...options, logger }, openStore);
    this.events = new SafeObservable<LockEvent>(
      (error) => logger.warn(`A listener to LockService.events failed: ${messageOf(error)}`),
      (subscriber) => this.observe({ onEvent: (event) => subscriber.next(event) }),
    ).pipe(takeUntil(this.eventsEnd));
  }

  /** Closes the connections and completes `events`. `LockModule` calls this at shutdown. */
  override async close(): Promise<void> {
    await super.close();
    this.eventsEnd.next();
  }
}
