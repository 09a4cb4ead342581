import { startCluster } from '../support/topologies.js';
import { networkContract } from './contract.js';
import { RedisWorld } from './support/world.js';

networkContract(async () => {
  const { nodes, seeds } = await startCluster({ nodeTimeout: 60_000 });
  return RedisWorld.around(nodes, (natMap) =>
    natMap ? { seeds: Object.values(natMap), natMap } : { seeds },
  );
});
