import type { LockStore } from 'nestjs-rlock/core';
import { HOST, type Address } from './client.js';

/** The option that tells nestjs-rlock where its locks are. */
export async function optionsFor({
  port,
  postgresUrl,
}: Address): Promise<{ redis: string } | { store: LockStore }> {
  if (!postgresUrl) return { redis: `redis://${HOST}:${port}` };
  await import('./counted-pg.js');
  const { postgresStore } = await import('nestjs-rlock/postgres');
  return { store: postgresStore(postgresUrl) };
}
