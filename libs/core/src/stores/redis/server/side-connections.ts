import type { Redis, RedisOptions } from 'ioredis';
import { runDetached } from '../../../model/support.js';
import { silenceLimitOf, timeouts } from './connection.js';
import { databaseOf, ignoreLaterSocketErrors } from './driver/internals.js';
import { isUnauthenticated, safeText } from './errors.js';
import { dropWhenSilent } from './silence-watch.js';

/** The connections that we open beside the main one: for scripts, to subscribe, or to ask one thing. */
export class SideConnections {
  readonly all = new Set<Redis>();
  private isClosed = false;

  constructor(private readonly onUnauthenticated: (text: string) => void) {}

  /**
   * One more connection to the same server, which ends for good when it drops. Whoever uses it must
   * start afresh then, because subscriptions and WAIT both belong to one socket.
   */
  open(like: Redis, timeoutMs: number, overrides?: RedisOptions): Redis {
    const options: RedisOptions = {
      ...timeouts(timeoutMs),
      db: databaseOf(like),
      retryStrategy: null,
      sentinelRetryStrategy: () => null,
      reconnectOnError: null,
      // Most are dropped with the main connection, and need no subscription to each Sentinel.
      failoverDetector: false,
      keyPrefix: '',
      lazyConnect: this.isClosed,
      enableOfflineQueue: true,
      enableAutoPipelining: false,
      commandTimeout: undefined,
      socketTimeout: undefined,
      ...overrides,
    };
    const redis = runDetached(() => like.duplicate(options));
    this.all.add(redis);
    dropWhenSilent(redis, silenceLimitOf(timeoutMs));
    ignoreLaterSocketErrors(redis);
    redis.on('end', () => {
      this.all.delete(redis);
      // ioredis 5 would otherwise stay subscribed to the Sentinels.
      if (options.failoverDetector) redis.disconnect();
    });
    redis.on('error', (error: unknown) => this.report(safeText(error)));
    if (this.isClosed) redis.disconnect();
    return redis;
  }

  /** One of them got this error. Nobody else would hear that its credentials are out of date. */
  report(text: string): void {
    if (isUnauthenticated(text)) this.onUnauthenticated(text);
  }

  close(): void {
    this.isClosed = true;
    for (const redis of this.all) if (redis.status !== 'end') redis.disconnect();
  }
}
