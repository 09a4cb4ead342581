import { hostname } from 'node:os';
import { createLockClient, type LockClient } from 'nestjs-rlock/core';
import { postgresSchema, postgresStore } from 'nestjs-rlock/postgres';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { testOptions } from '../support/clients.js';
import { startPgBouncer } from '../support/pgbouncer.js';
import { type PostgresServer, startPostgres } from '../support/postgres.js';
import { startPostgresProxy } from '../support/postgres-proxy.js';
import { deferred } from '../support/promises.js';
import { lacks } from '../support/real-proxies.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { startRlock } from './rlock.js';
import { startStandby } from '../support/postgres-standby.js';

let postgres: PostgresServer;
let locks: LockClient;

const start = (command: string, args: string[] = [], url = postgres.url, env = {}) =>
  startRlock([command, '--timeout', '20s', ...args], '', { RLOCK_POSTGRES_URL: url, ...env });
const rlock = (...given: Parameters<typeof start>) => start(...given).ended;
const json = async (command: string, args: string[] = [], url?: string) => {
  const { stdout, stderr } = await rlock(command, ['--json', ...args], url);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
};
const namesOf = (found: { name: string }[]) => found.map(({ name }) => name);
const hasTable = async (name: string) =>
  (await postgres.query('SELECT 1 WHERE to_regclass($1) IS NOT NULL', [name])).length > 0;
const clientOf = (options = {}, table?: string) =>
  createLockClient({ store: postgresStore(postgres.url, { table }), ...testOptions(options, []) });

async function addUser(name: string, server = postgres) {
  await server.query(`CREATE USER ${name} PASSWORD 'secret'`);
  return Object.assign(new URL(server.url), { username: name, password: 'secret' }).href;
}

beforeAll(async () => {
  postgres = await startPostgres();
  await postgres.query(postgresSchema());
  locks = clientOf();
});
afterAll(() => locks.close());

