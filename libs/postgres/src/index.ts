export { postgresSchema, postgresStore } from './postgres-store.js';
export type { PostgresSchemaOptions, PostgresSource, PostgresStoreOptions } from './options.js';
