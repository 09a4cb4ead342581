import { networkContract } from './contract.js';
import { PostgresWorld } from './support/postgres-world.js';

networkContract(() => PostgresWorld.start(), { redLock: false });