describe('the commands on PostgreSQL', () => {
  it('lists the held locks that match, and no count or job', async () => {
    const long = `list:é${'x'.repeat(300)}`;
    await locks.getFencedLock('list:a').lock({ label: 'Orders.place' });
    await locks.getLimiter('list:b', 3).lock();
    await locks.getLock(long).lock();
    await locks.getLock('elsewhere').lock();
    await locks.getFencedLock('list:released').withLock(() => {});
    await locks.getCountDownLatch('list:latch').trySetCount(1);
    await locks.getPermitExpirableSemaphore('list:permits').trySetPermits(2);
    await locks.getPermitExpirableSemaphore('list:permits').acquire();
    await locks.getJob('list:job').run(Date.now(), () => {});

    expect(namesOf(await json('list'))).toEqual(['elsewhere', 'list:a', 'list:b', long]);
    const { stdout } = await rlock('list', ['list:?']);
    expect(
      stdout
        .trim()
        .split('\n')
        .map((line) => line.split(/ {2,}/).slice(0, 4)),
    ).toEqual([
      ['NAME', 'KIND', 'HOLDER', 'METHOD'],
      ['list:a', 'fenced', `${hostname()} pid ${process.pid}`, 'Orders.place'],
      ['list:b', 'limiter 1/3', `${hostname()} pid ${process.pid}`, '-'],
    ]);
  });

  it('reads past the first page of another table, and takes the prefix literally', async () => {
    await using prefixed = clientOf({ prefix: 'app[1]:' }, 'paged');
    await using other = clientOf({ prefix: 'app1:' }, 'paged');
    await other.getLock('other').lock();
    const names = Array.from({ length: 1200 }, (_, i) => `n${i}`);
    await Promise.all(names.map((name) => prefixed.getLock(name).lock()));
    const found = await json('list', ['--table', 'paged', '--prefix', 'app[1]:']);
    expect(namesOf(found)).toEqual(names.toSorted());
  });

  it('shows who waits, and lets the waiter in by unlock', async () => {
    await locks.getLock('stuck').lock();
    const waiter = start('run', ['stuck', '--', 'echo', 'ran']);
    await until(async () => (await locks.getLock('stuck').inspect()).waiters.length === 1);
    expect(await json('inspect', ['stuck'])).toMatchObject({
      holders: [{ pid: process.pid }],
      waiters: [{ pid: waiter.child.pid }],
    });
    expect(await json('unlock', ['stuck', '--yes'])).toEqual({ name: 'stuck', unlocked: true });
    expect(await waiter.ended).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
    expect(await rlock('unlock', ['stuck', '--yes'])).toMatchObject({ code: 1 });
  });

  it('does not unlock a semaphore', async () => {
    const permits = locks.getPermitExpirableSemaphore('seats');
    await permits.trySetPermits(2);
    await permits.acquire();
    expect((await rlock('unlock', ['seats', '--yes'])).code).not.toBe(0);
    expect(await permits.availablePermits()).toBe(1);
  });

  it('runs a command under a lock, in a table that it creates', async () => {
    const args = ['ledger', '--table', 'fresh', '--kind', 'fenced', '--fencing', 'counter'];
    const job = start('run', [
      ...args,
      '--',
      'sh',
      '-c',
      'echo token $RLOCK_FENCING_TOKEN; read x; exit 3',
    ]);
    await job.said('token');
    expect(await rlock('run', [...args, '--wait', '0', '--', 'true'])).toMatchObject({ code: 75 });
    job.child.stdin.end('\n');
    expect(await job.ended).toEqual({ code: 3, stdout: 'token 1\n', stderr: '' });
    expect(await json('list', ['--table', 'fresh'])).toEqual([]);
  });

  it('stops the command when PostgreSQL cannot be reached', async () => {
    const proxy = await startPostgresProxy(postgres);
    const args = ['cut', '--watchdog', '3s', '--', 'sh', '-c', 'echo in; exec sleep 600'];
    const job = start('run', args, proxy.url);
    await job.said('in');
    await proxy.stop();
    expect(await job.ended).toMatchObject({ code: 70 });
  });

  it('shows jobs', async () => {
    await locks.getJob('settle').run(Date.now(), () => {});
    expect(await json('jobs', ['set*'])).toMatchObject([
      { name: 'settle', lastRun: { outcome: 'succeeded', pid: process.pid } },
    ]);
  });

  it('finds a deadlock', async () => {
    expect(await json('deadlocks')).toEqual([]);
    await using one = clientOf({ deadlocks: 'report' });
    await using two = clientOf({ deadlocks: 'report' });
    const [hasX, hasY] = [deferred(), deferred()];
    const stop = new AbortController();
    const wait = { waitTime: '5m', signal: stop.signal } as const;
    const calls = Promise.allSettled([
      one.withLock(
        'x',
        () => (hasX.resolve(), hasY.promise.then(() => one.withLock('y', wait, () => {}))),
      ),
      two.withLock(
        'y',
        () => (hasY.resolve(), hasX.promise.then(() => two.withLock('x', wait, () => {}))),
      ),
    ]);
    await until(async () => (await json('deadlocks')).length === 1);
    expect(await rlock('deadlocks')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('"x"'),
    });
    stop.abort();
    await calls;
  });

  it('looks with no right but SELECT, and names the rights that are missing', async () => {
    const url = await addUser('reader');
    expect(await rlock('list', [], url)).toMatchObject({
      code: 64,
      stderr: expect.stringContaining('permission denied'),
    });
    await postgres.query('GRANT SELECT ON rlock_records TO reader');
    await locks.getLock('seen').lock();
    await locks.getJob('seen').run(Date.now(), () => {});
    expect(namesOf(await json('list', ['seen'], url))).toEqual(['seen']);
    expect(namesOf(await json('jobs', ['seen'], url))).toEqual(['seen']);
    expect(await rlock('deadlocks', [], url)).toMatchObject({ stderr: '' });
  });

  it.each([['list'], ['inspect', 'a'], ['unlock', 'a'], ['jobs'], ['deadlocks']])(
    '%s says that the table is missing, and does not create it',
    async (command, ...args) => {
      expect(await rlock(command, [...args, '--table', 'typo'])).toMatchObject({
        code: 64,
        stderr: expect.stringContaining('has no table "typo". Check the URL and --table'),
      });
      expect(await hasTable('typo')).toBe(false);
    },
  );
});

