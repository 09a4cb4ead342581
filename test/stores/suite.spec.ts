import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { type LockStore, memoryStore } from 'nestjs-rlock';
import { postgresStore } from 'nestjs-rlock/postgres';
import { lockStoreTests } from 'nestjs-rlock/testing';
import { Pool } from 'pg';
import { beforeAll, describe, expect, it } from 'vitest';
import { stopAtEnd } from '../support/cleanup.js';
import { startPostgres } from '../support/postgres.js';
import { CREATE_TABLE, SqlStore } from './code/sql-store.js';

const pathOf = (path: string) => fileURLToPath(new URL(path, import.meta.url));

let url: string;
let pool: Pool;
beforeAll(async () => {
  ({ url } = await startPostgres());
  pool = new Pool({ connectionString: url });
  // The server may stop before the pool's sockets have closed.
  pool.on('error', () => {});
  stopAtEnd(() => pool.end());
  await pool.query(CREATE_TABLE);
});

const memory = memoryStore();

describe.each<[string, () => LockStore]>([
  ['memoryStore', () => memory],
  ['postgresStore on a URL', () => postgresStore(url)],
  ['postgresStore on a pool', () => postgresStore(pool, { table: 'on_a_pool' })],
  ["the manual's store", () => new SqlStore(pool)],
])('%s', (_, makeStore) => {
  for (const { name, run } of lockStoreTests(makeStore)) it(name, run);
});

describe("the manual's store", () => {
  it('is shown whole', () => {
    const code = readFileSync(pathOf('code/sql-store.ts'), 'utf8');
    expect(readFileSync(pathOf('../../docs/own-store.md'), 'utf8')).toContain(
      `\`\`\`ts\n${code}\`\`\``,
    );
  });

  it('removes only the rows that are past their time', async () => {
    const store = new SqlStore(pool);
    await store.write('old', undefined, 'value', 0);
    await store.write('kept', undefined, 'value', Infinity);
    await store.removeOldRows();
    expect((await pool.query('SELECT key FROM locks')).rows).toEqual([{ key: 'kept' }]);
  });
});

it('passes under node:test, and leaves nothing that keeps the process running', async () => {
  const args = ['--import', 'tsx', '--test-reporter=tap', pathOf('fixtures/node-test.ts')];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 50_000 });
  expect(stdout).toContain(`# pass ${lockStoreTests(memoryStore).length}\n# fail 0\n`);
});
