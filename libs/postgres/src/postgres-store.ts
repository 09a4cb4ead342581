import type { PoolConfig } from 'pg';
import type { LockStore, LockStoreContext, StoredRecord } from '../../core/src/index.js';
import { checkOptions, ignore, messageOf, nameOf, readFlag } from '../../core/src/internal.js';
import { Connections } from './connections.js';
import { codeOf, Database } from './database.js';
import { Listener } from './listener.js';
import { readSource, readTable } from './options.js';
import type { PostgresSchemaOptions, PostgresSource, PostgresStoreOptions } from './options.js';
import type { Table } from './options.js';
import { Rows } from './rows.js';
import { schemaOf, type Statements, statementsOf } from './statements.js';
import { Sweeper, type Swept } from './sweeper.js';

/** For a store that is used with no client. */
const NO_CLIENT: LockStoreContext = { logger: { warn: ignore }, commandTimeoutMs: 3000 };
/** The most that a timer and `statement_timeout` take. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** What a store has from its first use until it is closed. */
interface Parts {
  readonly connections: Connections;
  readonly database: Database;
  readonly rows: Rows;
  readonly listener: Listener;
  readonly sweeper: Sweeper;
}

/** @internal */
export class PostgresStore implements LockStore {
  readonly table: Table;
  // A `#` field, so that logging the store does not print the password.
  readonly #config: PoolConfig;
  #parts: Parts | undefined;
  private readonly statements: Statements;
  private readonly createsTable: boolean;

  constructor(source: PostgresSource, options: PostgresStoreOptions) {
    checkOptions("postgresStore's options", options, ['table', 'createTable']);
    this.#config = readSource(source);
    this.table = readTable(options.table);
    this.statements = statementsOf(this.table);
    this.createsTable = readFlag('createTable', options.createTable, true);
  }

  open(context: LockStoreContext): void {
    const parts = (this.#parts ??= this.connect(context));
    parts.connections.query({ text: 'SELECT 1' }).catch((error: unknown) => {
      if (this.#parts !== parts) return;
      const reason = messageOf(error) || codeOf(error);
      context.logger.warn(
        `PostgreSQL cannot be reached (${reason}). Calls that need a lock fail until it can.`,
      );
    });
  }

  read(key: string): Promise<StoredRecord> {
    return this.parts.rows.read(key);
  }

  write(...write: Parameters<LockStore['write']>): ReturnType<LockStore['write']> {
    const { rows, sweeper } = this.parts;
    sweeper.onWrite();
    return rows.write(...write);
  }

  watch(key: string, wake: () => void, setListening: (isListening: boolean) => void): () => void {
    return this.parts.listener.watch(key, { wake, setListening });
  }

  async close(): Promise<void> {
    const parts = this.#parts;
    this.#parts = undefined;
    parts?.sweeper.close();
    parts?.listener.close();
    await parts?.connections.close();
  }

  /** The name of every record, with the client's prefix, a page at a time. For `rlock`. */
  async *names(): AsyncIterable<string[]> {
    for (let after = ''; ;) {
      const query = { text: this.statements.list, values: [after] };
      const rows = await this.parts.database.query<{ key: string; value: string }>(query);
      if (rows.length === 0) return;
      yield rows.map(({ key, value }) => nameOf(key, value));
      after = rows.at(-1)!.key;
    }
  }

  /** For `rlock doctor`. */
  get connections(): Connections {
    return this.parts.connections;
  }

  private get parts(): Parts {
    return (this.#parts ??= this.connect(NO_CLIENT));
  }

  private connect({ logger, commandTimeoutMs }: LockStoreContext): Parts {
    const { table, statements } = this;
    const timeoutMs = Math.min(commandTimeoutMs, MAX_TIMEOUT_MS);
    const connections = new Connections(this.#config, timeoutMs);
    const database = new Database(
      connections,
      table,
      this.createsTable ? statements.create : undefined,
    );
    const onPooler = (): void =>
      logger.warn(
        "PostgreSQL is behind a pooler, where LISTEN does not work, so waiters poll. Set wakeUp: 'poll' to say so.",
      );
    return {
      connections,
      database,
      rows: new Rows(database, statements, timeoutMs),
      listener: new Listener(connections, table.name, timeoutMs, onPooler),
      sweeper: new Sweeper(() => connections.query<Swept>({ text: statements.sweep })),
    };
  }
}

/**
 * Keeps locks in one PostgreSQL table, which it creates on first use. It opens up to four connections
 * of its own, so neither the app's transactions nor a pool that is used up can affect a lock.
 *
 * @param source - A URL, or a `pg` pool whose settings it copies. The pool is never used or ended.
 * @throws `LockUsageError` if `source` or an option is not valid.
 *
 * @example
 * ```ts
 * import { LockModule } from 'nestjs-rlock';
 * import { postgresStore } from 'nestjs-rlock/postgres';
 *
 * LockModule.forRoot({ store: postgresStore('postgres://app:secret@localhost:5432/shop') });
 * ```
 */
export function postgresStore(
  source: PostgresSource,
  options: PostgresStoreOptions = {},
): LockStore {
  return new PostgresStore(source, options);
}

/**
 * The SQL that creates the store's table, for a migration. It can be run twice.
 *
 * @throws `LockUsageError` if `table` is not a plain name.
 *
 * @example
 * ```ts
 * import { postgresSchema } from 'nestjs-rlock/postgres';
 *
 * console.log(postgresSchema({ table: 'ops.locks' }));
 * ```
 */
export function postgresSchema(options: PostgresSchemaOptions = {}): string {
  checkOptions("postgresSchema's options", options, ['table', 'createTable']);
  return schemaOf(readTable(options.table));
}
