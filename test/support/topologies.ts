// Redis as teams run it, with failover tuned to take seconds. Each stops with the spec file.
export { startCluster, type RedisCluster, type SlotMove } from './topologies/cluster.js';
export { startReplicated, type Replicated } from './topologies/replicated.js';
export { startSentinel, type SentinelSet } from './topologies/sentinel.js';
