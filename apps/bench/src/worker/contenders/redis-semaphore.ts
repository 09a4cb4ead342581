import { PATIENCE_MS, type Connect } from '../client.js';
import { openConnection, strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';

const { Mutex } = await importPeer<{
  Mutex: new (
    redis: Connection,
    name: string,
    options: object,
  ) => { acquire(): Promise<void>; release(): Promise<void> };
}>('redis-semaphore');

export const connect: Connect = async ({ address, retryDelayMs, leaseMs }) => {
  const redis = await openConnection(address);
  const options = {
    acquireTimeout: PATIENCE_MS,
    retryInterval: retryDelayMs,
    lockTimeout: leaseMs,
    // The default throws from a timer. The benchmark finds a lost hold by its missing key.
    onLockLost() {},
  };
  return {
    lock: (name) => async (work) => {
      const mutex = new Mutex(redis, name, options);
      await mutex.acquire();
      try {
        await work();
      } finally {
        await mutex.release();
      }
    },
    keyOf: (name) => `mutex:${name}`,
    stranding: true,
    close: () => strand(redis),
  };
};
