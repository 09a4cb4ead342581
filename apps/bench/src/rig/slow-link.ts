import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOST } from '../worker/client.js';

export interface SlowLink {
  readonly port: number;
  close(): void;
}

/** Chunks keep their order, and each waits from its own arrival, as they would on a long wire. */
function forwardLate(from: Socket, to: Socket, delayMs: number): void {
  let forwarded = Promise.resolve();
  from.on('data', (chunk) => {
    const due = performance.now() + delayMs;
    forwarded = forwarded.then(async () => {
      // Timers count whole milliseconds, so one may fire early.
      while (performance.now() < due) await sleep(1);
      to.write(chunk);
    });
  });
}

/** A proxy to a local port that holds every reply back for at least `delayMs`. */
export async function openSlowLink(port: number, delayMs: number): Promise<SlowLink> {
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: HOST, port, noDelay: true });
    const hangUp = (): void => {
      client.destroy();
      server.destroy();
    };
    for (const socket of [client, server]) socket.on('error', hangUp).on('close', hangUp);
    client.pipe(server);
    forwardLate(server, client, delayMs);
  });
  await once(proxy.listen(0, HOST), 'listening');
  return { port: (proxy.address() as AddressInfo).port, close: () => void proxy.close() };
}
