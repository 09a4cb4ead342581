import { postgresSchema } from 'nestjs-rlock/postgres';
import { expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { connectToPostgres } from '../support/postgres-clients.js';
import { startPostgres } from '../support/postgres.js';
import { range } from '../support/promises.js';

const NAMES = 3000;

it('reads only the rows that it wants, although the table was near empty when it was analysed', async () => {
  const server = await startPostgres({ args: ['-c', 'autovacuum=off'] });
  await server.query(postgresSchema());
  await server.query(
    `INSERT INTO rlock_records (key, version) VALUES ('other', gen_random_uuid())`,
  );
  await server.query('VACUUM ANALYZE rlock_records');

  const locks = connectToPostgres(server.url, {});
  const handles = await Promise.all(range(NAMES).map((id) => locks.getLock(`order:${id}`).lock()));
  await Promise.all(handles.map((it) => it.unlock()));
  await locks.close();

  // A connection reports its statistics when it ends, at the latest.
  const counts = async () => {
    const [row] = await server.query(
      'SELECT n_tup_del::int AS deleted, (seq_tup_read + idx_tup_fetch)::int AS read FROM pg_stat_user_tables',
    );
    return row;
  };
  await eventually(async () => (await counts()).deleted, NAMES);
  expect((await counts()).read).toBeLessThan(10 * NAMES);
});
