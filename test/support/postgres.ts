import pg from 'pg';
import {
  startPostgresServer,
  type PostgresProcess,
  type PostgresServerOptions,
} from '#scripts/postgres-server';
import { stopAtEnd } from './cleanup.js';

export interface StartPostgresOptions extends PostgresServerOptions {
  /** Whether it flushes commits to the disk, as it does by default outside tests. */
  readonly isDurable?: boolean;
}

export interface PostgresServer extends PostgresProcess {
  /** Runs the test's own SQL as the superuser, and gives the rows. It connects again after a restart. */
  query<Row = any>(sql: string, values?: unknown[]): Promise<Row[]>;
}

/** The `application_name` of the connections that `query` uses. */
export const ADMIN = 'test-admin';

/** Starts an empty PostgreSQL; connect to its `url`. It stops with the spec file at the latest. */
export async function startPostgres(options: StartPostgresOptions = {}): Promise<PostgresServer> {
  const { isDurable = false, args = [] } = options;
  const server = await startPostgresServer({
    args: [...(isDurable ? [] : ['-c', 'fsync=off']), ...args],
  });
  const admin = new pg.Pool({ connectionString: server.url, application_name: ADMIN, max: 4 });
  admin.on('error', () => {});
  const stopServer = server.stop.bind(server);

  return Object.assign(server, {
    query: async (sql: string, values?: unknown[]) => (await admin.query(sql, values)).rows,
    stop: stopAtEnd(async () => {
      await stopServer();
      await admin.end();
    }),
  });
}

/** `url` with another port, such as a proxy's. */
export function atPort(url: string, port: number): string {
  return Object.assign(new URL(url), { port: String(port) }).href;
}
