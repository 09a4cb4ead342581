import { randomUUID } from 'node:crypto';
import { expect, it } from 'vitest';
import type { Options, TestClient } from '../../support/clients.js';
import { eventually } from '../../support/eventually.js';
import type { FaultProxy } from '../../support/fault-proxy.js';
import { until } from '../../support/until.js';
import type { Kind, Leased } from './kinds.js';
import type { NetworkWorld, World } from './world.js';

/** A lease that tests wait out, and that may lapse early on a busy machine. */
export const LEASE = 2400;

/** One replica: its client, the lock on trial, and the lock that this keeps out. */
export interface Replica<Lock> {
  readonly locks: TestClient;
  readonly lock: Lock;
  readonly rival: Lock;
}

/** One test's corner of a world. */
export class Scene<Lock extends Leased = Leased, Place extends World = World> {
  readonly name = randomUUID();
  private readonly clients: TestClient[] = [];
  private readonly proxies: FaultProxy[] = [];

  constructor(
    readonly world: Place,
    private readonly kind: Kind<Lock>,
  ) {}

  replica(options: Options = {}): Promise<Replica<Lock>> {
    return this.admit(this.world.connect({ ...this.kind.options, ...options }));
  }

  /** A replica whose every link to the server can be struck. */
  async replicaByProxy(this: Scene<Lock, NetworkWorld>, options: Options = {}) {
    const { locks, proxies } = await this.world.connectByProxy({
      ...this.kind.options,
      ...options,
    });
    this.proxies.push(...proxies);
    return { ...(await this.admit(locks)), link: new Links(proxies) };
  }

  async erase(): Promise<void> {
    await this.world.erase(this.name);
    await this.kind.prepare?.(this.clients.at(-1)!, this.name);
  }

  /** Checked with the clients still open, since closing would drop their subscriptions. */
  async expectNothingLeft(): Promise<void> {
    await eventually(() => this.world.leftovers(this.name), []);
  }

  async close(): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close()));
    await Promise.all(this.proxies.map((proxy) => proxy.stop()));
  }

  private async admit(locks: TestClient): Promise<Replica<Lock>> {
    const { kind, name } = this;
    this.clients.push(locks);
    await until(() => locks.ping().then(() => true));
    await kind.prepare?.(locks, name);
    const lock = kind.open(locks, name);
    return { locks, lock, rival: kind.openRival?.(locks, name) ?? lock };
  }
}

/** All of one replica's links, struck together. */
export class Links {
  constructor(private readonly proxies: readonly FaultProxy[]) {}

  /** Runs `call` while the reply to the next operation is lost, so that it is sent again. */
  async losingReply<T>(call: () => Promise<T>): Promise<T> {
    const dropped = Promise.race(this.proxies.map((proxy) => proxy.dropNextReply()));
    const [result] = await Promise.all([call(), dropped]);
    this.resume();
    return result;
  }

  /** Resolves once the server has run an operation whose reply is held back until `resume`. */
  holdReplies(): Promise<void> {
    return Promise.race(this.proxies.map((proxy) => proxy.holdReplies(proxy.operations).reached));
  }

  silence(): void {
    for (const proxy of this.proxies) proxy.silence();
  }

  refuse(): void {
    for (const proxy of this.proxies) proxy.refuse();
  }

  resume(): void {
    for (const proxy of this.proxies) proxy.resume();
  }
}

export type Case<Lock extends Leased = Leased, Place extends World = World> = (
  title: string,
  test: (scene: Scene<Lock, Place>) => Promise<void>,
) => void;

/** Like `it`, in a scene of its own, which must end with no key or subscription left. */
export function casesOf<Lock extends Leased, Place extends World>(
  world: () => Place,
  kind: Kind<Lock>,
): Case<Lock, Place> {
  return (title, test) =>
    it.concurrent(title, async () => {
      const scene = new Scene(world(), kind);
      try {
        await test(scene);
        await scene.expectNothingLeft();
      } finally {
        await scene.close();
      }
    });
}

export async function expectBusy(lock: Leased): Promise<void> {
  expect(await lock.tryLock()).toBeNull();
}

/** It may wait: a release reaches the last of a RedLock's nodes after its caller has returned. */
export async function expectFree(lock: Leased): Promise<void> {
  expect(await lock.withLock({ waitTime: 15_000 }, () => 'entered')).toBe('entered');
}
