import { RULES } from '../../kinds/rules.js';
import type { KindRules } from '../../model/kind-rules.js';
import type { RecordedWaits, WaitDetails, WaitReport } from '../../model/recorded-waits.js';
import type { Settings } from '../../model/settings.js';
import type { LocalQueue, StoreQueue } from '../../model/store-queue.js';
import type { Primitives, Store } from '../../model/store.js';
import { runDetached } from '../../model/support.js';
import type { Clock } from '../../time/clock.js';
import { atomicMultiLockOf } from './kinds/reentrant/atomic-multi-lock.js';
import { OPENERS } from './kinds/registry.js';
import { waits } from './kinds/shared/waits.lua.js';
import { prepareConnection } from './server/connection.js';
import { Nodes } from './server/nodes.js';
import { Server } from './server/server.js';
import { Confirmations } from '../shared/turns/confirmations.js';
import { openQueue } from '../shared/turns/turns.js';

/** A primary that crashes loses the last few milliseconds of writes. */
const RELEASES_LOST_BY_CRASH = 250;
/** In a planned failover, Sentinel's old primary takes writes for a second or more in vain. */
const RELEASES_LOST_BY_SENTINEL = 25_000;

/** Every kind, on Redis. */
export class RedisStore implements Store {
  readonly server: Server;
  readonly nodes: Nodes;
  readonly confirmations: Confirmations;
  readonly atomicMultiLock = atomicMultiLockOf;

  constructor(
    settings: Settings,
    readonly clock: Clock,
  ) {
    this.confirmations = new Confirmations(clock);
    const { redis, nodes, commandTimeoutMs } = settings;
    const main = prepareConnection('redis', redis!, commandTimeoutMs);
    const others = nodes.map((it, i) => prepareConnection(`nodes[${i}]`, it, commandTimeoutMs));
    this.nodes = new Nodes(others, settings);
    this.server = new Server(main, settings);
    for (const server of [this.server, ...this.nodes.servers]) runDetached(() => server.start());
  }

  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row] {
    return OPENERS[kind](this, name, RULES[kind], limit);
  }

  openQueue(rules: KindRules, queue: LocalQueue): StoreQueue {
    return openQueue(rules, queue, this);
  }

  exchangeWaits({ reporter, added, ended, search }: WaitReport): Promise<RecordedWaits> {
    const { server } = this;
    const keys = server.keysOf('rlock:waits');
    const scriptKeys = ['details', 'index', 'alive'].map((it) => `${keys.own('waits')}:${it}`);
    const records = added.map((it) => ({ ...it, details: JSON.stringify(it.details) }));
    const args = [reporter, ...[records, ended, search].map((it) => JSON.stringify(it))];
    return server.batcher.run(waits.exchange, keys.slot, scriptKeys, args, decodeWaits);
  }

  onLeasesInDoubt(listener: () => void): void {
    for (const server of [this.server, ...this.nodes.servers]) server.onLeasesInDoubt(listener);
  }

  get maxLostReleases(): number {
    return this.server.isSentinel ? RELEASES_LOST_BY_SENTINEL : RELEASES_LOST_BY_CRASH;
  }

  findLimitation(): Promise<string | undefined> {
    return this.server.findLimitation();
  }

  async ping(): Promise<void> {
    await Promise.all([this.server.ping(), this.nodes.ping()]);
  }

  close(): void {
    for (const server of [this.server, ...this.nodes.servers]) server.close();
  }
}

function decodeWaits(reply: unknown): RecordedWaits {
  const [time, ownCount, ...entries] = reply as [number, number, ...string[]];
  const recorded = entries.map((entry) => {
    const [id, reportedAt, order, since, ...words] = entry.split(' ');
    return {
      id: id!,
      order: Number(order),
      since: Number(since),
      reportedAt: Number(reportedAt),
      details: JSON.parse(words.join(' ')) as WaitDetails,
    };
  });
  return { time: Number(time), ownCount: Number(ownCount), waits: recorded };
}
