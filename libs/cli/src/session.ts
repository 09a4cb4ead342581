import type { LockClient } from '../../core/src/index.js';
import type { Client } from '../../core/src/internal.js';
import type { PostgresStore } from '../../postgres/src/postgres-store.js';

/** An open connection to Redis or to PostgreSQL. */
export interface Backend {
  /** What a lock client needs in order to use it. */
  readonly source: { readonly redis: Client } | { readonly store: PostgresStore };
  /** The names that match a glob and may be locks or jobs, a page at a time. A name may come twice. */
  readonly scan: (pattern: string) => AsyncIterable<string[]>;
  close(): void | Promise<void>;
}

export interface Session extends Omit<Backend, 'close'>, AsyncDisposable {
  readonly locks: LockClient;
}
