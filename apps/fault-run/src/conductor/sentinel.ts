import { startSentinel, type SentinelSet } from '../../../../test/support/topologies.js';
import type { Deployment, Scene } from './deployments.js';
import { redisBackend } from './redis-backend.js';
import {
  crashWithLag,
  crashWithoutReplicas,
  FAILOVER_SPREAD_MS,
  outlastPause,
  promoted,
  startLag,
  takeDown,
} from './replication.js';

const FAULTS = {
  /** The old primary takes writes until the Sentinels demote it. */
  async 'planned failover'(set) {
    await set.requestFailover();
  },

  async 'planned failover with lag'(set, { random }) {
    const replica = random.pick(await set.replicas());
    await set.prefer(replica);
    const lag = await startLag(replica);
    await Promise.all([set.requestFailover(), promoted(replica).finally(lag.end)]);
  },

  /** Half the workers miss the Sentinels' announcement, and stay while the others move. */
  async 'unheard failover'(set, { random, seats }) {
    for (const { slowLinks } of random.sample(seats, seats.length / 2)) {
      for (const link of slowLinks) link.dropSilently();
    }
    await set.requestFailover();
  },

  async 'crash with lag'(set, { random }) {
    const [primary, replica] = [await set.primary(), random.pick(await set.replicas())];
    await set.prefer(replica);
    await crashWithLag(primary, replica);
    await set.replaceKilledPrimary();
    await set.revive(primary);
  },

  async 'crash with replication cut'(set) {
    const primary = await set.primary();
    await crashWithoutReplicas(primary, await set.replicas());
    await set.replaceKilledPrimary();
    await set.revive(primary);
  },

  async 'restarted replica'(set, { random }) {
    const replica = random.pick(await set.replicas());
    await takeDown(replica, random);
    await set.revive(replica);
  },

  async 'frozen replica'(set, { random }) {
    const replica = random.pick(await set.replicas());
    replica.freeze();
    await outlastPause(random);
    replica.thaw();
  },
} satisfies Record<string, (set: SentinelSet, scene: Scene) => Promise<void>>;

/** One primary and two replicas. */
export async function sentinel(): Promise<Deployment> {
  return deploymentOf(await startSentinel(), { isAppsClient: false }, [
    'planned failover',
    'planned failover with lag',
    'crash with lag',
    'restarted replica',
    'frozen replica',
  ]);
}

/** One replica, so a new primary has none until the old one follows it. */
export async function sentinelWithAppsClient(): Promise<Deployment> {
  const set = await startSentinel({ replicas: 1 });
  const deployment = deploymentOf(set, { isAppsClient: true }, [
    'planned failover',
    'planned failover with lag',
    'unheard failover',
    'crash with lag',
  ]);
  return { ...deployment, distant: set.sentinels };
}

/** Two replicas, and a slow link to the first Sentinel. */
export async function distantSentinels(): Promise<Deployment> {
  const set = await startSentinel();
  const deployment = deploymentOf(set, { isAppsClient: false }, [
    'planned failover',
    'crash with replication cut',
  ]);
  return { ...deployment, distant: set.sentinels.slice(0, 1) };
}

function deploymentOf(
  set: SentinelSet,
  client: { isAppsClient: boolean },
  faults: readonly (keyof typeof FAULTS)[],
): Deployment {
  const strike = async (fault: keyof typeof FAULTS, scene: Scene): Promise<void> => {
    await FAULTS[fault](set, scene);
    await set.settled();
  };
  return {
    endpoint: { type: 'sentinel', ...set.options, ...client },
    servers: set.nodes,
    backend: redisBackend(set.nodes),
    faults: Object.fromEntries(faults.map((fault) => [fault, (scene) => strike(fault, scene)])),
    spreadMs: FAILOVER_SPREAD_MS,
    stop: () => set.stop(),
  };
}
