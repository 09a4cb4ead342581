// What a PostgreSQL's settings, and this user's rights, mean for locks.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { LockClient } from '../../../core/src/index.js';
import { messageOf } from '../../../core/src/internal.js';
import type { PostgresStore } from '../../../postgres/src/postgres-store.js';
import type { Invocation } from '../arguments.js';
import { lacksTable } from '../connect-postgres.js';
import { tryLocking } from './access-checks.js';
import { fail, type Finding, ok, type Result, unknown, warn } from './finding.js';
import { judgeClock, timeRoundTrip } from './time-checks.js';

const CREATE = 'Create it with the SQL from postgresSchema(), or check --table.';

export async function examinePostgres(
  store: PostgresStore,
  locks: LockClient,
  { url, timeoutMs }: Invocation,
): Promise<Result[]> {
  const checks: Record<string, () => Promise<Finding>> = {
    locking: () => checkLocking(store, locks),
    table: () => checkTable(store),
    persistence: () => checkPersistence(store),
    standbys: () => checkStandbys(store),
    listen: () => checkListen(store, timeoutMs),
    clock: () => checkClock(store),
    'round trip': () => timeRoundTrip('statement', () => ask(store, 'SELECT 1')),
  };
  // Only the host and the database, since a password may also be in the query.
  const server = url.replace(/^\w+:\/\/([^/?]*@)?/, '').split('?')[0]!;
  const results: Result[] = [];
  for (const [check, run] of Object.entries(checks)) {
    const finding = await run().catch((error) => unknown(`The check failed: ${messageOf(error)}.`));
    results.push({ server, check, ...finding });
  }
  return results;
}

/** Gives the first row. It goes through JSON, because the store reads every value as text. */
async function ask<Row>(store: PostgresStore, select: string, ...values: string[]): Promise<Row> {
  const text = `SELECT to_json(answer)::text AS json FROM (${select}) AS answer`;
  const [row] = await store.connections.query<{ json: string }>({ text, values });
  return (row && JSON.parse(row.json)) as Row;
}

async function checkLocking(store: PostgresStore, locks: LockClient): Promise<Finding> {
  if (await lacksTable(store)) return unknown('No lock was tried, because there is no table.');
  const advice = 'Use a primary that is up, and a user who may write to the table.';
  return await tryLocking(locks, `rlock-doctor:${randomUUID()}`, () => advice);
}

async function checkTable(store: PostgresStore): Promise<Finding> {
  const { quoted } = store.table;
  const table = await ask<{ is_logged: boolean; lacking: string[] } | undefined>(
    store,
    `SELECT relpersistence = 'p' AS is_logged, ARRAY(
       SELECT wanted FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS wanted
       WHERE NOT has_table_privilege(oid, wanted)
     ) AS lacking FROM pg_class WHERE oid = to_regclass($1)`,
    quoted,
  );
  if (!table) return await checkCanCreate(store);
  const lacking = table.lacking.join(', ');
  if (lacking) {
    return fail(
      `This user lacks ${lacking} on ${quoted}.`,
      `Run GRANT ${lacking} ON ${quoted} TO this user.`,
    );
  }
  return table.is_logged
    ? ok(`${quoted} is logged, and this user may read and write it.`)
    : warn(
        `${quoted} is unlogged, so a crash or a failover forgets held locks, counts and the ticks that jobs have run.`,
        `Run ALTER TABLE ${quoted} SET LOGGED.`,
      );
}

async function checkCanCreate(store: PostgresStore): Promise<Finding> {
  const { quoted } = store.table;
  const mayCreate = await ask(
    store,
    `SELECT 1 FROM pg_namespace, parse_ident($1) AS parts WHERE has_schema_privilege(oid, 'CREATE')
     AND nspname = CASE cardinality(parts) WHEN 2 THEN parts[1] ELSE current_schema() END`,
    quoted,
  );
  return mayCreate
    ? warn(
        `There is no table ${quoted}. An app creates it on first use, unless createTable is false.`,
        CREATE,
      )
    : fail(`There is no table ${quoted}, and this user cannot create it.`, CREATE);
}

/** `synchronous_commit = off` does no harm, because the store turns it on for its own writes. */
async function checkPersistence(store: PostgresStore): Promise<Finding> {
  const { fsync } = await ask<{ fsync: string }>(store, "SELECT current_setting('fsync') AS fsync");
  return fsync === 'on'
    ? ok('Every grant is on disk before it is answered.')
    : warn('With fsync off, a crash of the machine can forget grants.', 'Set fsync = on.');
}

interface Replication {
  readonly is_standby: boolean;
  readonly names: string;
  readonly commit: string;
  /** One for each standby. It is null if this user may not see it. */
  readonly states: readonly (string | null)[];
}

async function checkStandbys(store: PostgresStore): Promise<Finding> {
  // A backup and a logical subscriber are listed like standbys, but neither takes over.
  const {
    is_standby: isStandby,
    names,
    commit,
    states,
  } = await ask<Replication>(
    store,
    `SELECT pg_is_in_recovery() AS is_standby, current_setting('synchronous_standby_names') AS names,
       current_setting('synchronous_commit') AS commit, ARRAY(
         SELECT sync_state FROM pg_stat_replication AS sender WHERE state IS DISTINCT FROM 'backup'
         AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = sender.pid AND slot_type = 'logical')
       ) AS states`,
  );
  if (isStandby) return fail('This is a standby.', "Use the primary's address.");
  if (states.length === 0) return ok('No standby is connected.');
  const found = `Standbys connected: ${states.length}`;
  const waits = names !== '' && commit !== 'local';
  if (waits && states.includes(null)) {
    return unknown(
      `${found}. This user may not see which of them are synchronous.`,
      'Grant pg_read_all_stats, or look in pg_stat_replication.',
    );
  }
  const count = (state: string): number => states.filter((it) => it === state).length;
  const quorum = Number(/^\s*ANY\s+(\d+)/i.exec(names)?.[1] ?? 0);
  const confirming = waits ? count('sync') + Math.min(count('quorum'), quorum) : 0;
  if (confirming === states.length) return ok(`${found}. Each confirms every grant.`);
  return warn(
    `${found}, of which ${confirming} must confirm a grant. A failover can lose grants, and let a second holder in.`,
    commit === 'local'
      ? 'Set synchronous_commit = on, and name the standbys in synchronous_standby_names.'
      : 'Have synchronous_standby_names wait for each standby that can be promoted.',
  );
}

async function checkListen(store: PostgresStore, timeoutMs: number): Promise<Finding> {
  const advice = "Connect to the primary directly, or set wakeUp: 'poll'.";
  const { client, isDirect } = await store.connections.take();
  try {
    if (!isDirect)
      return warn(
        'A pooler is in between, so waiters poll. Locks are as safe, but pass on more slowly.',
        advice,
      );
    const channel = `rlock-doctor:${randomUUID()}`;
    await client.query(`LISTEN "${channel}"`);
    const signal = AbortSignal.timeout(timeoutMs);
    await Promise.all([
      once(client, 'notification', { signal }),
      ask(store, "SELECT pg_notify($1, '')", channel),
    ]);
    return ok('A NOTIFY reaches a listener.');
  } catch (error) {
    return warn(`Waiters cannot be woken by a NOTIFY: ${messageOf(error)}.`, advice);
  } finally {
    client.release(true);
  }
}

async function checkClock(store: PostgresStore): Promise<Finding> {
  const before = Date.now();
  const { now } = await ask<{ now: number }>(
    store,
    'SELECT extract(epoch FROM clock_timestamp()) * 1000 AS now',
  );
  return judgeClock(before, now, Date.now());
}
