import { createLockClient, type LockClient, type LockClientOptions } from 'nestjs-rlock/core';
import type { Client, Settings } from '../client.js';
import { openConnection } from '../connections.js';
import { callsOn } from '../rlock-calls.js';
import { optionsFor } from '../rlock-options.js';

let warnings = 0;

/** A crowd that fails would log once for each of its members. */
function warn(message: string): void {
  if (warnings++ < 3) console.error(message);
}

export async function connect(
  { address, leaseMs, ...kind }: Settings,
  create: (options: LockClientOptions) => LockClient = createLockClient,
): Promise<Client> {
  const cluster = address.cluster ? await openConnection(address) : undefined;
  const locks = create({
    ...(cluster ? { redis: cluster } : await optionsFor(address)),
    watchdogTimeout: leaseMs,
    logger: { warn },
  });
  await locks.ping();
  return {
    ...callsOn(locks, kind),
    async close() {
      await locks.close();
      cluster?.disconnect();
    },
  };
}
