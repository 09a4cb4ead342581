import type { Settings } from '../model/settings.js';
import type { Listener } from '../model/store.js';
import { runDetached } from '../model/support.js';
import { guardAsking } from './asking.js';
import { Batcher } from './batcher.js';
import { Channels, type Topic } from './channels.js';
import {
  isCluster,
  primariesOf,
  sentinelSubscribersOf,
  silenceLimitOf,
  type Connection,
} from './connection.js';
import { checkHealth } from './health.js';
import { KeepAlive } from './keep-alive.js';
import { Link } from './link.js';
import { LockKeys } from './lock-keys.js';
import { PrimaryWatch } from './primary-watch.js';
import { ReplicatedTransport } from './replicas.js';
import { SideConnections } from './side-connections.js';
import { Survey, type NoChannels } from './survey.js';

/** A connection is pinged after two of these at most, which is within the usual idle limit of 60 s. */
const MAX_KEEP_ALIVE_MS = 20_000;

/** Why a write must reach the replicas. Each has its own connections, so neither stalls the other. */
export type Confirmation = 'grant' | 'renewal';

/** One Redis deployment: a single server, Sentinel or a cluster. */
export class Server {
  readonly isSentinel: boolean;
  private readonly link: Link;
  private readonly primaries: PrimaryWatch;
  private readonly primaryListeners: (() => void)[] = [];
  private readonly batcher: Batcher;
  private readonly channels: Channels;
  private readonly prefix: string;
  private readonly sides: SideConnections;
  private readonly survey: Survey;
  private readonly keepAlive: KeepAlive;
  private readonly confirming = new Map<Confirmation | undefined, Batcher<ReplicatedTransport>>();
  private readonly warnings = new Set<string>();
  private readonly events: Record<string, () => void>;
  private isInHandshake = false;
  private isClosed = false;

  constructor(
    connection: Connection,
    readonly settings: Settings,
  ) {
    const { client } = connection;
    const { commandTimeoutMs, replicas } = settings;
    this.prefix = (client.options.keyPrefix ?? '') + settings.prefix;
    this.primaries = new PrimaryWatch(client);
    this.link = new Link(connection, `${this.prefix}rlock-check`);
    this.sides = new SideConnections((text) => connection.isOurs || this.warnOfCredentials(text));
    const { lockChannel } = new LockKeys(this.prefix, 'rlock-check', false);
    this.survey = new Survey(this.link, this.sides, settings, lockChannel, {
      onInfo: (info) => this.warnOfEviction(info),
      onNoChannels: (why) => {
        this.warnOfChannels(why);
        this.channels.turnOff();
      },
    });
    this.isSentinel = this.survey.isSentinel;
    this.batcher = new Batcher(this.link, commandTimeoutMs, isCluster(client), this.survey);
    this.channels = new Channels(client, this.sides, commandTimeoutMs, (why) =>
      this.warnOfChannels(why),
    );
    for (const purpose of replicas ? (['grant', 'renewal'] as const) : []) {
      const transport = new ReplicatedTransport(this.link, this.sides, replicas!, commandTimeoutMs);
      this.confirming.set(
        purpose,
        new Batcher(transport, commandTimeoutMs, isCluster(client), this.survey),
      );
    }
    this.keepAlive = new KeepAlive(
      Math.min(silenceLimitOf(commandTimeoutMs), MAX_KEEP_ALIVE_MS),
      () => [...primariesOf(client), ...this.sides.all, ...sentinelSubscribersOf(connection)],
      (redis) => {
        const isWatched = connection.isOurs || this.sides.all.has(redis);
        // ioredis then connects and subscribes again.
        if (sentinelSubscribersOf(connection).includes(redis)) redis.stream.destroy();
        else if (!isWatched && redis.options.socketTimeout === undefined) this.warnOfSilence();
      },
    );
    this.events = {
      connect: () => (this.isInHandshake = true),
      ready: () => this.onReady(),
      '+node': () => isCluster(client) && guardAsking(client),
      refresh: () => {
        this.channels.review();
        if (this.primaries.isNewOnRefresh()) this.announceNewPrimary();
      },
      close: () => {
        if (this.isInHandshake && connection.isOurs && !isCluster(client)) {
          void this.survey.checkHandshake(client);
        }
        this.isInHandshake = false;
        this.channels.review();
        for (const { transport } of this.confirming.values()) transport.reset();
      },
    };
  }