describe('choosing the store', () => {
  it('lets a flag beat the environment, and refuses to guess', async () => {
    const redis = await startRedis();
    await locks.getLock('where').lock();
    const inspect = (...args: string[]) =>
      rlock('inspect', ['where', '--json', ...args], postgres.url, { REDIS_URL: redis.url });
    expect((await inspect('--postgres', postgres.url)).stdout).toContain('"locked":true');
    expect((await inspect('--redis', redis.url)).stdout).toContain('"locked":false');
    expect(await inspect()).toMatchObject({
      code: 64,
      stderr: expect.stringContaining('both set'),
    });

    const refusals: [string[], NodeJS.ProcessEnv, string][] = [
      [['--redis', redis.url, '--postgres', postgres.url], {}, 'and not both'],
      [['--redis', postgres.url], {}, 'goes in --postgres'],
      [['--postgres', redis.url], {}, '--postgres must be a URL'],
      [['--postgres', ''], { REDIS_URL: redis.url }, 'say where'],
      [[], { DATABASE_URL: postgres.url }, 'say where'],
      [['--table', 'locks'], { REDIS_URL: redis.url }, '--table is only for PostgreSQL'],
    ];
    for (const [args, env, message] of refusals) {
      expect(await rlock('list', args, '', env)).toMatchObject({
        code: 64,
        stderr: expect.stringContaining(message),
      });
    }
  });

  it.each([
    ['--sentinel', 'main', '--sentinel is only for Redis'],
    ['--replicas', '1', '--replicas is only for Redis'],
    ['--eviction', 'ignore', '--eviction is only for Redis'],
    ['--table', 'a b', 'table must be a name'],
  ])('refuses %s %s', async (flag, value, message) => {
    expect(await rlock('run', ['a', flag, value, '--', 'true'])).toMatchObject({
      code: 64,
      stderr: expect.stringContaining(message),
    });
  });

  it('needs pg only for PostgreSQL', async () => {
    const asModule = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;
    const hook = `export const resolve = (name, at, next) => next(name === 'pg' ? 'not-installed' : name, at)`;
    const register = `import { register } from 'node:module'; register(${JSON.stringify(asModule(hook))})`;
    const env = { NODE_OPTIONS: `--import=${asModule(register)}` };
    expect(await rlock('list', [], postgres.url, env)).toMatchObject({
      code: 64,
      stderr: expect.stringContaining('npm install pg'),
    });
    const { url } = await startRedis();
    expect(await rlock('list', ['--redis', url], '', env)).toMatchObject({ code: 0 });
  });

  it('names a wrong password as the cause, and does not print it', async () => {
    const url = Object.assign(new URL(postgres.url), { password: 'hunter2' }).href;
    expect(await rlock('run', ['a', '--', 'true'], url)).toEqual({
      code: 69,
      stdout: '',
      stderr:
        'rlock: PostgreSQL is unavailable: password authentication failed for user "postgres"\n',
    });
  });

  it('gives up on a server that is silent', async () => {
    const proxy = await startPostgresProxy(postgres);
    proxy.delay(600_000);
    const url = proxy.url;
    expect(await rlock('list', ['--timeout', '100'], url)).toMatchObject({ code: 69 });
  });
});

