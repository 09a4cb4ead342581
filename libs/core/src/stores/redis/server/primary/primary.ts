import type { Redis } from 'ioredis';
import type { Settings } from '../../../../model/settings.js';
import { closedError } from '../../../../model/claim.js';
import { realClock } from '../../../../time/clock.js';
import { connectionTimers, type Timer } from '../../../../time/deadline-queue.js';
import { databaseOf } from '../driver/internals.js';
import { Link } from '../link.js';
import type { SideConnections } from '../side-connections.js';
import { Confirmer } from './confirmer.js';
import { DataLossWatch } from './data-loss.js';
import type { ServerInfo } from './info.js';
import { lookUpPrimary } from './look-up.js';
import { Monitor, type Visibility } from './monitor.js';

const READ_EVERY_MS = 1000;
/** While a server is down, every retry of every script would otherwise open a connection. */
const REOPEN_MS = 100;

/** How one primary is reached. */
export interface Route {
  /** The client's own connection, unless scripts must not use it. */
  readonly main: Link | undefined;
  /** Opens another, which ends for good when it drops. */
  connect(): Redis;
  recordKey(): string | undefined;
  /** The connection has failed, so the primary may be another server by now. */
  refresh(): void;
}

/** What the primaries of one deployment share. */
export interface Deployment {
  readonly settings: Settings;
  readonly sides: SideConnections;
  visibility(): Visibility;
  warnOnce(warning: string): void;
  /** Recent writes may be lost: commands may reach another server now, or this one has lost keys. */
  onLeasesInDoubt(): void;
  /** Scripts reach another server than before, which subscriptions may not. */
  onNewServer(): void;
  /** The user's own client has not answered a command that nothing stood before. */
  onSilence(): void;
}

/** The server that has some of the locks: the connection to it, and what makes its answers safe. */
export class Primary {
  readonly monitor: Monitor;
  readonly confirmer: Confirmer;
  private current: Link;
  private openedAt = -Infinity;
  private hasBeenReady = false;
  private timer: Timer | undefined;
  private isClosed = false;

  /** `losses` is that of the server which it replaces, if that had another address. */
  constructor(
    private readonly route: Route,
    private readonly deployment: Deployment,
    readonly losses = new DataLossWatch(deployment.settings.eviction === 'ignore'),
  ) {
    const { settings, sides } = deployment;
    const link = (): Link => this.link;
    this.monitor = new Monitor(
      {
        link,
        visibility: () => deployment.visibility(),
        recordKey: () => route.recordKey(),
        lookUp: (runId) => {
          const like = (route.main ?? this.current).client as Redis;
          return lookUpPrimary(sides, like, runId, settings.commandTimeoutMs);
        },
        onReading: (info, socket) => this.confirmer.countByOffset(info, socket),
        onChange: (info) => this.onChange(info),
        onDataLoss: () => deployment.onLeasesInDoubt(),
        onNewServer: () => {
          deployment.onLeasesInDoubt();
          if (this.current !== route.main) deployment.onNewServer();
        },
        onUnanswered: (wasBlocked) => this.onUnanswered(wasBlocked),
        onReplaced: () => this.reroute('READONLY'),
      },
      losses,
      settings.commandTimeoutMs,
      settings.replicas === undefined,
    );
    const onDemoted = (text: string): void => this.reroute(text);
    const onNoWait = (text: string): void => this.warnOfNoWait(text);
    this.confirmer = new Confirmer({ link, onDemoted, onNoWait }, this.monitor, losses, settings);
    this.current = route.main ?? this.openLink();
  }

  /** Where its scripts go. They all share one connection, which keeps them in order. */
  get link(): Link {
    const { current, route } = this;
    if (this.isClosed || this.isFit(current)) return current;
    // A change of connection alone is no sign of a failover.
    if (current === route.main) this.hasBeenReady = false;
    this.dropSideLink();
    route.refresh();
    return (this.current = this.openLink());
  }

  /** How many commands await their answers. */
  get load(): number {
    return this.current.load;
  }

  start(): void {
    const { main } = this.route;
    main?.client.on('ready', this.onMainReady).on('end', this.dropSideLink);
    if (main?.socket) this.onMainReady();
    this.readLater();
  }

  /** It is now known whether INFO can be trusted here. */
  onSurveyed(): void {
    void this.monitor.read();
    this.confirmer.review();
  }

  /** Redis has answered `text`, so this may no longer be the primary. */
  reroute(text: string): void {
    this.route.refresh();
    for (const link of new Set([this.current, this.route.main])) link?.reroute(text);
  }

  /** Ends its connection. What is under way is sent again, to the server that has the slot now. */
  retire(): void {
    this.stop();
    this.dropSideLink();
    this.confirmer.close();
  }

  close(): void {
    this.stop();
    this.confirmer.close(closedError());
    if (this.current !== this.route.main) this.current.close();
  }

  private stop(): void {
    this.isClosed = true;
    connectionTimers.cancel(this.timer);
    this.route.main?.client.off('ready', this.onMainReady).off('end', this.dropSideLink);
  }

  private isFit(link: Link): boolean {
    const { main } = this.route;
    if (main?.isOurs) return true;
    // The user has yet to connect the client, or has closed it.
    if (main?.client.status === 'wait' || main?.client.status === 'end') return true;
    // WAIT blocks its connection, which must not be one that the app's commands use.
    if (link === main) return this.confirmer.required === 0;
    if (link.client.status === 'end') return realClock.now() < this.openedAt + REOPEN_MS;
    return !main || databaseOf(main.client) === databaseOf(link.client);
  }

  private openLink(): Link {
    this.openedAt = realClock.now();
    const client = this.route.connect();
    const link = new Link({ client, isOurs: true, isReplaced: true });
    client.on('ready', () => this.onReady(link));
    return link;
  }

  private readonly onMainReady = (): void => this.onReady(this.route.main!);

  private readonly dropSideLink = (): void => {
    const { client } = this.current;
    if (this.current !== this.route.main && client.status !== 'end') client.disconnect();
  };

  /** Any connection after the first may lead to another server. */
  private onReady(link: Link): void {
    if (link !== this.current) return;
    if (this.hasBeenReady) this.deployment.onLeasesInDoubt();
    this.hasBeenReady = true;
    void this.monitor.read();
  }

  private onChange(info: ServerInfo | undefined): void {
    if (this.isClosed) return;
    this.confirmer.review();
    if (!info?.evictionPolicy) return;
    const outcome =
      this.deployment.settings.eviction === 'ignore'
        ? 'so it can evict a held lock and let a second holder in'
        : 'so it will grant no lock while it is nearly full';
    this.deployment.warnOnce(
      `has maxmemory-policy ${info.evictionPolicy}, ${outcome}. ` +
        'Set maxmemory-policy noeviction, or keep locks on another server.',
    );
  }

  private readLater(): void {
    this.timer = connectionTimers.after(READ_EVERY_MS, () => {
      this.readLater();
      // Asking for the link replaces one that has ended, so that idle holders hear of a restart.
      if (this.link.socket) this.monitor.readIfDue();
    });
  }

  private onUnanswered(wasBlocked: boolean): void {
    if (this.isClosed) return;
    // A frozen primary sends no redirection when its replica takes over.
    this.route.refresh();
    if (!wasBlocked && !this.current.isOurs && this.current.socket) this.deployment.onSilence();
  }

  private warnOfNoWait(text: string): void {
    this.deployment.warnOnce(
      `has replicas and refuses WAIT (${text}), so a failover can let a second holder in. ` +
        'Grant +wait. If the service has no WAIT, set replicas: { count: 0 } to say so.',
    );
  }
}
