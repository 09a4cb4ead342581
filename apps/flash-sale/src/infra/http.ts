import { StandardSchemaValidationPipe, type DynamicModule, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';

/** A Nest app that validates requests by their zod schemas, and refuses other sites' writes. */
export async function createHttpApp(root: Type | DynamicModule): Promise<NestFastifyApplication> {
  const app = await NestFactory.create<NestFastifyApplication>(
    root,
    new FastifyAdapter({ bodyLimit: 16_384 }),
    { logger: ['fatal', 'error', 'warn'] },
  );
  app.useGlobalPipes(new StandardSchemaValidationPipe());
  app.enableCsrfProtection();
  return app;
}
