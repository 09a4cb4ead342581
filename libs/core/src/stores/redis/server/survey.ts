import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { Settings } from '../../../model/settings.js';
import { connectionTimers, type Timer } from '../../../time/deadline-queue.js';
import { isCluster, useBareHandshake } from './driver/internals.js';
import { isDenied, isUnsupported } from './errors.js';
import type { Link } from './link.js';
import { parseInfo } from './primary/info.js';
import type { Visibility } from './primary/monitor.js';
import { askAside } from './probe.js';
import { ask, isFinal, RUN_ID_LUA, type Answer } from './questions.js';
import type { SideConnections } from './side-connections.js';

const RETRY_MS = 1000;
/** Two equal shards pass for one server once in 2^32 surveys. */
const PROBES = 32;
/** How Redis refuses a second connection. twemproxy has other words. */
const REFUSED_BY_REDIS = /max number of clients|WRONGPASS/;

/** Why waiters cannot be woken by messages. */
export type NoChannels = 'denied' | 'unsupported';

export interface Findings {
  /** `visibility` is known. */
  onSurveyed(): void;
  onNoChannels(why: NoChannels): void;
}

/** Finds out what is behind an address. Silent where the endpoint will not say. */
export class Survey {
  /** What the server calls itself, once it has said. Two addresses may lead to one server. */
  runId: string | undefined;
  /** Whether the endpoint has shown that one server has every key. Sentinel names just one. */
  isOneServer: boolean;
  visibility: Visibility;
  /** The latest run. It never rejects. */
  finished: Promise<unknown> = Promise.resolve();
  private probedRunId: string | undefined;
  private isCheckingHandshake = false;
  private retry: Timer | undefined;
  private isClosed = false;

  constructor(
    private readonly link: Link,
    private readonly sides: SideConnections,
    private readonly settings: Settings,
    private readonly checkChannel: string,
    private readonly findings: Findings,
  ) {
    this.isOneServer = this.isSentinel;
    this.visibility = this.isSentinel || isCluster(link.client) ? 'visible' : 'unknown';
  }

  get isSentinel(): boolean {
    const { client } = this.link;
    return !isCluster(client) && Boolean(client.options.sentinels);
  }

  /** Runs on every connection, since it may lead to another server. */
  run(): void {
    connectionTimers.cancel(this.retry);
    if (this.isClosed || this.link.client.status !== 'ready') return;
    this.finished = Promise.all([this.checkServers(), this.checkChannels()]).then((answered) => {
      if (answered.every(Boolean) || this.isClosed) return;
      connectionTimers.cancel(this.retry);
      this.retry = connectionTimers.after(RETRY_MS, () => this.run());
    });
  }

  /**
   * Our client was cut off in its handshake. If a proxy does that for INFO, it goes without.
   * Gives whether the next handshake may fare better.
   */
  async checkHandshake(client: Redis): Promise<boolean> {
    if (this.isSentinel) return false;
    if (this.isCheckingHandshake) return true;
    this.isCheckingHandshake = true;
    const { refusal } = await askAside(this.sides, client, 'info', [], this.timeoutMs);
    const needsBareHandshake = isUnsupported(refusal ?? '');
    if (needsBareHandshake) useBareHandshake(client);
    this.isCheckingHandshake = false;
    return needsBareHandshake;
  }

  close(): void {
    this.isClosed = true;
    connectionTimers.cancel(this.retry);
  }

  private get timeoutMs(): number {
    return this.settings.commandTimeoutMs;
  }

  /** Each check gives whether the endpoint answered. */
  private async checkServers(): Promise<boolean> {
    if (isCluster(this.link.client)) return true;
    const answer = await this.ask('info', []);
    if (!isFinal(answer)) return false;
    const info = typeof answer.reply === 'string' ? parseInfo(answer.reply) : undefined;
    this.runId = info?.runId;
    if (this.isSentinel || (this.runId && this.runId === this.probedRunId)) return true;
    this.isOneServer = false;
    this.probedRunId = undefined;
    if (this.runId) return this.probe(this.runId);
    this.conclude(info ? 'visible' : 'hidden');
    return true;
  }

  /**
   * A proxy may pass INFO on to one of its shards, so the answer proves nothing. This asks where
   * scripts with random keys run. Each has two keys, for the endpoints that answer CROSSSLOT.
   */
  private async probe(runId: string, isSecond = false): Promise<boolean> {
    const key = (): string => `${this.link.checkKey}:${randomUUID()}`;
    const answers = await Promise.all(
      Array.from({ length: PROBES }, () =>
        ask(this.link, 'eval', [RUN_ID_LUA, '2', key(), key()], this.timeoutMs),
      ),
    );
    if (!answers.every(isFinal) || runId !== this.runId) return false;
    const shards = new Set(answers.flatMap(({ reply }) => reply ?? []));
    // A restart or a failover during the probe looks like two shards, but only once.
    if (shards.size > 1 && !isSecond) return this.probe(runId, true);
    this.probedRunId = runId;
    this.isOneServer = answers.every(({ reply }) => reply === runId);
    // A script publishes on its own shard, and a subscriber may be on any.
    if (shards.size > 1 && !this.settings.polls) this.findings.onNoChannels('unsupported');
    this.conclude(shards.size > 1 ? 'hidden' : 'visible');
    return true;
  }

  private async checkChannels(): Promise<boolean> {
    if (this.settings.polls) return true;
    const answer = await this.ask('publish', [this.checkChannel, '2']);
    if (isDenied(answer.refusal ?? '')) this.findings.onNoChannels('denied');
    else if (isUnsupported(answer.refusal ?? '')) this.findings.onNoChannels('unsupported');
    return isFinal(answer);
  }

  /** A connection that passed ioredis's ready check, which is INFO, does not lead to twemproxy. */
  private async ask(name: string, args: string[]): Promise<Answer> {
    const { client } = this.link;
    if (!isCluster(client) && !this.isSentinel && !client.options.enableReadyCheck) {
      const answer = await askAside(this.sides, client, name, args, this.timeoutMs);
      if (!REFUSED_BY_REDIS.test(answer.connectionError ?? '')) return answer;
    }
    return ask(this.link, name, args, this.timeoutMs);
  }

  private conclude(visibility: Visibility): void {
    this.visibility = visibility;
    this.findings.onSurveyed();
  }
}
