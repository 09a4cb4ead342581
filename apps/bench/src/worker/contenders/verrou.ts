import type * as ioredis from 'ioredis';
import type { Connect } from '../client.js';
import { countCommands, openConnection, strand, type Connection } from '../connections.js';
import { importPeer } from '../peer-package.js';
import { verrouCalls } from '../verrou-calls.js';

const { RedisStore } = await importPeer<{
  RedisStore: new (options: { connection: Connection }) => object;
}>('@verrou/core/drivers/redis');

// Verrou's peer range stops at ioredis 5.
const ioredis5 = await importPeer<typeof ioredis>('ioredis5');
countCommands(ioredis5.Redis);

export const connect: Connect = async ({ address, retryDelayMs }) => {
  const connection = await openConnection(address, ioredis5);
  return {
    ...verrouCalls(new RedisStore({ connection }), retryDelayMs),
    close: () => strand(connection),
  };
};
