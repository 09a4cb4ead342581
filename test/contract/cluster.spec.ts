import { startCluster } from '../support/topologies.js';
import { redisContract } from './contract.js';
import { RedisWorld } from './support/world.js';

redisContract(async () => {
  const { nodes, seeds } = await startCluster({ nodeTimeout: 60_000 });
  return RedisWorld.around(nodes, (natMap) =>
    natMap ? { seeds: Object.values(natMap), natMap } : { seeds },
  );
});
