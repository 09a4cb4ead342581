import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import type { LockModuleOptions } from 'nestjs-rlock';
import { listen, type useRedis } from './harness.js';

export const PLATFORMS = ['Express', 'Fastify'] as const;

interface ServeOptions {
  readonly locks?: Partial<LockModuleOptions>;
  readonly configure?: (app: INestApplication) => void;
}

/** Gives a way to run an HTTP app on one platform until the test ends. */
export function serverOn(platform: (typeof PLATFORMS)[number], redis: ReturnType<typeof useRedis>) {
  return async (metadata: ModuleMetadata, { locks, configure }: ServeOptions = {}) => {
    const module = await redis.builder(metadata, locks).compile();
    const adapter = platform === 'Express' ? new ExpressAdapter() : new FastifyAdapter();
    const app = module.createNestApplication(adapter, { logger: false });
    configure?.(app);
    return { app, call: await listen(app) };
  };
}
