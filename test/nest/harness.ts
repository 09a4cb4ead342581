import 'reflect-metadata';
import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { beforeAll, beforeEach, onTestFinished, vi } from 'vitest';
import { LockModule, type LockModuleOptions, LockService } from 'nestjs-rlock';
import { createLockClient, type LockClient } from 'nestjs-rlock/core';
import { type RedisServer, startRedis } from '../support/redis-server.js';

export const quiet = { warn() {} };

/**
 * Until the test ends, gives this process a clock that can skip ahead, and that stands still while
 * the process is paused. So a lease can be too long to lapse, and yet be due for renewal at once.
 */
export function useSkippingClock() {
  vi.useFakeTimers({
    toFake: ['setTimeout', 'clearTimeout', 'performance'],
    shouldAdvanceTime: true,
  });
  onTestFinished(() => void vi.useRealTimers());
  return (ms: number) => void vi.advanceTimersByTime(ms);
}

/** One Redis for the spec file, emptied after each test, and apps that close with their test. */
export function useRedis() {
  let server: RedisServer;
  beforeAll(async () => {
    server = await startRedis();
  });
  // Registered first, so that it runs last: a try still on its way would take an emptied lock.
  beforeEach((test) => {
    test.onTestFinished(async () => {
      await server.admin.flushall();
    });
  });

  function builder(metadata: ModuleMetadata, options: Partial<LockModuleOptions> = {}) {
    const root = LockModule.forRoot({
      redis: server.url,
      logger: quiet,
      shutdownTimeout: 0,
      commandTimeout: 20_000,
      ...options,
    });
    return Test.createTestingModule({ ...metadata, imports: [root, ...(metadata.imports ?? [])] });
  }

  /** Builds the providers, and runs no lifecycle hook. */
  async function compile(metadata: ModuleMetadata, options?: Partial<LockModuleOptions>) {
    const module = await builder(metadata, options).compile();
    module.useLogger(false);
    onTestFinished(() => module.get(LockService).close());
    return module;
  }

  async function start(metadata: ModuleMetadata, options?: Partial<LockModuleOptions>) {
    const module = await (await compile(metadata, options)).init();
    onTestFinished(() => module.close());
    return module;
  }

  /** Another replica's view of the same locks. */
  function stranger(): LockClient {
    const client = createLockClient({
      redis: server.url,
      logger: quiet,
      shutdownTimeout: 0,
      commandTimeout: 20_000,
    });
    onTestFinished(() => client.close());
    return client;
  }

  return {
    get server() {
      return server;
    },
    builder,
    compile,
    start,
    stranger,
    instance: async <T>(type: new (...args: any[]) => T, options?: Partial<LockModuleOptions>) =>
      (await start({ providers: [type] }, options)).get<T>(type),
    occupy: (name: string) => stranger().getLock(name).lock(),
    isLocked: async (name: string) => (await server.admin.exists(name)) === 1,
  };
}

/** Listens on a free loopback port until the test ends, and gives a way to call the app. */
export async function listen(app: INestApplication) {
  await app.listen(0, '127.0.0.1');
  onTestFinished(async () => {
    const closed = app.close();
    app.getHttpServer().closeAllConnections();
    await closed;
  });
  const url = await app.getUrl();
  return (path: string, init?: RequestInit) => fetch(url + path, init);
}
