import { startPostgresProxy } from '../../../../test/support/postgres-proxy.js';
import { liveRows } from '../../../../test/support/postgres-rows.js';
import { ADMIN, startPostgres, type PostgresServer } from '../../../../test/support/postgres.js';
import { until } from '../../../../test/support/until.js';
import type { Backend } from './backend.js';
import { addressOf, freeze, type Deployment } from './deployments.js';
import { outage, outageMs } from './worker-faults.js';

/** One PostgreSQL with its default settings, so a commit is on the disk before it is answered. */
export async function postgres(): Promise<Deployment> {
  const server = await startPostgres({ isDurable: true });
  return {
    endpoint: { type: 'postgres', server: addressOf(server), url: server.url },
    servers: [server],
    backend: postgresBackend(server),
    faults: {
      async 'crash and restart'({ random }) {
        await server.kill();
        // Holds can outlast a restart that comes at once.
        if (random.chance(0.5)) await outage(random);
        await server.restart();
      },
      'frozen server': ({ random }) => freeze([server], random),
    },
    stop: () => server.stop(),
  };
}

function postgresBackend(server: PostgresServer): Backend {
  /** Tries until it has run, since the server may be down. */
  const run = (sql: string): Promise<unknown> =>
    until(() => server.query(sql), { timeout: 45_000 });
  return {
    faults: {
      'terminated backends': () =>
        run(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
          WHERE backend_type = 'client backend' AND application_name <> '${ADMIN}'`),

      /** As by a migration. Writes that their clients have given up run when it ends. */
      'locked table'(random) {
        const mode = random.pick(['SHARE', 'ACCESS EXCLUSIVE']);
        const seconds = outageMs(random) / 1000;
        return run(`DO $$ BEGIN
          LOCK TABLE rlock_records IN ${mode} MODE; PERFORM pg_sleep(${seconds});
        END $$`);
      },
    },
    async leftovers() {
      const rows = await until(() => liveRows(server));
      return rows.map(({ key, ...rest }) => ({ type: 'row', name: key, ...rest }));
    },
    startProxy: () => startPostgresProxy(server),
  };
}
