import { chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onFreePort, removeOnExit, startServer } from '#scripts/children';
import { unprivilegedUser } from '#scripts/postgres-server';
import { stopAtEnd } from './cleanup.js';
import { atPort } from './postgres.js';
import { type Endpoint, pathOf } from './real-proxies.js';

const host = '127.0.0.1';

export interface PgBouncer extends Endpoint {
  stop(): Promise<void>;
}

/**
 * PgBouncer in transaction mode, in front of every database of the server at `url`, for that URL's
 * user. `settings` go into its `[pgbouncer]` section. It stops with the spec file at the latest.
 * Skip a test that needs it if `lacks('pgbouncer')`.
 */
export async function startPgBouncer(
  postgres: { readonly url: string },
  settings: Readonly<Record<string, string | number>> = {},
): Promise<PgBouncer> {
  const target = new URL(postgres.url);
  const folder = await mkdtemp(join(tmpdir(), 'rlock-pgbouncer-'));
  const cancelRemoval = removeOnExit(folder);
  const removeFolder = stopAtEnd(() => rm(folder, { recursive: true }).then(cancelRemoval));
  const user = await unprivilegedUser();
  const write = async (name: string, lines: string[]) => {
    await writeFile(join(folder, name), `${lines.join('\n')}\n`);
    if (user) await chown(join(folder, name), user.uid, user.gid);
  };
  if (user) await chown(folder, user.uid, user.gid);
  await write('users', [`"${target.username}" "${target.password}"`]);

  return onFreePort(async (port) => {
    const all = {
      listen_addr: host,
      listen_port: port,
      unix_socket_dir: '',
      auth_type: 'plain',
      auth_file: 'users',
      pool_mode: 'transaction',
      max_client_conn: 500,
      log_connections: 0,
      log_disconnections: 0,
      ...settings,
    };
    await write('pgbouncer.ini', [
      '[databases]',
      `* = host=${target.hostname} port=${target.port}`,
      '[pgbouncer]',
      ...Object.entries(all).map(([name, value]) => `${name} = ${value}`),
    ]);
    const server = await startServer(pathOf('pgbouncer') ?? 'pgbouncer', ['pgbouncer.ini'], {
      ...user,
      cwd: folder,
      ready: /process up/,
    });
    const stop = stopAtEnd(() => server.stop().then(removeFolder));
    return { host, port, url: atPort(postgres.url, port), stop };
  });
}
