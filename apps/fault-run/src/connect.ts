import { Cluster, Redis } from 'ioredis';
import type {
  createLockClient,
  currentLock,
  LockClient,
  LockClientOptions,
} from 'nestjs-rlock/core';
import type { postgresStore } from 'nestjs-rlock/postgres';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export type Endpoint =
  | { readonly type: 'single' | 'url'; readonly server: Address }
  | {
      readonly type: 'sentinel';
      readonly name: string;
      readonly sentinels: Address[];
      /** Whether the app brings a client with ioredis's defaults, which hears of no failover. */
      readonly isAppsClient: boolean;
    }
  | { readonly type: 'cluster'; readonly seeds: Address[] }
  | { readonly type: 'red'; readonly nodes: Address[] }
  | { readonly type: 'postgres'; readonly server: Address; readonly url: string };

/** The options in which set-ups differ. */
export interface ClientOptions extends Pick<LockClientOptions, 'wakeUp' | 'fencing' | 'replicas'> {
  readonly outageTimeout?: number;
  readonly shutdownTimeout?: number;
}

/** Today's library, or an earlier release of it. */
export interface Library {
  readonly createLockClient: typeof createLockClient;
  readonly currentLock: typeof currentLock;
  /** Loaded only where it is used. */
  readonly postgresStore?: typeof postgresStore;
}

/** Plain data, so that it can be handed to a worker. */
export interface ClientSettings {
  readonly endpoint: Endpoint;
  /** From a server's `host:port` to the proxy that stands before it. */
  readonly routes: Record<string, Address>;
  readonly options: ClientOptions;
}

export interface Connection {
  readonly client: LockClient;
  close(): Promise<void>;
}

/** The watchdog's lease, and the longest fixed one. Short, so that a fault can outlast it. */
export const LEASE_MS = 900;
export const SHUTDOWN_TIMEOUT_MS = LEASE_MS;

export function connect(library: Library, settings: ClientSettings): Connection {
  const { endpoint, routes, options } = settings;
  const via = (server: Address): Address => routes[`${server.host}:${server.port}`] ?? server;
  const open = (
    servers: Pick<LockClientOptions, 'redis' | 'nodes' | 'store'>,
    own?: Redis | Cluster,
  ): Connection => {
    const client = library.createLockClient({
      ...servers,
      shutdownTimeout: SHUTDOWN_TIMEOUT_MS,
      ...options,
      watchdogTimeout: LEASE_MS,
      commandTimeout: (LEASE_MS * 2) / 3,
      // Every loss is in the history already.
      logger: { warn() {} },
    });
    return { client, close: () => client.close().finally(() => own?.disconnect()) };
  };

  switch (endpoint.type) {
    case 'single':
      return open({ redis: via(endpoint.server) });
    case 'url': {
      const { host, port } = via(endpoint.server);
      return open({ redis: `redis://${host}:${port}` });
    }
    case 'sentinel': {
      const redis = { name: endpoint.name, sentinels: endpoint.sentinels.map(via), natMap: routes };
      if (!endpoint.isAppsClient) return open({ redis });
      const own = new Redis(redis).on('error', () => {});
      return open({ redis: own }, own);
    }
    case 'cluster': {
      const own = new Cluster(endpoint.seeds.map(via), { natMap: routes }).on('error', () => {});
      return open({ redis: own }, own);
    }
    case 'red':
      return open({ redis: via(endpoint.nodes[0]!), nodes: endpoint.nodes.map(via) });
    case 'postgres': {
      const url = Object.assign(new URL(endpoint.url), { port: via(endpoint.server).port });
      return open({ store: library.postgresStore!(url.href) });
    }
  }
}
