import { startRedis, type RedisServer } from '../redis-server.js';
import { until } from '../until.js';
import {
  follows,
  isReplicated,
  startReplicated,
  stopAll,
  times,
  untilReplicated,
  type Failover,
  type NodeOptions,
} from './replicated.js';

const NAME = 'locks';
const SLOWLY = { timeout: 45_000, interval: 50 };
/**
 * How long the primary may be silent before the sentinels replace it. They are patient except after
 * a kill, or they would also replace one that is only slow, or paused for a planned failover.
 */
const DOWN_AFTER_MS = { alive: 3_600_000, killed: 1000 };

export interface StartSentinelOptions extends NodeOptions {
  /** Default 2. */
  readonly replicas?: number;
}

/** One primary, its replicas and three sentinels. */
export class SentinelSet {
  readonly name = NAME;

  constructor(
    readonly nodes: readonly RedisServer[],
    readonly sentinels: readonly RedisServer[],
  ) {}

  /** For `new Redis(options)` or the library's `redis` option. */
  get options(): { name: string; sentinels: { host: string; port: number }[] } {
    return { name: NAME, sentinels: this.sentinels.map(({ host, port }) => ({ host, port })) };
  }

  /** The live node that all live sentinels name as the primary; waits until there is one. */
  primary(): Promise<RedisServer> {
    return until(async () => {
      const ports = (await this.ask('GET-MASTER-ADDR-BY-NAME')).map(([, port]) => Number(port));
      const node = this.nodes.find(({ port }) => ports.every((named) => named === port));
      return node?.running && (await node.info('role')) === 'master' && node;
    }, SLOWLY);
  }

  /** The live nodes other than the primary. */
  async replicas(): Promise<RedisServer[]> {
    const primary = await this.primary();
    return this.nodes.filter((node) => node.running && node !== primary);
  }

  /** Replaces the primary, and gives both nodes once the sentinels agree on the new one. */
  async failover(how: Failover = 'graceful'): Promise<{ from: RedisServer; to: RedisServer }> {
    const from = await this.primary();
    if (how === 'kill') {
      await from.kill();
      return { from, to: await this.replaceKilledPrimary() };
    }
    // SENTINEL FAILOVER alone leaves the old primary taking writes, which are lost, for seconds.
    const replicas = await this.replicas();
    await untilReplicated(from, replicas.length);
    await from.admin.call('CLIENT', 'PAUSE', SLOWLY.timeout, 'WRITE');
    const written = Number(await from.info('master_repl_offset'));
    for (const replica of replicas) {
      await until(async () => Number(await replica.info('slave_repl_offset')) >= written);
    }
    const sentinel = this.sentinels.find(({ running }) => running)!;
    await until(() => sentinel.admin.call('SENTINEL', 'FAILOVER', NAME), SLOWLY);
    const to = await until(async () => {
      const primary = await this.primary();
      return primary !== from && primary;
    }, SLOWLY);
    await from.admin.replicaof(to.host, to.port);
    await from.admin.call('CLIENT', 'KILL', 'TYPE', 'normal');
    await from.admin.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await from.admin.call('CLIENT', 'UNPAUSE');
    await this.settled();
    return { from, to };
  }

  /**
   * Only `SENTINEL FAILOVER`, as an operator runs it. Gives the new primary once the sentinels agree
   * on it. The old one takes writes until they demote it, about ten seconds later.
   */
  async requestFailover(): Promise<RedisServer> {
    const from = await this.primary();
    const { admin } = this.sentinels.find(({ running }) => running)!;
    const ask = (command: string) => admin.call('SENTINEL', command, NAME) as Promise<string[]>;
    // In a loop, because a sentinel abandons a failover whose replica is too slow to answer.
    await until(async () => {
      const isIdle = fieldOf(await ask('MASTER'), 'flags') === 'master';
      const [, port] = await ask('GET-MASTER-ADDR-BY-NAME');
      if (Number(port) !== from.port) return true;
      if (isIdle) await ask('FAILOVER');
      return false;
    }, SLOWLY);
    return until(async () => {
      const primary = await this.primary();
      return primary !== from && primary;
    }, SLOWLY);
  }

