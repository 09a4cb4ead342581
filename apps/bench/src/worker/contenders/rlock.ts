import { createLockClient, type LockClient, type LockClientOptions } from 'nestjs-rlock/core';
import { HOST, PATIENCE_MS, type Client, type Settings } from '../client.js';
import { openConnection } from '../connections.js';

let warnings = 0;

/** A crowd that fails would log once for each of its members. */
function warn(message: string): void {
  if (warnings++ < 3) console.error(message);
}

function plainLocks(locks: LockClient): Client['lock'] {
  return (name) => (work) => locks.withLock(name, { waitTime: PATIENCE_MS }, work);
}

/** A token that is not above its predecessor's fails the row. */
function fencedLocks(locks: LockClient): Client['lock'] {
  const lastTokens = new Map<string, number>();
  return (name) => {
    const lock = locks.getFencedLock(name);
    return (work) =>
      lock.withLock({ waitTime: PATIENCE_MS }, ({ fencingToken }) => {
        const last = lastTokens.get(name) ?? 0;
        if (fencingToken <= last) throw new Error(`Token ${fencingToken} came after ${last}`);
        lastTokens.set(name, fencingToken);
        return work();
      });
  };
}

function limiters(locks: LockClient, limit: number): Client['lock'] {
  return (name) => {
    const limiter = locks.getLimiter(name, limit);
    return (work) => limiter.withLock({ waitTime: PATIENCE_MS }, work);
  };
}

export async function connect(
  { address, leaseMs, fenced, limit }: Settings,
  create: (options: LockClientOptions) => LockClient = createLockClient,
): Promise<Client> {
  const cluster = address.cluster ? await openConnection(address) : undefined;
  const locks = create({
    redis: cluster ?? `redis://${HOST}:${address.port}`,
    watchdogTimeout: leaseMs,
    logger: { warn },
  });
  await locks.ping();
  return {
    lock: limit ? limiters(locks, limit) : fenced ? fencedLocks(locks) : plainLocks(locks),
    lockAll: (names) => (work) =>
      locks.getMultiLock(...names).withLock({ waitTime: PATIENCE_MS }, work),
    async close() {
      await locks.close();
      cluster?.disconnect();
    },
  };
}
