import type { PoolConfig } from 'pg';
import { LockUsageError } from '../../core/src/index.js';

/** A `postgres://` URL, or a `Pool` of `pg`, which is only asked for its settings. */
export type PostgresSource = string | { readonly options: object; readonly totalCount: number };

/** Where the locks are kept. */
export interface PostgresSchemaOptions {
  /**
   * The table, with or without a schema, as in `'ops.locks'`.
   * @default 'rlock_records'
   */
  table?: string;
}

/** The options of `postgresStore`. */
export interface PostgresStoreOptions extends PostgresSchemaOptions {
  /**
   * Whether to create the table if it is missing. If not, run `postgresSchema()` in a migration.
   * @default true
   */
  createTable?: boolean;
}

export interface Table {
  /** Quoted for SQL, with its schema if it has one. */
  readonly quoted: string;
  /** Without its schema. */
  readonly name: string;
}

const WHAT_TO_PASS = 'a URL such as postgres://user:password@host:5432/database, or a Pool of pg';
/** PostgreSQL's names have 63 characters, and the index's is longer than the table's. */
const TABLE = /^(?:([a-z_]\w{0,62})\.)?([a-z_]\w{0,51})$/i;

export function readTable(given: unknown): Table {
  // In lower case, as PostgreSQL reads a name that has no quotes.
  const text = typeof given === 'string' ? given.trim().toLowerCase() : (given ?? 'rlock_records');
  const [, schema, name] = (typeof text === 'string' && TABLE.exec(text)) || [];
  if (name) return { quoted: schema ? `"${schema}"."${name}"` : `"${name}"`, name };
  throw new LockUsageError(
    "table must be a name such as 'locks' or 'ops.locks', of up to 52 letters, digits and underscores",
  );
}

/** Refuses whatever `pg` would take for empty settings, and so for `localhost:5432`. */
export function readSource(source: unknown): PoolConfig {
  if (typeof source === 'string') {
    const url = source.trim();
    // The URL is never shown: it may hold a password. Its host may be in its query.
    if (/^postgres(ql)?:\/\/[^\s#]+$/.test(url) && URL.canParse(url.replace('@/', '@host/')))
      return { connectionString: url };
    throw new LockUsageError(
      `postgresStore needs ${WHAT_TO_PASS}, with any special characters in the password percent-encoded`,
    );
  }
  if (
    typeof source === 'object' &&
    source !== null &&
    'totalCount' in source &&
    'options' in source
  ) {
    const options = source.options as PoolConfig;
    // A pool hides its password from a spread.
    return { ...options, password: options.password };
  }
  const what = typeof source === 'object' && source !== null ? 'another object' : typeof source;
  throw new LockUsageError(`postgresStore needs ${WHAT_TO_PASS}, and got ${what}`);
}
