import { createLockClient } from 'nestjs-rlock/core';
import { postgresStore } from 'nestjs-rlock/postgres';
import { type Options, type TestClient, testOptions } from './clients.js';

export type PostgresSource = Parameters<typeof postgresStore>[0];
export type StoreOptions = Parameters<typeof postgresStore>[1];

/** A client with a store of its own, as each replica has. */
export function connectToPostgres(
  source: PostgresSource,
  options: Options = {},
  storeOptions?: StoreOptions,
): TestClient {
  const warnings: string[] = [];
  const store = postgresStore(source, storeOptions);
  return Object.assign(createLockClient({ store, ...testOptions(options, warnings) }), {
    warnings,
  });
}
