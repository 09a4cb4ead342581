import { setMaxListeners } from 'node:events';
import { HOST, type Connect } from '../client.js';
import { strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';

const { Redisson } = await importPeer<{
  Redisson: new (config: object) => {
    commandExecutor: { redis: Connection; subscribeRedis: Connection };
    getLock(name: string): { lock(): Promise<void>; unlock(): Promise<void> };
  };
}>('node-redisson');

// Each of its waiters adds a listener, and Node would warn of every eleventh.
setMaxListeners(0);

export const connect: Connect = async ({ address, leaseMs, type }) => {
  const server = { host: HOST, port: address.port };
  const redisson = new Redisson({
    redis: address.cluster ? { clusters: [server] } : { options: server },
    ...(leaseMs && { lockWatchdogTimeout: BigInt(leaseMs) }),
  });
  const { redis, subscribeRedis } = redisson.commandExecutor;
  await Promise.all([redis.ping(), subscribeRedis.ping()]);
  return {
    lock: (name) => async (work) => {
      const lock = redisson.getLock(name);
      await lock.lock();
      if (type === 'nested') await lock.lock();
      try {
        await work();
      } finally {
        if (type === 'nested') await lock.unlock();
        await lock.unlock();
      }
    },
    stranding: true,
    close: () => strand(redis, subscribeRedis),
  };
};
