import 'reflect-metadata';
import type { DynamicModule, INestApplicationContext, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { LockModule } from 'nestjs-rlock';
import type { Address } from './client.js';
import { optionsFor } from './rlock-options.js';

/** What `emitDecoratorMetadata` would add in a Nest app to a method that returns a promise. */
export const ReturnsPromise = Reflect.metadata('design:returntype', Promise);

export async function lockModule(address: Address, module = LockModule): Promise<DynamicModule> {
  return module.forRoot(await optionsFor(address));
}

/** Starts a Nest app that has no HTTP server. */
export function startApp(metadata: ModuleMetadata): Promise<INestApplicationContext> {
  const app: DynamicModule = { module: class App {}, ...metadata };
  return NestFactory.createApplicationContext(app, { logger: ['error'] });
}
