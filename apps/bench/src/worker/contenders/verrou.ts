import type * as ioredis from 'ioredis';
import type { Connect, LockedCall } from '../client.js';
import { countCommands, openConnection, strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';

const { LockFactory } = await importPeer<{
  LockFactory: new (
    store: object,
    options: object,
  ) => { createLock(name: string): { run: LockedCall } };
}>('@verrou/core');
const { RedisStore } = await importPeer<{
  RedisStore: new (options: { connection: Connection }) => object;
}>('@verrou/core/drivers/redis');

// Verrou's peer range stops at ioredis 5.
const ioredis5 = await importPeer<typeof ioredis>('ioredis5');
countCommands(ioredis5.Redis);

export const connect: Connect = async ({ address, retryDelayMs }) => {
  const connection = await openConnection(address, ioredis5);
  const locks = new LockFactory(new RedisStore({ connection }), { retry: { delay: retryDelayMs } });
  return {
    lock: (name) => (work) => locks.createLock(name).run(work),
    stranding: true,
    close: () => strand(connection),
  };
};
