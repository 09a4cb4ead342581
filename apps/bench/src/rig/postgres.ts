import pg from 'pg';
import { startPostgresServer } from '#scripts/postgres-server';
import { medianMs, startServers, type Servers, type Topology } from './servers.js';
import { openSlowLink } from './slow-link.js';

/** Durability is left at its defaults. */
const SETTINGS = [
  // Eight processes have a pool each.
  'max_connections=200',
  // Each try of Verrou's on a held lock is an error, and logging them all would slow it.
  'log_min_messages=log',
];
const OPTIONS = { args: SETTINGS.flatMap((setting) => ['-c', setting]) };

async function withClient<T>(url: string, use: (client: pg.Client) => Promise<T>): Promise<T> {
  const client = new pg.Client(url);
  await client.connect();
  return use(client).finally(() => client.end());
}

/** A PostgreSQL for the locks, and a Redis so that the guarded work is that of the Redis rows. */
export async function startPostgresServers(topology: Topology): Promise<Servers> {
  const postgres = await startPostgresServer(OPTIONS);
  const redis = await startServers('single').catch(async (error: unknown) => {
    await postgres.stop();
    throw error;
  });
  const link = topology === 'slow-link' ? await openSlowLink(postgres.port, 1) : undefined;
  const { port } = link ?? postgres;
  const postgresUrl = Object.assign(new URL(postgres.url), { port }).href;
  return {
    ...redis,
    address: { port, postgresUrl },
    pingMs: () => withClient(postgresUrl, (client) => medianMs(() => client.query('SELECT 1'))),
    async stop() {
      link?.close();
      await Promise.all([postgres.stop(), redis.stop()]);
    },
  };
}

/** Asks a server, so that a report cannot claim a durability that was not in force. */
export async function postgresVersion(): Promise<string> {
  const server = await startPostgresServer(OPTIONS);
  const text = `SELECT format('PostgreSQL %s (fsync %s, synchronous_commit %s)',
    current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit'))`;
  const { rows } = await withClient(server.url, (client) =>
    client.query<{ format: string }>(text),
  ).finally(() => server.stop());
  return rows[0]!.format;
}
