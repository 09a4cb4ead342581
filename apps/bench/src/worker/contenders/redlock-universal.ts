import { PATIENCE_MS, type Connect, type LockedCall } from '../client.js';
import { openConnection, strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';

const { createLock, IoredisAdapter } = await importPeer<{
  createLock: (config: object) => { using: LockedCall };
  IoredisAdapter: new (redis: Connection) => object;
}>('redlock-universal');

export const connect: Connect = async ({ address, retryDelayMs, leaseMs }) => {
  const redis = await openConnection(address);
  const adapter = new IoredisAdapter(redis);
  const options = { adapter, ttl: leaseMs, retryDelay: retryDelayMs, retryAttempts: PATIENCE_MS };
  return {
    lock(key) {
      // Kept between calls, because each new lock object starts with a health check.
      const lock = createLock({ ...options, key });
      return (work) => lock.using(work);
    },
    stranding: true,
    close: () => strand(redis),
  };
};