  /** What the server calls itself, once it has said. Two addresses may lead to one server. */
  get runId(): string | undefined {
    return this.survey.runId;
  }

  /** Apart from the constructor, so that nothing is left open when a later option is refused. */
  start(): void {
    const { client } = this.link;
    for (const [event, react] of Object.entries(this.events)) client.on(event, react);
    if (isCluster(client)) guardAsking(client);
    if (client.status === 'ready') this.onReady();
    this.link.stayConnected();
  }

  keysOf(name: string): LockKeys {
    return new LockKeys(this.prefix, name, this.batcher.cluster);
  }

  /** Whether one script may work on both locks. */
  areTogether(one: LockKeys, other: LockKeys): boolean {
    return this.batcher.cluster ? one.slot === other.slot : this.survey.isOneServer;
  }

  /** On a cluster: the address of the primary that has the lock. */
  shardOf({ slot }: LockKeys): string | undefined {
    const { client } = this.link;
    return isCluster(client) ? client.slots[slot]?.[0] : undefined;
  }

  batcherFor(confirmation: Confirmation | undefined): Batcher {
    return this.confirming.get(confirmation) ?? this.batcher;
  }

  listen(topic: Topic, listener: Listener): () => void {
    return this.channels.listen(topic, listener);
  }

  /** `listener` is called whenever commands may from now on reach another primary than before. */
  onNewPrimary(listener: () => void): void {
    this.primaryListeners.push(listener);
  }

  /** Logs `warning`, after the server's address, unless it has been logged before. */
  warnOnce(warning: string): void {
    if (this.isClosed || this.warnings.has(warning)) return;
    this.warnings.add(warning);
    runDetached(() => this.settings.logger.warn(`${this.link.subject} ${warning}`));
  }

  async ping(): Promise<void> {
    await checkHealth(this.link, this.settings.commandTimeoutMs);
    await this.survey.finished;
  }

  close(): void {
    this.isClosed = true;
    this.batcher.flush();
    for (const [event, react] of Object.entries(this.events)) this.link.client.off(event, react);
    this.channels.turnOff();
    for (const { transport } of this.confirming.values()) transport.close();
    this.keepAlive.stop();
    this.survey.close();
    this.sides.close();
    this.link.close();
  }

  private onReady(): void {
    this.isInHandshake = false;
    this.survey.run();
    this.keepAlive.start();
    if (this.primaries.isNewOnReady()) this.announceNewPrimary();
  }

  private announceNewPrimary(): void {
    for (const listener of this.primaryListeners) runDetached(listener);
  }

  private warnOfEviction(info: string): void {
    const policy = /^maxmemory_policy:([\w-]+)/m.exec(info)?.[1] ?? 'noeviction';
    if (policy === 'noeviction') return;
    this.warnOnce(
      `has maxmemory-policy ${policy}, so it can evict a held lock and let a second holder in. ` +
        'Set maxmemory-policy noeviction, or keep locks on another server.',
    );
  }

  private warnOfChannels(why: NoChannels): void {
    this.warnOnce(
      why === 'denied'
        ? 'does not let this user use the lock channels, so waiters poll. ' +
            "Grant it &redisson_* and +@pubsub, or set wakeUp: 'poll'."
        : "has no pub/sub that locks can use, so waiters poll. Set wakeUp: 'poll' to say so.",
    );
  }

  private warnOfCredentials(text: string): void {
    this.warnOnce(
      `refuses the credentials in your client's options (${text}), so waiters poll and the ` +
        'replicas option fails. When you call auth(), set options.password on the client too.',
    );
  }

  private warnOfSilence(): void {
    this.warnOnce(
      'does not answer PING on your client, whose connection may have been dropped. ' +
        'Give the client a socketTimeout, so that ioredis replaces such a connection.',
    );
  }
}
