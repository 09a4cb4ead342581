import type { Connect } from '../client.js';
import { Pool } from '../counted-pg.js';

// Both have a name, so that each connection plans them once.
const TAKE = {
  name: 'take',
  text: `INSERT INTO floor VALUES ($1, $2, clock_timestamp() + interval '30 seconds')`,
};
const RELEASE = { name: 'release', text: 'DELETE FROM floor WHERE name = $1 AND owner = $2' };

/** The least that takes a free lock and releases it, each in a commit. It cannot wait or renew. */
export const connect: Connect = async ({ address }) => {
  const pool = new Pool({ connectionString: address.postgresUrl });
  await pool.query('CREATE TABLE floor (name text PRIMARY KEY, owner text, expires timestamptz)');
  let grants = 0;
  return {
    lock: (name) => async (work) => {
      const values = [name, `${process.pid}:${grants++}`];
      await pool.query({ ...TAKE, values });
      await work();
      await pool.query({ ...RELEASE, values });
    },
    close: () => pool.end(),
  };
};