  /** Makes the sentinels promote this replica next, even if another has more of the writes. */
  async prefer(replica: RedisServer): Promise<void> {
    const priorityOf = (port: unknown) => (Number(port) === replica.port ? '1' : '100');
    for (const { admin, port } of this.nodes.filter(({ running }) => running)) {
      await admin.config('SET', 'replica-priority', priorityOf(port));
    }
    const isKnown = (it: string[]) =>
      fieldOf(it, 'slave-priority') === priorityOf(fieldOf(it, 'port'));
    await until(async () => (await this.ask('REPLICAS')).flat().every(isKnown), SLOWLY);
  }

  /** Lets the sentinels find the primary dead, and gives the one that they elect. */
  async replaceKilledPrimary(): Promise<RedisServer> {
    await this.ask('SET', 'down-after-milliseconds', DOWN_AFTER_MS.killed);
    const primary = await this.primary();
    await this.ask('SET', 'down-after-milliseconds', DOWN_AFTER_MS.alive);
    return primary;
  }

  /** Starts a killed node again, empty, as a replica of the present primary. */
  async revive(node: RedisServer): Promise<void> {
    const primary = await this.primary();
    await node.restart(['--replicaof', primary.host, String(primary.port)]);
    await this.settled();
  }

  /** Waits until every live node follows the primary and the sentinels could fail over to it. */
  async settled(): Promise<void> {
    // All in one loop: two sentinels can each win an election, and the later one's choice stands.
    await until(async () => {
      const primary = await this.primary();
      const replicas = await this.replicas();
      for (const replica of replicas) if (!(await follows(replica, primary))) return false;
      const usable = (view: string[][]) => view.filter((it) => isSeenToFollow(it, primary));
      return (
        (await this.ask('REPLICAS')).every((view) => usable(view).length === replicas.length) &&
        (await this.ask('SENTINELS')).every((view) => view.length === this.sentinels.length - 1) &&
        (await this.ask('MASTER')).every((fields) => fields.includes('master')) &&
        (await isReplicated(primary, replicas.length))
      );
    }, SLOWLY);
  }

  stop(): Promise<void> {
    return stopAll([...this.sentinels, ...this.nodes]);
  }

  private ask(command: string, ...args: (string | number)[]): Promise<any[][]> {
    const live = this.sentinels.filter(({ running }) => running);
    return Promise.all(
      live.map(({ admin }) => admin.call('SENTINEL', command, NAME, ...args) as any),
    );
  }
}

/**
 * Whether a sentinel's last look at a replica is up to date. One that still remembers it as a
 * primary would demote it just as the next failover promotes it.
 */
function isSeenToFollow(fields: readonly string[], primary: RedisServer): boolean {
  const field = (name: string) => fieldOf(fields, name);
  return (
    field('flags') === 'slave' &&
    field('role-reported') === 'slave' &&
    field('master-port') === String(primary.port)
  );
}

function fieldOf(fields: readonly string[], name: string): string | undefined {
  return fields[fields.indexOf(name) + 1];
}

export async function startSentinel(options: StartSentinelOptions = {}): Promise<SentinelSet> {
  const { primary, replicas } = await startReplicated(options.replicas ?? 2, options);
  const password = options.admin?.password;
  const sentinel = [
    `sentinel monitor ${NAME} ${primary.host} ${primary.port} 2`,
    `sentinel down-after-milliseconds ${NAME} ${DOWN_AFTER_MS.alive}`,
    `sentinel failover-timeout ${NAME} 3000`,
    `sentinel parallel-syncs ${NAME} 2`,
    ...(password ? [`sentinel auth-pass ${NAME} ${password}`] : []),
  ];
  const sentinels = await times(3, () => startRedis({ bin: options.bin, sentinel }));
  // They look at each node only every 10 s. Redis 6.2 refuses this, and so settles more slowly.
  await Promise.allSettled(
    sentinels.map(({ admin }) => admin.call('SENTINEL', 'DEBUG', 'INFO-PERIOD', 1000)),
  );
  const set = new SentinelSet([primary, ...replicas], sentinels);
  await set.settled();
  return set;
}
