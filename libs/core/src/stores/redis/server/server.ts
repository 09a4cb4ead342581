import type { Redis } from 'ioredis';
import type { Settings } from '../../../model/settings.js';
import type { Listener } from '../../../model/store-queue.js';
import { runDetached } from '../../../model/support.js';
import { noCountWarner } from '../../shared/no-count.js';
import { Batcher } from './batcher.js';
import { Channels, type Topic } from './channels.js';
import { silenceLimitOf, type Connection } from './connection.js';
import {
  addressOfSlot,
  isCluster,
  sentinelSubscribersOf,
  SLOTS_EVENT,
} from './driver/internals.js';
import { checkHealth, findLimitation } from './health.js';
import { KeepAlive, type KeepAliveTarget, sentinelSubscriberTarget } from './keep-alive.js';
import { Link } from './link.js';
import { LockKeys } from './lock-keys.js';
import type { DataLoss } from './primary/data-loss.js';
import { type Router, routerFor } from './router.js';
import { SideConnections } from './side-connections.js';
import { Survey, type NoChannels } from './survey.js';

/** A connection is pinged after two of these at most, which is within the usual idle limit of 60 s. */
const MAX_KEEP_ALIVE_MS = 20_000;

/** One Redis deployment: a single server, Sentinel or a cluster. */
export class Server {
  readonly isSentinel: boolean;
  readonly batcher: Batcher;
  private readonly link: Link;
  private readonly router: Router;
  private readonly cluster: boolean;
  private readonly doubtListeners: (() => void)[] = [];
  private readonly channels: Channels;
  private readonly prefix: string;
  private readonly sides: SideConnections;
  private readonly survey: Survey;
  private readonly keepAlive: KeepAlive;
  private readonly warnings = new Set<string>();
  private readonly events: Record<string, () => void>;
  private isInHandshake = false;
  /** Until it has been ready once, or it has been logged that it cannot be reached. */
  private isFirstConnection = true;
  private isClosed = false;

