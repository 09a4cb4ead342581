import { describe } from 'vitest';
import { startPgBouncer } from '../support/pgbouncer.js';
import { lacks } from '../support/real-proxies.js';
import { networkContract } from './contract.js';
import { PostgresWorld } from './support/postgres-world.js';

describe.skipIf(lacks('pgbouncer'))('behind PgBouncer in transaction mode', () => {
  networkContract(() => PostgresWorld.start(startPgBouncer), { redLock: false });
});