describe('rlock doctor on PostgreSQL', () => {
  /** Each check as one line: its status, what it found, and the advice. */
  async function doctor(url = postgres.url, args: string[] = []): Promise<Record<string, string>> {
    const { findings } = await json('doctor', args, url);
    return Object.fromEntries(
      findings.map((it: any) => [it.check, `${it.status}: ${it.found} ${it.advice ?? ''}`]),
    );
  }

  it('warns of fsync, passes the rest, and leaves no lock', async () => {
    await postgres.query(postgresSchema({ table: 'sound' }));
    const { code, stdout } = await rlock('doctor', ['--table', 'sound']);
    expect(stdout.split('\n')[0]).toBe(`127.0.0.1:${postgres.port}/postgres`);
    expect(stdout).toMatch(/warn +persistence +With fsync off/);
    for (const check of ['locking', 'table', 'standbys', 'listen', 'clock'])
      expect(stdout).toMatch(new RegExp(`ok +${check} `));
    expect(stdout).toMatch(/round trip +A statement takes/);
    expect(code).toBe(0);
    expect(await json('list', ['--table', 'sound'])).toEqual([]);
  });

  it('finds a table that is missing, closed or unlogged', async () => {
    const args = ['--table', 'public.examined'];
    const url = await addUser('limited');
    expect(await doctor(postgres.url, args)).toMatchObject({
      locking: expect.stringMatching(/^unknown/),
      table: expect.stringMatching(/^warn: There is no table/),
    });
    expect(await hasTable('examined')).toBe(false);
    expect((await doctor(url, args)).table).toMatch(/^fail: .*cannot create it/);

    await postgres.query(postgresSchema({ table: 'examined' }));
    await postgres.query(
      'ALTER TABLE examined SET UNLOGGED; GRANT SELECT, INSERT ON examined TO limited',
    );
    expect((await doctor(postgres.url, args)).table).toMatch(/^warn: .*SET LOGGED/);
    expect(await doctor(url, args)).toMatchObject({
      locking: expect.stringMatching(/^fail: .*permission denied/),
      table: expect.stringMatching(/^fail: This user lacks UPDATE, DELETE/),
    });
  });

  it('warns of a clock that differs', async () => {
    const env = {
      NODE_OPTIONS: '--import=data:text/javascript,Date.now=(now=>()=>now()+60000)(Date.now)',
    };
    expect((await rlock('doctor', [], postgres.url, env)).stdout).toMatch(
      /warn +clock .* s behind/,
    );
  });

  it('tells an asynchronous standby from a synchronous one, and fails on a standby', async () => {
    const primary = await startPostgres({ isDurable: true });
    await primary.query(postgresSchema());
    const plainUser = await addUser('plain', primary);
    const standby = await startStandby(primary);
    expect(await doctor(primary.url)).toMatchObject({
      persistence: expect.stringMatching(/^ok/),
      standbys: expect.stringMatching(/^warn: Standbys connected: 1, of which 0 .*failover/),
    });
    expect((await doctor(plainUser)).standbys).toMatch(/^warn/);
    expect(await doctor(standby)).toMatchObject({
      locking: expect.stringMatching(/^fail: .*read-only/),
      standbys: expect.stringMatching(/^fail: This is a standby/),
      listen: expect.stringMatching(/^warn/),
    });

    for (const [names, state] of [
      ['*', 'sync'],
      ['ANY 1 (*)', 'quorum'],
    ]) {
      await primary.query(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
      await primary.query('SELECT pg_reload_conf()');
      const sql = 'SELECT 1 FROM pg_stat_replication WHERE sync_state = $1';
      await until(async () => (await primary.query(sql, [state])).length > 0);
      expect((await doctor(primary.url)).standbys).toMatch(/^ok: .*Each confirms/);
    }
    expect((await doctor(plainUser)).standbys).toMatch(/^unknown: .*pg_read_all_stats/);
    await primary.query('ALTER USER postgres SET synchronous_commit = local');
    expect((await doctor(primary.url)).standbys).toMatch(/^warn: .*synchronous_commit = on/);
  });

  it.skipIf(lacks('pgbouncer'))(
    'says that waiters poll behind PgBouncer, where run is quiet',
    async () => {
      const { url } = await startPgBouncer(postgres);
      expect(await doctor(url)).toMatchObject({
        locking: expect.stringMatching(/^ok/),
        listen: expect.stringMatching(/^warn: .*waiters poll/),
      });
      const held = await locks.getLock('pooled').lock();
      const waiter = start('run', ['pooled', '--', 'echo', 'ran'], url);
      await until(async () => (await locks.getLock('pooled').inspect()).waiters.length === 1);
      await held.unlock();
      expect(await waiter.ended).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
    },
  );
});
