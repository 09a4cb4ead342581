import {
  startPostgresServer,
  type PostgresProcess,
  type PostgresServerOptions,
} from '#scripts/postgres-server';
import { stopAtEnd } from './cleanup.js';

export type PostgresServer = PostgresProcess;

/** Starts an empty PostgreSQL; connect to its `url`. It stops with the spec file at the latest. */
export async function startPostgres(options: PostgresServerOptions = {}): Promise<PostgresServer> {
  const server = await startPostgresServer({ args: ['-c', 'fsync=off', ...(options.args ?? [])] });
  return { ...server, stop: stopAtEnd(() => server.stop()) };
}