  constructor(
    connection: Connection,
    readonly settings: Settings,
  ) {
    const { client } = connection;
    const { commandTimeoutMs: timeoutMs } = settings;
    this.cluster = isCluster(client);
    this.prefix = (client.options.keyPrefix ?? '') + settings.prefix;
    this.link = new Link(connection, `${this.prefix}rlock-check`);
    this.sides = new SideConnections((text) => connection.isOurs || this.warnOfCredentials(text));
    const { lockChannel } = new LockKeys(this.prefix, 'rlock-check', false);
    this.survey = new Survey(this.link, this.sides, settings, lockChannel, {
      onSurveyed: () => this.router.primaryFor(0)?.onSurveyed(),
      onNoChannels: (why) => {
        this.warnOfChannels(why);
        this.channels.turnOff();
      },
    });
    this.isSentinel = this.survey.isSentinel;
    this.router = routerFor(this.link, `${this.prefix}rlock:replicas`, {
      settings,
      sides: this.sides,
      visibility: () => this.survey.visibility,
      warnOnce: (warning) => this.warnOnce(warning),
      onLeasesInDoubt: () => this.doubtListeners.forEach(runDetached),
      onNewServer: () => this.channels.review(),
      onSilence: () => this.warnOfSilence(),
    });
    const { router, cluster, survey: endpoint } = this;
    this.batcher = new Batcher({ router, timeoutMs, cluster, endpoint });
    this.channels = new Channels(client, this.sides, timeoutMs, (why) => this.warnOfChannels(why));
    const keepAliveMs = Math.min(silenceLimitOf(timeoutMs), MAX_KEEP_ALIVE_MS);
    this.keepAlive = new KeepAlive(keepAliveMs, () => this.keepAliveTargets());
    this.events = {
      connect: () => (this.isInHandshake = true),
      ready: () => this.onReady(),
      [SLOTS_EVENT]: () => this.channels.review(),
      // A listener would keep ioredis from reporting the errors of the user's own client.
      ...(connection.isOurs && { error: () => this.isInHandshake || this.warnIfUnreachable() }),
      close: () => {
        if (this.isInHandshake && connection.isOurs && !isCluster(client)) {
          void this.survey
            .checkHandshake(client)
            .then((mayFareBetter) => mayFareBetter || this.warnIfUnreachable());
        } else this.warnIfUnreachable();
        this.isInHandshake = false;
        this.channels.review();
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
    this.router.start();
    if (client.status === 'ready') this.onReady();
    this.link.stayConnected();
  }

  keysOf(name: string): LockKeys {
    return new LockKeys(this.prefix, name, this.cluster);
  }

  /** Whether one script may work on both locks. */
  areTogether(one: LockKeys, other: LockKeys): boolean {
    return this.cluster ? one.slot === other.slot : this.survey.isOneServer;
  }

  /** On a cluster: the address of the primary that has the lock. */
  shardOf({ slot }: LockKeys): string | undefined {
    const { client } = this.link;
    return isCluster(client) ? addressOfSlot(client, slot) : undefined;
  }

  /** The last restart or eviction that this client has seen on the lock's server. */
  lastLossOf({ slot }: LockKeys): DataLoss | undefined {
    return this.router.primaryFor(slot)?.losses.lastLoss;
  }

  listen(topic: Topic, listener: Listener): () => void {
    return this.channels.listen(topic, listener);
  }

  /** `listener` is called whenever recent writes may be lost: in a failover, or with keys. */
  onLeasesInDoubt(listener: () => void): void {
    this.doubtListeners.push(listener);
  }

  /** Logs `warning`, after the server's address, unless it has been logged before. */
  readonly warnOfNoCount = noCountWarner((warning) => this.warnOnce(warning));

  warnOnce(warning: string): void {
    if (this.isClosed || this.warnings.has(warning)) return;
    this.warnings.add(warning);
    runDetached(() => this.settings.logger.warn(`${this.link.subject} ${warning}`));
  }

  async ping(): Promise<void> {
    await checkHealth(this.link, this.router, this.settings.commandTimeoutMs);
    await this.survey.finished;
  }

  async findLimitation(): Promise<string | undefined> {
    const limitation = await findLimitation(this.link, this.router, this.settings.commandTimeoutMs);
    return limitation && `${this.link.subject} ${limitation}`;
  }

  close(): void {
    this.isClosed = true;
    this.batcher.flush();
    for (const [event, react] of Object.entries(this.events)) this.link.client.off(event, react);
    this.channels.turnOff();
    this.router.close();
    this.keepAlive.stop();
    this.survey.close();
    this.sides.close();
    this.link.close();
  }

  private keepAliveTargets(): KeepAliveTarget[] {
    const { client, isOurs } = this.link;
    const sides = [...this.sides.all];
    const subscribers = [...(isOurs ? [client] : []), ...sides].flatMap(sentinelSubscribersOf);
    const others = [
      ...sides.map((redis) => ({ redis, ping: () => redis.ping() })),
      ...subscribers.map(sentinelSubscriberTarget),
    ];
    if (isCluster(client)) return others;
    const onUnanswered = (): void => this.warnOfSilence();
    return [{ redis: client, mayBlock: true, ping: () => client.ping(), onUnanswered }, ...others];
  }

  private onReady(): void {
    this.isFirstConnection = false;
    this.isInHandshake = false;
    this.survey.run();
    this.keepAlive.start();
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
      `refuses the credentials in your client's options (${text}), so waiters poll, and no ` +
        'lock is granted where there are replicas. When you call auth(), set options.password on the client too.',
    );
  }

  private warnIfUnreachable(): void {
    if (!this.isFirstConnection) return;
    this.isFirstConnection = false;
    this.warnOnce(`cannot be reached${this.link.cause}. Calls that need a lock fail until it can.`);
  }

  private warnOfSilence(): void {
    if (this.link.isOurs || (this.link.client as Redis).options.socketTimeout !== undefined) return;
    this.warnOnce(
      'does not answer on your client, whose connection may have been dropped. ' +
        'Give the client a socketTimeout, so that ioredis replaces such a connection.',
    );
  }
}
