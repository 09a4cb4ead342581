import { LockError, LockUnavailableError, LockUsageError } from '../../core/src/index.js';
import { ignore, messageOf } from '../../core/src/internal.js';
import type { PostgresStore } from '../../postgres/src/postgres-store.js';
import type { Invocation } from './arguments.js';
import { globToRegExp } from './glob.js';
import type { Backend } from './session.js';

export async function connectPostgres(invocation: Invocation): Promise<Backend> {
  const { command, url, table, timeoutMs } = invocation;
  const Store = await loadStore();
  const store = new Store(url, { table, createTable: command === 'run' });
  // Its warnings are advice for an app, and under cron each would be mailed.
  store.open({ logger: { warn: ignore }, commandTimeoutMs: timeoutMs });
  try {
    await store.connections.query({ text: 'SELECT 1' });
    if (command !== 'run' && command !== 'doctor') await requireTable(store);
  } catch (error) {
    await store.close();
    throw asLockError(error);
  }
  return {
    source: { store },
    scan: (pattern) => scan(store, invocation.prefix, pattern),
    close: () => store.close(),
  };
}

/** `pg` is an optional peer, so nothing else in the command line may import the store's code. */
async function loadStore(): Promise<typeof PostgresStore> {
  try {
    return (await import('../../postgres/src/postgres-store.js')).PostgresStore;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new LockUsageError('PostgreSQL needs the pg package. Run npm install pg.');
  }
}

export async function lacksTable({ connections, table }: PostgresStore): Promise<boolean> {
  const query = { text: 'SELECT 1 WHERE to_regclass($1) IS NULL', values: [table.quoted] };
  // If the schema is closed to this user, the store's next statement says so.
  return (await connections.query(query).catch(() => [])).length > 0;
}

/** The store's own error says to create the table, which is the wrong advice for a mistyped name. */
async function requireTable(store: PostgresStore): Promise<void> {
  if (!(await lacksTable(store))) return;
  throw new LockUsageError(
    `This database has no table ${store.table.quoted}. Check the URL and --table. An app creates the table when it first uses a lock.`,
  );
}

async function* scan(
  store: PostgresStore,
  prefix: string,
  pattern: string,
): AsyncIterable<string[]> {
  const glob = globToRegExp(pattern);
  try {
    for await (const keys of store.names()) {
      const names = keys.filter((it) => it.startsWith(prefix)).map((it) => it.slice(prefix.length));
      yield names.filter((name) => glob.test(name));
    }
  } catch (error) {
    throw asLockError(error);
  }
}

function asLockError(error: unknown): LockError {
  if (error instanceof LockError) return error;
  // A refused connection to `localhost` has a code and no message.
  const reason = messageOf(error) || (error as NodeJS.ErrnoException).code;
  return new LockUnavailableError(`PostgreSQL is unavailable: ${reason}`);
}
