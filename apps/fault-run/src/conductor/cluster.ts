import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisServer } from '../../../../test/support/redis-server.js';
import { startCluster } from '../../../../test/support/topologies.js';
import { until } from '../../../../test/support/until.js';
import { freeze, type Deployment, type Scene, type ServerFault } from './deployments.js';
import { redisBackend } from './redis-backend.js';
import {
  crashWithLag,
  crashWithoutReplicas,
  FAILOVER_SPREAD_MS,
  promoted,
  SLOWLY,
  startLag,
  takeDown,
} from './replication.js';

/** The servers of a name that the workers are contending for. */
interface Shard {
  readonly name: string;
  readonly primary: RedisServer;
  readonly replica: RedisServer;
}

/** Three primaries. They fail over only if they have `replicas`. */
export async function cluster(replicas: 0 | 1): Promise<Deployment> {
  const nodeTimeout = replicas > 0 ? 1500 : 5000;
  const nodes = await startCluster({ replicas, nodeTimeout });
  const setNodeTimeout = (ms: number): Promise<unknown> =>
    Promise.all(nodes.nodes.map(({ admin }) => admin.config('SET', 'cluster-node-timeout', ms)));

  /** Each slot stays half moved for a while, with a lock's keys on both sides. */
  const resharding: ServerFault = async ({ random, names }) => {
    // A pause of the machine must not replace a primary, whose slot could then not finish its move.
    await setNodeTimeout(10_000);
    await nodes.settled();
    for (const name of random.sample(names, 3)) {
      const from = await nodes.primaryOf(name);
      const others = (await nodes.primaries()).filter((primary) => primary !== from);
      const move = await nodes.beginSlotMove(name, random.pick(others));
      await sleep(random.between(20, 200));
      // A server whose memory is full refuses the key.
      await until(() => move.moveKeys(1));
      await sleep(random.between(20, 200));
      await move.finish();
    }
    await setNodeTimeout(nodeTimeout);
    await nodes.settled();
  };

  const onShard =
    (strike: (shard: Shard, scene: Scene) => Promise<unknown>): ServerFault =>
    async (scene) => {
      const name = scene.random.pick(scene.names);
      const primary = await nodes.primaryOf(name);
      const replica = await until(async () => (await nodes.replicasOf(primary))[0], SLOWLY);
      await strike({ name, primary, replica }, scene);
      await nodes.settled();
    };
  const reviveOnceReplaced = async ({ name, primary }: Shard): Promise<void> => {
    await nodes.primaryOf(name);
    await nodes.revive(primary);
  };

  const withReplicas: Deployment['faults'] = {
    'planned failover': onShard(({ name }) => nodes.failover(name)),

    /** With FORCE, the replica does not wait to catch up, and the primary is not asked to pause. */
    'forced failover with lag': onShard(async ({ replica }) => {
      const lag = await startLag(replica);
      // Redis drops a manual failover that has not succeeded in five seconds.
      await until(async () => {
        await replica.admin.cluster('FAILOVER', 'FORCE');
        return until(async () => (await replica.info('role')) === 'master', { timeout: 6000 });
      }, SLOWLY);
      await lag.end();
    }),

    'crash with lag': onShard(async (shard) => {
      await crashWithLag(shard.primary, shard.replica);
      await reviveOnceReplaced(shard);
    }),

    'crash with replication cut': onShard(async (shard) => {
      await crashWithoutReplicas(shard.primary, [shard.replica]);
      await reviveOnceReplaced(shard);
    }),

    /** The old primary wakes with commands in its sockets, and does not yet know of its successor. */
    'failover after a freeze': onShard(({ primary, replica }) => {
      primary.freeze();
      return promoted(replica).finally(() => primary.thaw());
    }),

    'restarted replica': onShard(async ({ replica }, { random }) => {
      await takeDown(replica, random);
      await nodes.revive(replica);
    }),
  };
  const frozenServer: ServerFault = ({ random }) => freeze([random.pick(nodes.nodes)], random);

  return {
    endpoint: { type: 'cluster', seeds: nodes.seeds },
    servers: nodes.nodes,
    backend: redisBackend(nodes.nodes),
    faults: { resharding, ...(replicas > 0 ? withReplicas : { 'frozen server': frozenServer }) },
    // A cluster fails over sooner than Sentinels do.
    spreadMs: replicas > 0 ? FAILOVER_SPREAD_MS / 2 : undefined,
    stop: () => nodes.stop(),
  };
}
