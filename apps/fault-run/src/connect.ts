import { Cluster } from 'ioredis';
import { createLockClient, type LockClient, type LockClientOptions } from 'nestjs-rlock/core';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export type Endpoint =
  | { readonly type: 'single'; readonly server: Address }
  | { readonly type: 'sentinel'; readonly name: string; readonly sentinels: Address[] }
  | { readonly type: 'cluster'; readonly seeds: Address[] }
  | { readonly type: 'red'; readonly nodes: Address[] };

/** Plain data, so that it can be handed to a worker. */
export interface ClientSettings {
  readonly endpoint: Endpoint;
  /** From a server's `host:port` to the proxy that stands before it. */
  readonly routes: Record<string, Address>;
  readonly replicas: number | undefined;
}

export interface Connection {
  readonly client: LockClient;
  close(): Promise<void>;
}

/** The watchdog's lease, and the longest fixed one. Short, so that a fault can outlast it. */
export const LEASE_MS = 900;

export function connect({ endpoint, routes, replicas }: ClientSettings): Connection {
  const via = (server: Address): Address => routes[`${server.host}:${server.port}`] ?? server;
  const open = (servers: Pick<LockClientOptions, 'redis' | 'nodes'>, own?: Cluster): Connection => {
    const client = createLockClient({
      ...servers,
      replicas: replicas === undefined ? undefined : { count: replicas, timeout: LEASE_MS / 3 },
      watchdogTimeout: LEASE_MS,
      commandTimeout: (LEASE_MS * 2) / 3,
      shutdownTimeout: LEASE_MS,
      // Every loss is in the history already.
      logger: { warn() {} },
    });
    return { client, close: () => client.close().finally(() => own?.disconnect()) };
  };

  switch (endpoint.type) {
    case 'single':
      return open({ redis: via(endpoint.server) });
    case 'sentinel':
      return open({
        // Told of a failover at once, no worker would stay with the old primary.
        redis: {
          name: endpoint.name,
          sentinels: endpoint.sentinels,
          natMap: routes,
          failoverDetector: false,
        },
      });
    case 'cluster': {
      const cluster = new Cluster(endpoint.seeds.map(via), { natMap: routes });
      return open({ redis: cluster.on('error', () => {}) }, cluster);
    }
    case 'red':
      return open({ redis: via(endpoint.nodes[0]!), nodes: endpoint.nodes.map(via) });
  }
}
