import { startRedis } from '../support/redis-server.js';
import { networkContract } from './contract.js';
import { RedisWorld } from './support/world.js';

networkContract(async () => {
  const server = await startRedis();
  const { host, port } = server;
  return RedisWorld.around([server], (natMap) => natMap?.[`${host}:${port}`] ?? server.url);
});
