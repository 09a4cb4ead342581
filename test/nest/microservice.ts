import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import type { TestingModule } from '@nestjs/testing';
import type { AddressInfo, Server } from 'node:net';
import { firstValueFrom } from 'rxjs';
import { onTestFinished } from 'vitest';

/** Serves a module over TCP until the test ends, and gives a way to send it messages. */
export async function listenForMessages(module: TestingModule) {
  const host = '127.0.0.1';
  const app = module.createNestMicroservice({
    transport: Transport.TCP,
    options: { host, port: 0 },
    logger: false,
  });
  await app.listen();
  const { port } = app.unwrap<Server>().address() as AddressInfo;
  const client = ClientProxyFactory.create({ transport: Transport.TCP, options: { host, port } });
  onTestFinished(async () => {
    await client.close();
    await app.close();
  });
  return (pattern: string, data: unknown) => firstValueFrom(client.send<unknown>(pattern, data));
}
