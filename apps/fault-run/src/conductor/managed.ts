import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../../../../test/support/proxy.js';
import { startReplicated } from '../../../../test/support/topologies.js';
import { follows, untilReplicated } from '../../../../test/support/topologies/replicated.js';
import { until } from '../../../../test/support/until.js';
import { LEASE_MS } from '../connect.js';
import { addressOf, type Deployment, type Scene } from './deployments.js';
import { redisBackend } from './redis-backend.js';
import {
  crashWithLag,
  FAILOVER_SPREAD_MS,
  outlastPause,
  PAUSE_MS,
  SLOWLY,
  startLag,
  takeDown,
} from './replication.js';

/** How long after a promotion a worker may still be sent to the old primary. Under the pause. */
const MAX_REPOINT_MS = 1500;
const TWO_PRIMARIES = 'failover with two primaries';

/** One address before a primary with one replica, as on a managed service. */
export async function managed(): Promise<Deployment> {
  const pair = await startReplicated(1);
  let [primary, replica] = [pair.primary, pair.replicas[0]!];
  const gateway = await startProxy(primary);
  gateway.recording = false;

  /** From here on, `replica` is the old primary. */
  async function promote(): Promise<void> {
    await replica.admin.replicaof('NO', 'ONE');
    [primary, replica] = [replica, primary];
  }

  /** Each worker follows in its own time, as with a DNS name. */
  async function repoint({ random, seats }: Scene): Promise<void> {
    const target = (gateway.target = addressOf(primary));
    await Promise.all(
      seats.map((seat) =>
        sleep(random.between(0, MAX_REPOINT_MS)).then(() => seat.repoint(target)),
      ),
    );
  }

  /** The old primary keeps its connections and takes writes, for less than the pause or for more. */
  async function demoteLater({ random }: Scene): Promise<void> {
    await (random.chance(0.3) ? sleep(random.between(0, 2 * LEASE_MS)) : outlastPause(random));
    await replica.admin.replicaof(primary.host, primary.port);
    // Some services leave the connections open, and their writes are refused from then on.
    if (random.chance(0.5)) {
      for (const type of ['normal', 'pubsub']) {
        await replica.admin.call('CLIENT', 'KILL', 'TYPE', type);
      }
    }
    await settled();
  }

  async function reviveReplica(): Promise<void> {
    await replica.restart(['--replicaof', primary.host, String(primary.port)]);
    await settled();
  }

  async function settled(): Promise<void> {
    await until(() => follows(replica, primary), SLOWLY);
    await untilReplicated(primary, 1);
  }

  const faults: Deployment['faults'] = {
    async 'planned failover'(scene) {
      await promote();
      await repoint(scene);
      await demoteLater(scene);
    },

    /** Half the workers lose their connections, and so reach the new primary before the others. */
    async [TWO_PRIMARIES](scene) {
      const { random, seats } = scene;
      await promote();
      await repoint(scene);
      for (const { proxies } of random.sample(seats, seats.length / 2)) {
        for (const proxy of proxies) proxy.cut();
      }
      await demoteLater(scene);
    },

    async 'planned failover with lag'(scene) {
      const lag = await startLag(replica);
      await promote().finally(lag.end);
      await repoint(scene);
      await demoteLater(scene);
    },

    /** Clients stop waiting for the replica, but it is the only one, so they must grant nothing. */
    async 'planned failover after a long lag'(scene) {
      const lag = await startLag(replica, 2 * PAUSE_MS.most);
      await outlastPause(scene.random);
      await promote().finally(lag.end);
      await repoint(scene);
      await demoteLater(scene);
    },

    async 'crash with lag'(scene) {
      await crashWithLag(primary, replica);
      await promote();
      await repoint(scene);
      await reviveReplica();
    },

    async 'restarted replica'({ random }) {
      await takeDown(replica, random);
      await reviveReplica();
    },
  };

  return {
    endpoint: { type: 'url', server: addressOf(gateway) },
    servers: [primary, replica],
    backend: redisBackend([primary, replica]),
    gateway: addressOf(gateway),
    firstTarget: addressOf(primary),
    faults,
    spreadMs: FAILOVER_SPREAD_MS,
    async stop() {
      await gateway.stop();
      await pair.stop();
    },
  };
}

/** With only the fault that is sure to let a second holder in, unless replicas confirm. */
export async function managedWithTwoPrimaries(): Promise<Deployment> {
  const deployment = await managed();
  return { ...deployment, faults: { [TWO_PRIMARIES]: deployment.faults[TWO_PRIMARIES]! } };
}
