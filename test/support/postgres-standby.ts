import { execFileSync } from 'node:child_process';
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { atPort, type PostgresServer, startPostgres } from './postgres.js';
import { until } from './until.js';

/** Starts a streaming standby, and gives its URL. There is no pg_basebackup, so it copies the files. */
export async function startStandby(primary: PostgresServer): Promise<string> {
  const standby = await startPostgres();
  const folderOf = async (server: PostgresServer): Promise<string> =>
    (await server.query('SHOW data_directory'))[0].data_directory;
  const [from, to] = [await folderOf(primary), await folderOf(standby)];
  await standby.kill();
  rmSync(to, { recursive: true });
  primary.freeze();
  try {
    execFileSync('cp', ['-Rp', from, to]);
  } finally {
    primary.thaw();
  }
  rmSync(join(to, 'postmaster.pid'));
  writeFileSync(join(to, 'standby.signal'), '');
  // `restart` waits for these words, which a standby does not log by itself.
  const settings = `log_line_prefix = 'ready to accept connections '\nprimary_conninfo = '${primary.url}'\n`;
  appendFileSync(join(to, 'postgresql.auto.conf'), settings);
  await standby.restart();
  const streaming = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'";
  await until(async () => (await primary.query(streaming)).length > 0);
  await until(() => standby.log().includes('ready to accept read-only connections'));
  return atPort(primary.url, standby.port);
}
