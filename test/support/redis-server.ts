import { Redis, type RedisOptions } from 'ioredis';
import {
  startRedisServer,
  type RedisProcess,
  type RedisServerOptions,
} from '#scripts/redis-server';
import { stopAtEnd } from './cleanup.js';

export interface StartRedisOptions extends RedisServerOptions {
  /** What the admin client needs to get in, such as a password or TLS settings. */
  readonly admin?: Pick<RedisOptions, 'username' | 'password' | 'tls' | 'db'>;
}

export interface RedisServer extends RedisProcess {
  /** A client for the test's own commands. It connects on first use, and again after a restart. */
  readonly admin: Redis;
  /** One field of INFO, such as `role` or `redis_version`. */
  info(field: string): Promise<string | undefined>;
}

/** Starts a Redis on a free loopback port. It stops with the spec file at the latest. */
export async function startRedis(options: StartRedisOptions = {}): Promise<RedisServer> {
  const server = await startRedisServer(options);
  const admin = new Redis(server.port, server.host, {
    lazyConnect: true,
    retryStrategy: () => 50,
    maxRetriesPerRequest: 100,
    // The socket of a killed server never answers a polite goodbye.
    disconnectTimeout: 0,
    ...options.admin,
  }).on('error', () => {});
  const stopServer = server.stop.bind(server);

  return Object.assign(server, {
    admin,
    async info(field: string) {
      return new RegExp(`^${field}:(.*)`, 'm').exec(await admin.info())?.[1];
    },
    stop: stopAtEnd(async () => {
      admin.disconnect();
      await stopServer();
    }),
  });
}
