import { startSentinel } from '../support/topologies.js';
import { networkContract } from './contract.js';
import { RedisWorld } from './support/world.js';

networkContract(async () => {
  const set = await startSentinel();
  return RedisWorld.around([await set.primary()], (natMap) => ({ ...set.options, natMap }));
});
