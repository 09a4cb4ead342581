import { Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';

/** The connection for everything but locks, and the prefix of every key that the shop makes. */
export class ShopRedis implements OnApplicationShutdown {
  readonly client: Redis;
  readonly prefix: string;
  readonly lockPrefix: string;

  constructor(
    readonly url: string,
    shopId: string,
  ) {
    this.prefix = `flash-sale:${shopId}:`;
    this.lockPrefix = `${this.prefix}lock:`;
    this.client = new Redis(url, { commandTimeout: 10_000 });
    this.client.on('error', (error: Error) => Logger.warn(error.message, ShopRedis.name));
  }

  onApplicationShutdown(): void {
    this.client.disconnect();
  }
}
