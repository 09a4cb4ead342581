import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely, PostgresDialect } from 'kysely';
import type pg from 'pg';
import type { Connect } from '../client.js';
import { Pool } from '../counted-pg.js';
import { importPeer } from '../peer-package.js';
import { verrouCalls } from '../verrou-calls.js';

interface Store {
  save(): Promise<boolean>;
  exists(key: string): Promise<boolean>;
}

// Its Kysely driver is faster than its Knex driver, which sends the same statements.
const { kyselyStore } = await importPeer<{
  kyselyStore: (options: { connection: Kysely<unknown> }) => { factory(): Store };
}>('@verrou/core/drivers/kysely');

/** It outlasts each client, so that no slice pays for new connections and their empty caches. */
let keptPool: pg.Pool | undefined;

async function openStore(pool: pg.Pool): Promise<Store> {
  const connection = new Kysely<unknown>({ dialect: new PostgresDialect({ pool }) });
  const store = kyselyStore({ connection }).factory();
  // This waits for the table.
  await store.exists('');
  return store;
}

export const connect: Connect = async ({ address, retryDelayMs }) => {
  const pool = (keptPool ??= new Pool({ connectionString: address.postgresUrl }));
  // Processes that create the table at the same moment fail, all but one.
  const store = await openStore(pool).catch(() => openStore(pool));
  return {
    ...verrouCalls(store, retryDelayMs),
    async close() {
      // Later tries hang and those under way end, so that none runs in the next contender's slice.
      store.save = () => new Promise(() => {});
      do await sleep(1);
      while (pool.waitingCount > 0 || pool.idleCount < pool.totalCount);
    },
  };
};
