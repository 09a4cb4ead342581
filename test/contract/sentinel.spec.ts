import { startSentinel } from '../support/topologies.js';
import { redisContract } from './contract.js';
import { RedisWorld } from './support/world.js';

redisContract(async () => {
  const set = await startSentinel();
  return RedisWorld.around([await set.primary()], (natMap) => ({ ...set.options, natMap }));
});
