import {
  type Address,
  connect,
  type NatMap,
  type Options,
  type TestClient,
} from '../../support/clients.js';
import type { FaultProxy } from '../../support/fault-proxy.js';
import { keysOf, leftoversOf } from '../../support/leftovers.js';
import { range } from '../../support/promises.js';
import { type RedisProxy, startProxy } from '../../support/proxy.js';
import { type RedisServer, startRedis } from '../../support/redis-server.js';

/** Where locks are kept. Tests share one, each under a name of its own. */
export interface World {
  connect(options: Options): TestClient;
  /** Removes what is held under `name` and tells nobody, as an eviction would. */
  erase(name: string): Promise<void>;
  leftovers(name: string): Promise<string[]>;
  /** Makes a job's record what it would be if the store's clock had been ahead when it was written. */
  postdateJob(name: string, ms: number): Promise<void>;
}

/** A world on a server, whose links can be struck and which other processes can join. */
export interface NetworkWorld extends World {
  readonly address: Address | { readonly postgres: string };
  connectByProxy(options: Options): Promise<{ locks: TestClient; proxies: FaultProxy[] }>;
}

export class RedisWorld implements NetworkWorld {
  private constructor(
    private readonly locate: (natMap?: NatMap) => Address['redis'],
    private readonly primaries: readonly RedisServer[],
    private readonly nodes: readonly RedisServer[],
  ) {}

  /** `locate` gives the deployment's address, by way of proxies if it is given a map of them. */
  static async around(primaries: readonly RedisServer[], locate: RedisWorld['locate']) {
    return new RedisWorld(locate, primaries, await Promise.all(range(3).map(() => startRedis())));
  }

  get address(): Address {
    return { redis: this.locate(), nodes: this.nodes.map(({ url }) => url) };
  }

  connect(options: Options): TestClient {
    return connect(this.address, options);
  }

  async connectByProxy(options: Options): Promise<{ locks: TestClient; proxies: RedisProxy[] }> {
    const [main, nodes] = await Promise.all(
      [this.primaries, this.nodes].map((servers) => Promise.all(servers.map(startProxy))),
    );
    const natMap = Object.fromEntries(
      main!.map(({ target, host, port }) => [`${target.host}:${target.port}`, { host, port }]),
    );
    const address = { redis: this.locate(natMap), nodes: nodes!.map(({ url }) => url) };
    return { locks: connect(address, options), proxies: [...main!, ...nodes!] };
  }

  async erase(name: string): Promise<void> {
    for (const server of [...this.primaries, ...this.nodes]) {
      for (const key of await keysOf([server], `*${name}*`)) await server.admin.del(key);
    }
  }

  leftovers(name: string): Promise<string[]> {
    return leftoversOf([...this.primaries, ...this.nodes], `*${name}*`);
  }

  async postdateJob(name: string, ms: number): Promise<void> {
    const later = (time: string | undefined) => String(Number(time) + ms);
    for (const { admin } of this.primaries) {
      for (const key of await admin.keys(`*${name}*`)) {
        for (const [field, value] of Object.entries(await admin.hgetall(key))) {
          if (['tick', 'since', 'queued'].includes(field))
            await admin.hset(key, field, later(value));
          if (!field.startsWith('run:')) continue;
          const parts = value.split(' ').map((it, at) => (at === 2 || at === 3 ? later(it) : it));
          await admin.hset(key, field, parts.join(' '));
        }
      }
    }
  }
}
