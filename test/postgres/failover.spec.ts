import { LockUnavailableError } from 'nestjs-rlock/core';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { connectToPostgres } from '../support/postgres-clients.js';
import { startStandby } from '../support/postgres-standby.js';
import { startPostgres } from '../support/postgres.js';
import { until } from '../support/until.js';

const TICK = Date.UTC(2020, 0);

/** A primary whose standby has the table. Each has a client. */
async function startPair() {
  const primary = await startPostgres();
  const url = await startStandby(primary);
  const standby = new pg.Pool({ connectionString: url });
  const before = connectToPostgres(primary.url);
  const after = connectToPostgres(url);
  onTestFinished(() => after.close().then(() => standby.end()));
  await before.ping();
  await until(
    async () => (await standby.query(`SELECT to_regclass('rlock_records') AS it`)).rows[0].it,
  );

  /** Writes on the primary, which then dies. Gives what the promoted standby knows of that. */
  async function failOver() {
    const held = await before.getFencedLock('ledger').lock();
    const { fencingToken } = held;
    await held.detach({ leaseTime: '10m' });
    await before.getJob('report').run(TICK, () => {});
    await before.close();
    await primary.kill();
    await standby.query('SELECT pg_promote()');
    const second = await after.getFencedLock('ledger').tryLock();
    const { ran } = await after.getJob('report').run(TICK, () => {});
    return { fencingToken, second, ran };
  }
  return { primary, standby, url, failOver };
}

it('keeps a lock and a tick through a synchronous failover, and grants nothing on a standby', async () => {
  const { primary, url, failOver } = await startPair();
  await using onStandby = connectToPostgres(url, { commandTimeout: 500 });
  await expect(onStandby.getLock('a').tryLock()).rejects.toBeInstanceOf(LockUnavailableError);

  await primary.query(`ALTER SYSTEM SET synchronous_standby_names = '*'`);
  await primary.query('SELECT pg_reload_conf()');
  await until(
    async () =>
      (await primary.query(`SELECT FROM pg_stat_replication WHERE sync_state = 'sync'`)).length,
  );
  expect(await failOver()).toMatchObject({ second: null, ran: false });
});

it('loses both if the standby lags, and then gives the second holder a higher token', async () => {
  const { primary, standby, failOver } = await startPair();
  await standby.query(`ALTER SYSTEM SET primary_conninfo = ''`);
  await standby.query('SELECT pg_reload_conf()');
  await until(async () => (await primary.query('SELECT FROM pg_stat_replication')).length === 0);
  const { fencingToken, second, ran } = await failOver();
  expect([second!.fencingToken > fencingToken, ran]).toEqual([true, true]);
});
