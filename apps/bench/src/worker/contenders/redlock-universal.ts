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
  // Kept between calls and slices, because each new lock object starts with a health check.
  const locks = new Map<string, { using: LockedCall }>();
  return {
    lock(key) {
      const lock = locks.get(key) ?? createLock({ ...options, key });
      locks.set(key, lock);
      return (work) => lock.using(work);
    },
    stranding: true,
    close: () => strand(redis),
  };
};
