import { startRedis } from '../support/redis-server.js';
import { redisContract } from './contract.js';
import { RedisWorld } from './support/world.js';

redisContract(async () => {
  const server = await startRedis();
  const { host, port } = server;
  return RedisWorld.around([server], (natMap) => natMap?.[`${host}:${port}`] ?? server.url);
});
