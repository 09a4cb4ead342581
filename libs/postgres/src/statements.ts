import type { Table } from './options.js';

/** A statement's own start, which no open transaction makes old. */
const NOW = 'statement_timestamp()';
const NOW_MS = `(extract(epoch FROM ${NOW}) * 1000)::float8`;
const inMs = (ms: string): string => `${NOW} + ${ms} * interval '1 millisecond'`;
/** In whole seconds, so that most updates of a busy row leave the index alone. */
const expiryIn = (ms: string): string => `date_trunc('second', ${inMs(`(${ms} + 1000)`)})`;

/** Apps take advisory locks on hashes of the same names, mostly with a seed of 0. */
const HASH_SEED = 491_461_174_123;

export const SWEEP_SIZE = 1000;
export const WRITE_COLUMNS = ['key', 'version', 'next', 'value', 'keep_ms', 'wakes'] as const;
const WRITE_TYPES = ['text', 'uuid', 'uuid', 'text', 'float8', 'boolean'];

export function schemaOf({ quoted, name }: Table): string {
  return `CREATE TABLE IF NOT EXISTS ${quoted} (
  key text COLLATE "C" PRIMARY KEY,
  value text,
  version uuid NOT NULL,
  expires_at timestamptz,
  reserved_until timestamptz
);
CREATE INDEX IF NOT EXISTS "${name}_expires_at" ON ${quoted} (expires_at);
`;
}

export interface Statements {
  /** `IF NOT EXISTS` alone fails when two replicas run it together. */
  readonly create: string;
  /** Takes keys, and gives one row for each, in order. A reserved row's version is kept back. */
  readonly read: string;
  /** Each takes the `WRITE_COLUMNS` of one write, and gives a row if it was made. */
  readonly insert: string;
  readonly update: string;
  readonly delete: string;
  /** The same for writes of all three kinds. It takes an array for each column, sorted by key. */
  readonly writeMany: string;
  /**
   * Reads one key, and gives it a version that others do not learn for some milliseconds.
   * It gives nothing if another has reserved the row.
   */
  readonly reserve: string;
  /** Removes lapsed rows, and says how many and how long it is until the next lapses. */
  readonly sweep: string;
  /** Gives the next page of keys after one. */
  readonly list: string;
}

export function statementsOf(table: Table): Statements {
  const { quoted } = table;
  return {
    create: `SELECT pg_advisory_xact_lock(hashtextextended('rlock:table', ${HASH_SEED})); ${schemaOf(table)}`,

    read: `
      SELECT value, version, reserved_until > ${NOW} AS is_reserved, ${NOW_MS} AS now
      FROM unnest($1::text[]) WITH ORDINALITY AS wanted (key, position)
      LEFT JOIN (SELECT * FROM ${quoted} WHERE key = ANY ($1)) AS stored USING (key)
      ORDER BY position`,

    ...writesOf(table),

    reserve: `
      INSERT INTO ${quoted} AS stored (key, version, expires_at, reserved_until)
      VALUES ($1, $2, ${expiryIn('$3::float8')}, ${inMs('$3::float8')})
      ON CONFLICT (key) DO UPDATE SET version = $2, reserved_until = clock_timestamp() + $3 * interval '1 millisecond'
      WHERE stored.reserved_until IS NULL OR stored.reserved_until <= ${NOW}
      RETURNING value, version, ${NOW_MS} AS now`,

    sweep: `
      WITH swept AS (
        DELETE FROM ${quoted} WHERE key = ANY (ARRAY(
          SELECT key FROM ${quoted} WHERE expires_at <= ${NOW} LIMIT ${SWEEP_SIZE} FOR UPDATE SKIP LOCKED
        )) RETURNING 1
      )
      SELECT (SELECT count(*) FROM swept) AS count, extract(epoch FROM min(expires_at) - ${NOW}) * 1000 AS next_ms
      FROM ${quoted} WHERE expires_at > ${NOW}`,

    list: `SELECT key, value FROM ${quoted} WHERE key > $1 AND value IS NOT NULL ORDER BY key LIMIT 1000`,
  };
}

function writesOf({
  quoted,
  name,
}: Table): Pick<Statements, 'insert' | 'update' | 'delete' | 'writeMany'> {
  // A grant that a crash could lose would let a second holder in, so a commit is never asynchronous.
  const returning = (next: string, wakes: string): string => `
    RETURNING ${next} AS version, ${NOW_MS} AS now, CASE WHEN ${wakes} THEN pg_notify('${name}', stored.key) END,
      CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`;
  const isCurrent = 'stored.key = given.key AND stored.version = given.version';
  const writesWhere = (isWanted: string): Record<'insert' | 'update' | 'delete', string> => ({
    insert: `
      INSERT INTO ${quoted} AS stored (key, value, version, expires_at)
      SELECT key, value, next, ${expiryIn('keep_ms')} FROM given WHERE version IS NULL AND value IS NOT NULL
      ON CONFLICT DO NOTHING ${returning('version', 'version = ANY (ARRAY(SELECT next FROM given WHERE wakes))')}`,
    update: `
      UPDATE ${quoted} AS stored
      SET value = given.value, version = next, expires_at = ${expiryIn('keep_ms')}, reserved_until = NULL
      FROM given WHERE ${isWanted} AND ${isCurrent} AND given.value IS NOT NULL ${returning('next', 'wakes')}`,
    delete: `
      DELETE FROM ${quoted} AS stored USING given
      WHERE ${isWanted} AND ${isCurrent} AND given.value IS NULL ${returning('next', 'wakes')}`,
  });
  // The table is mostly near empty. With only a join, a plan made then would read all of it later.
  const [single, many] = [writesWhere('true'), writesWhere('stored.key = ANY ($1)')];
  const given = `given (${WRITE_COLUMNS.join(', ')})`;
  const parameters = (suffix: string): string =>
    WRITE_TYPES.map((type, at) => `$${at + 1}::${type}${suffix}`).join(', ');
  const one = `WITH ${given} AS NOT MATERIALIZED (SELECT ${parameters('')})`;
  return {
    insert: one + single.insert,
    update: one + single.update,
    delete: one + single.delete,
    // The keys are locked in their order, so that two such statements cannot deadlock.
    writeMany: `
      WITH given AS MATERIALIZED (
        SELECT *, pg_advisory_xact_lock(hashtextextended(key, ${HASH_SEED})) FROM unnest(${parameters('[]')}) AS ${given}
      ), inserted AS (${many.insert}), updated AS (${many.update}), deleted AS (${many.delete})
      TABLE inserted UNION ALL TABLE updated UNION ALL TABLE deleted`,
  };
}
