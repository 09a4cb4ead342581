import { Redis } from 'ioredis';
import { beforeAll, beforeEach, onTestFinished } from 'vitest';
import { type Address, connect, type Options, type TestClient } from './clients.js';
import { leftoversOf } from './leftovers.js';
import { startProxy } from './proxy.js';
import { type RedisServer, startRedis, type StartRedisOptions } from './redis-server.js';
import { until } from './until.js';

/** A client that closes when the running test ends. */
export function open(address: Address, options?: Options): TestClient {
  const client = connect(address, options);
  onTestFinished(() => client.close());
  return client;
}

/** An ioredis client like a user's own, which disconnects when the running test ends. */
export function ownClient(url: string, options: object = {}): Redis {
  const client = new Redis(url, options);
  onTestFinished(() => client.disconnect());
  return client;
}

/** One Redis for the spec file, emptied after each test. */
export function useRedis(options?: StartRedisOptions) {
  let server: RedisServer;
  beforeAll(async () => void (server = await startRedis(options)));
  // Registered first, so that it runs last: a waiter that is still open would take an emptied lock.
  beforeEach((test) => {
    test.onTestFinished(async () => {
      await server.admin.flushall();
    });
  });

  return {
    get server() {
      return server;
    },
    get admin() {
      return server.admin;
    },
    client: (options?: Options) => open({ redis: server.url }, options),

    /** A connected client behind a proxy, which has recorded nothing yet. */
    async proxied(options?: Options) {
      const proxy = await startProxy(server);
      const locks = open({ redis: proxy.url }, options);
      // Connecting may outlast a short commandTimeout. A ping waits for the start-up checks.
      await until(async () => [await locks.ping(), await locks.ping()]);
      proxy.commands.length = 0;
      return { locks, proxy };
    },

    leftovers: () => leftoversOf([server]),

    /** Waits until `count` parties are queued in Redis for the lock. */
    async untilQueued(
      lock: { inspect(): Promise<{ waiters: readonly unknown[] }> },
      count: number,
    ) {
      await until(async () => (await lock.inspect()).waiters.length === count);
    },

    async untilListening(channel: string, count = 1) {
      await until(async () => Number((await server.admin.pubsub('NUMSUB', channel))[1]) === count);
    },

    /** Milliseconds by the server's clock. */
    async time() {
      const [seconds, micros] = await server.admin.time();
      return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
    },
  };
}
