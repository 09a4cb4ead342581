import { createLockClient, type LockClient } from 'nestjs-rlock/core';
import { HOST, PATIENCE_MS, type Client, type Settings } from '../client.js';
import { openConnection } from '../connections.js';

let warnings = 0;

/** A crowd that fails would log once for each of its members. */
function warn(message: string): void {
  if (warnings++ < 3) console.error(message);
}

export async function connect(
  { address, leaseMs }: Settings,
  configure?: (locks: LockClient) => void,
): Promise<Client> {
  const cluster = address.cluster ? await openConnection(address) : undefined;
  const locks = createLockClient({
    redis: cluster ?? `redis://${HOST}:${address.port}`,
    watchdogTimeout: leaseMs,
    logger: { warn },
  });
  configure?.(locks);
  await locks.ping();
  return {
    lock: (name) => (work) => locks.withLock(name, { waitTime: PATIENCE_MS }, work),
    async close() {
      await locks.close();
      cluster?.disconnect();
    },
  };
}
