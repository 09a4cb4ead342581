import pg from 'pg';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { startPostgresProxy } from './postgres-proxy.js';
import { type PostgresServer, startPostgres } from './postgres.js';
import { failureOf } from './promises.js';

let postgres: PostgresServer;
beforeAll(async () => void (postgres = await startPostgres()));

async function setUp() {
  const proxy = await startPostgresProxy(postgres);
  const client = new pg.Client(proxy.url).on('error', () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return { proxy, client };
}

it('records each statement with its parameters, also once it is prepared', async () => {
  const { proxy, client } = await setUp();
  const text = 'select $1::text AS value';
  const long = 'é'.repeat(100_000);
  for (const value of [long, null]) {
    expect((await client.query({ name: 'echo', text }, [value])).rows).toEqual([{ value }]);
  }
  await client.query('LISTEN news');
  expect(proxy.commands).toMatchObject([
    { name: 'SELECT', args: [text, long], role: 'command' },
    { name: 'SELECT', args: [text, 'NULL'], role: 'command' },
    { name: 'LISTEN', role: 'subscriber' },
  ]);
});

it('loses the reply to the first write that changes a row, after it has committed', async () => {
  const { proxy, client } = await setUp();
  await client.query('CREATE TABLE counts AS SELECT 0 AS count');
  const add = (count: number) =>
    client.query('UPDATE counts SET count = 1 WHERE count = $1', [count]);
  const dropped = proxy.dropNextReply();
  expect((await add(7)).rowCount).toBe(0);
  expect(await failureOf(add(0))).toBeInstanceOf(Error);
  expect((await dropped)?.args[1]).toBe('0');
  expect(await postgres.query('SELECT count FROM counts')).toEqual([{ count: 1 }]);
});
