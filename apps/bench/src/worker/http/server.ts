import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { DynamicModule, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HOST } from '../client.js';

/** Starts a Nest app on Express that lasts as long as the process, and gives its port. */
export async function serve(metadata: ModuleMetadata): Promise<number> {
  const module: DynamicModule = { module: class App {}, ...metadata };
  const app = await NestFactory.create(module, { logger: ['error'] });
  const server: Server = app.getHttpServer();
  // Connections are idle during the other contenders' slices, and must stay open.
  Object.assign(server, { keepAliveTimeout: 0, headersTimeout: 0, requestTimeout: 0 });
  await app.listen(0, HOST);
  return (server.address() as AddressInfo).port;
}
