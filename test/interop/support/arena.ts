import { randomUUID } from 'node:crypto';
import { createLockClient, type LockClient } from 'nestjs-rlock/core';
import { until } from '../../support/until.js';
import type { JavaObject, Jvm } from './jvm.js';
import type { Servers } from './servers.js';

/** Far longer than a test may run, so that no lapsing lease can stand in for a message. */
export const LONG_LEASE = 600_000;
/** Short enough to outwait, and long enough for a renewal to be on time on a busy machine. */
export const SHORT_LEASE = 4_500;
export const PAST_THE_LEASE = SHORT_LEASE + 1_500;
export const MILLISECONDS = 'MILLISECONDS';

/** Equal settings share a client; `id` asks for one apart. */
export interface ClientSettings {
  readonly id?: string;
  readonly watchdogTimeout?: number;
}

export const newName = () => `shared:${randomUUID()}`;

/** One version of Redisson and this library, on the same Redis. */
export class Arena {
  private readonly clients = new Map<string, LockClient>();

  constructor(
    readonly jvm: Jvm,
    readonly servers: Servers,
  ) {}

  get redis() {
    return this.servers.admin;
  }

  /** A `RedissonClient`, seen from a new thread. */
  java(settings?: ClientSettings): JavaObject {
    return this.jvm.thread().get('client', this.javaSettings(settings));
  }

  javaSettings({ id = '', watchdogTimeout = LONG_LEASE }: ClientSettings = {}) {
    return { id, watchdogTimeout, url: this.servers.url, cluster: this.servers.cluster };
  }

  node({ id = '', watchdogTimeout = LONG_LEASE }: ClientSettings = {}): LockClient {
    const key = `${id} ${watchdogTimeout}`;
    const client =
      this.clients.get(key) ??
      createLockClient({
        redis: this.servers.source(),
        watchdogTimeout,
        commandTimeout: 20_000,
        shutdownTimeout: 1,
        logger: { warn() {} },
      });
    this.clients.set(key, client);
    return client;
  }

  /** Waits until a Node caller listens on Redisson's channel and has made its try after that. */
  async untilNodeListens(name: string, settings?: ClientSettings): Promise<void> {
    await until(async () => (await this.servers.channelsOf(name)).length > 0);
    await this.node(settings).ping();
  }

  async close(): Promise<void> {
    await Promise.all([...this.clients.values()].map((client) => client.close()));
  }
}
