import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLock, LockModule } from 'nestjs-rlock';
import { HOST, PATIENCE_MS, type Connect, type Work } from '../client.js';

@Injectable()
class Jobs {
  // Not `async`: the work is, and `withLock` is given it with no further promise around it.
  @DistributedLock({ key: 'job:#{0}', waitTime: PATIENCE_MS })
  // As `emitDecoratorMetadata` would add in a Nest app.
  @Reflect.metadata('design:returntype', Promise)
  run(_name: string, work: Work): Promise<void> {
    return work();
  }
}

export const connect: Connect = async ({ address }) => {
  @Module({
    imports: [LockModule.forRoot({ redis: `redis://${HOST}:${address.port}` })],
    providers: [Jobs],
  })
  class App {}

  const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
  const jobs = app.get(Jobs);
  return { lock: (name) => (work) => jobs.run(name, work), close: () => app.close() };
};
