import { Cluster, type RedisOptions } from 'ioredis';
import { createLockClient, type LockClient, type LockClientOptions } from 'nestjs-rlock/core';

export type Options = Partial<LockClientOptions>;
export type NatMap = Record<string, { host: string; port: number }>;

/** Where a Redis deployment is, as plain data that a worker process can be given. */
export interface Address {
  readonly redis:
    string | RedisOptions | { seeds: { host: string; port: number }[]; natMap?: NatMap };
  readonly nodes?: readonly string[];
}

/** Far longer than any test, so that no lease or time-out can rescue one. */
export const AGES = 600_000;

/** A short lease that must not lapse. Renewed a third of the way in, it outlasts a 2 s pause. */
export const STURDY_LEASE = 3600;

export interface TestClient extends LockClient {
  /** What it has logged. */
  readonly warnings: string[];
}

/** Defaults under which a busy machine causes no failure, and closing does not wait. */
export function testOptions(options: Options, warnings: string[]) {
  const logger = { warn: (message: string) => void warnings.push(message) };
  return { watchdogTimeout: AGES, commandTimeout: 20_000, shutdownTimeout: 0, logger, ...options };
}

/** Closing it also closes the `Cluster` that was made for it. */
export function connect({ redis, nodes }: Address, options: Options = {}): TestClient {
  const warnings: string[] = [];
  const source =
    typeof redis === 'object' && 'seeds' in redis
      ? new Cluster(redis.seeds, { natMap: redis.natMap }).on('error', () => {})
      : redis;
  const client = createLockClient({ redis: source, nodes, ...testOptions(options, warnings) });
  const close = client.close.bind(client);
  return Object.assign(client, {
    warnings,
    async close() {
      await close();
      if (source instanceof Cluster) source.disconnect();
    },
  });
}
