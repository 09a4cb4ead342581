import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLockClient, type LockClient, LockLostError } from 'nestjs-rlock/core';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { AGES, testOptions } from '../support/clients.js';
import { startProxy } from '../support/proxy.js';
import { deferred } from '../support/promises.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { startCluster, startSentinel } from '../support/topologies.js';
import { until } from '../support/until.js';
import { rlock, startRlock } from './rlock.js';

const quiet = testOptions({}, []);
const namesIn = (json: string) => JSON.parse(json).map(({ name }: { name: string }) => name);
const rowsOf = (table: string) =>
  table
    .trim()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
const SELF = `${hostname()} pid ${process.pid}`;
let redis: RedisServer;
let locks: LockClient;

beforeAll(async () => {
  redis = await startRedis();
  locks = createLockClient({ redis: redis.url, ...quiet });
});
afterAll(() => locks.close());

describe('rlock list', () => {
  it("shows locks of every kind, Java's too, and no other key", async () => {
    await locks.getFencedLock('list:a').lock({ label: 'Orders.place' });
    await locks.getReadWriteLock('list:b').readLock().lock();
    await locks.getLock('elsewhere').lock();
    const java = `${randomUUID()}:7`;
    await redis.admin.multi().hset('list:c', java, 2).pexpire('list:c', AGES).exec();
    await redis.admin.multi().hset('list:cart', 'sku:1', 3).pexpire('list:cart', AGES).exec();
    await redis.admin.multi().hset('list:user', 'a', 'b', 'c', 'd').set('list:text', '1').exec();

    const table = (await rlock(['list', 'list:*'], ` ${redis.url} `)).stdout.trim().split('\n');
    expect(table.map((line) => line.split(/ {2,}/).slice(0, 4))).toEqual([
      ['NAME', 'KIND', 'HOLDER', 'METHOD'],
      ['list:a', 'fenced', `${hostname()} pid ${process.pid}`, 'Orders.place'],
      ['list:b', 'read', `${hostname()} pid ${process.pid}`, '-'],
      ['list:c', 'reentrant', java, '-'],
    ]);
    const { stdout } = await rlock(['list', '--json', '--redis', redis.url]);
    expect(namesIn(stdout)).toEqual(['elsewhere', 'list:a', 'list:b', 'list:c']);
    expect(await redis.admin.info('commandstats')).not.toContain('cmdstat_keys');
  });

  it('reads past the first page of the scan, and takes the prefix literally', async () => {
    await using prefixed = createLockClient({ redis: redis.url, prefix: 'app[1]:', ...quiet });
    const names = Array.from({ length: 2500 }, (_, i) => `n${i}`);
    await Promise.all(names.map((name) => prefixed.getLock(name).lock()));
    const { stdout } = await rlock(['list', '--json', '--prefix', 'app[1]:'], redis.url);
    expect(namesIn(stdout)).toEqual(names.toSorted());
  });

  it('prints control characters as text, and keeps them exact in JSON', async () => {
    const name = 'odd:\u001b[2J\n\u009b\u202e';
    await locks.getLock(name).lock({ label: 'bell\u0007' });
    const table = await rlock(['list', 'odd:*'], redis.url);
    const json = await rlock(['list', 'odd:*', '--json'], redis.url);
    expect(table.stdout).toContain(String.raw`odd:\u001b[2J\u000a\u009b\u202e`);
    expect(table.stdout + json.stdout).toMatch(/^[ -~\n]+$/);
    expect(namesIn(json.stdout)).toEqual([name]);
  });
});

describe('rlock inspect', () => {
  it('gives the holder and the waiters', async () => {
    const lock = locks.getFairLock('seen');
    const held = await lock.lock({ label: 'Report.build', leaseTime: 600_000 });
    const waiting = lock.lock();
    await until(async () => (await lock.inspect()).waiters.length === 1);
    expect(
      JSON.parse((await rlock(['inspect', 'seen', '--json'], redis.url)).stdout),
    ).toMatchObject({
      kind: 'fair',
      locked: true,
      holders: [{ pid: process.pid, label: 'Report.build', holdCount: 1 }],
      waiters: [{ pid: process.pid }],
    });
    expect((await rlock(['inspect', 'seen'], redis.url)).stdout).toContain('Waiting, next first');
    await held.unlock();
    await (await waiting).unlock();
    expect(await rlock(['inspect', 'seen'], redis.url)).toMatchObject({
      code: 0,
      stdout: 'Nobody holds "seen".\n',
    });
  });
});

describe('rlock unlock', () => {
  it('opens a lock that is only reserved for a process', async () => {
    await redis.admin
      .multi()
      .hset('kept', 'rlock:next', 'gone/1@host')
      .pexpire('kept', 600_000)
      .exec();
    expect(await rlock(['unlock', 'kept', '--yes'], redis.url)).toMatchObject({ code: 0 });
    expect(await redis.admin.exists('kept')).toBe(0);
  });

  it('asks first, and takes silence or anything but yes for no', async () => {
    const held = await locks.getLock('stuck').lock();
    for (const answer of ['', 'n\n', 'yellow\n']) {
      expect(await rlock(['unlock', 'stuck'], redis.url, answer)).toMatchObject({ code: 1 });
    }
    expect(await redis.admin.exists('stuck')).toBe(1);
    expect(await rlock(['unlock', 'stuck'], redis.url, ' Y\r\n')).toMatchObject({ code: 0 });
    await expect(held.unlock()).rejects.toBeInstanceOf(LockLostError);
  });

  it('spares a holder that came while it was asking', async () => {
    const first = await locks.getLock('moving').lock();
    const asking = startRlock(['unlock', 'moving'], redis.url);
    await asking.said('[y/N]');
    await first.unlock();
    const second = await locks.getLock('moving').lock();
    asking.child.stdin.end('y\n');
    expect(await asking.ended).toMatchObject({ code: 1 });
    await expect(second.unlock()).resolves.toBeUndefined();
  });

  it('opens a read-write lock with --yes, and says when there is nothing to open', async () => {
    await locks.getReadWriteLock('rw').writeLock().lock();
    const unlock = () => rlock(['unlock', 'rw', '--yes', '--json'], redis.url);
    expect(await unlock()).toMatchObject({ code: 0, stdout: '{"name":"rw","unlocked":true}\n' });
    expect(await unlock()).toMatchObject({ code: 1, stdout: '{"name":"rw","unlocked":false}\n' });
  });

  it('never deletes a key that is not a lock', async () => {
    await redis.admin.multi().set('text', '1').hset('cart', 'sku:1', 3).expire('cart', 600).exec();
    await redis.admin.multi().hset('file', 'mode', 'read', 'size', 4).expire('file', 600).exec();
    for (const key of ['text', 'cart', 'file']) {
      expect(await rlock(['unlock', key, '--yes'], redis.url)).toMatchObject({ code: 64 });
      expect(await redis.admin.exists(key)).toBe(1);
    }
  });
});

describe('rlock jobs', () => {
  it('shows the last tick, how the last run ended, and who runs now', async () => {
    await using app = createLockClient({ redis: redis.url, prefix: 'jobs:', ...quiet });
    const cli = (...args: string[]) => rlock([...args, '--prefix', 'jobs:'], redis.url);
    expect(await cli('jobs')).toMatchObject({ code: 0, stdout: 'No jobs found.\n' });

    const failing = app.getJob('import', { attempts: 2 }).run(1500, () => {
      throw new Error('no file');
    });
    await expect(failing).rejects.toThrow('no file');
    const settle = app.getJob('settle');
    await settle.run(60_000, () => {});
    const finish = deferred();
    const running = settle.run(120_000, () => finish.promise);
    await until(async () => (await settle.inspect()).running.length);
    expect(await settle.run(180_000, () => {})).toMatchObject({ reason: 'overlap' });

    const [table, json, list, unlock] = await Promise.all([
      cli('jobs'),
      cli('jobs', 's*', '--json'),
      cli('list'),
      cli('unlock', 'rlock:job:settle', '--yes'),
    ]);
    finish.resolve();
    expect(await running).toMatchObject({ ran: true });

    const took = expect.stringMatching(/^[\d.]+m?s$/);
    const [early, runner] = ['1970-01-01T00:00:01.500Z', expect.stringContaining(`${SELF} for `)];
    expect(rowsOf(table.stdout)).toEqual([
      ['JOB', 'LAST TICK', 'LAST RUN', 'OUTCOME', 'DURATION', 'HOST', 'RUNNING NOW'],
      ['import', early, early, 'failed (attempt 2)', took, SELF, '-'],
      ['settle', '1970-01-01T00:03:00Z', '1970-01-01T00:01:00Z', 'succeeded', took, SELF, runner],
    ]);
    expect(JSON.parse(json.stdout)).toMatchObject([
      {
        name: 'settle',
        lastRun: { outcome: 'succeeded', pid: process.pid },
        running: [{ tick: '1970-01-01T00:02:00.000Z', attempt: 1, host: hostname() }],
      },
    ]);
    expect(list.stdout).toBe('No locks are held.\n');
    expect(unlock).toMatchObject({ code: 64, stderr: expect.stringContaining('See rlock jobs') });
  });
});

it('lists a leader, a limiter and a detached lock, and forces each open', async () => {
  await using app = createLockClient({ redis: redis.url, prefix: 'new:', ...quiet });
  const cli = (args: string[]) => rlock([...args, '--prefix', 'new:'], redis.url, 'y\n');
  const election = app.getLeaderElection('outbox', { watchdogTimeout: AGES });
  election.start();
  await until(() => election.isLeader);
  const places = await Promise.all([1, 2].map(() => app.getLimiter('export', 3).lock()));
  const ticket = await (await app.getLock('payout').lock()).detach({ leaseTime: '10m' });

  expect(rowsOf((await cli(['list'])).stdout).map((row) => row.slice(0, 3))).toEqual([
    ['NAME', 'KIND', 'HOLDER'],
    ['export', 'limiter 2/3', SELF],
    ['export', 'limiter 2/3', SELF],
    ['payout', 'reentrant', 'ticket (detached)'],
    ['rlock:leader:outbox', 'leader', SELF],
  ]);
  expect(JSON.parse((await cli(['inspect', 'export', '--json'])).stdout)).toMatchObject({
    kind: 'limiter',
    limit: 3,
  });

  const risks = {
    export: 'All 2 holders lose it',
    payout: 'no longer be adopted',
    'rlock:leader:outbox': 'before this leader finds out',
  };
  await Promise.all(
    Object.entries(risks).map(async ([name, risk]) => {
      const stderr = expect.stringContaining(risk);
      expect(await cli(['unlock', name])).toMatchObject({ code: 0, stderr });
    }),
  );
  for (const place of places) await expect(place.unlock()).rejects.toBeInstanceOf(LockLostError);
  await expect(app.adopt(ticket)).rejects.toBeInstanceOf(LockLostError);
  expect(await election.leader()).toBeNull();
});

describe('bad input', () => {
  it.each([
    [['lsit'], 'one of list, inspect, unlock, run'],
    [['inspect'], 'needs the name'],
    [['list', 'a', 'b'], 'takes one name'],
    [['doctor', 'a'], 'takes only options'],
    [['list', '--timeout', '0'], '--timeout must be'],
    [['list', '--yes'], 'list has no --yes'],
    [['list', '--jsno'], '--jsno'],
    [['run', 'job', 'ls'], 'after --'],
    [['run', 'job', '--wait', '5 parsecs', '--', 'ls'], '--wait must be a number of milliseconds'],
    [['list', '--redis', 'http://x'], 'must be a URL'],
  ])('%j is refused', async (args, message) => {
    const { code, stderr } = await rlock(args, redis.url);
    expect(stderr).toContain(message);
    expect(code).toBe(64);
  });

  it('does not guess where Redis is', async () => {
    expect((await rlock(['list'])).stderr).toContain('--redis or REDIS_URL');
  });

  it('gives Redis as long as --timeout says', async () => {
    const proxy = await startProxy(redis);
    proxy.delay(200);
    expect(await rlock(['inspect', 'a', '--timeout', '50'], proxy.url)).toMatchObject({ code: 69 });
    expect(await rlock(['inspect', 'a', '--timeout', '20s'], proxy.url)).toMatchObject({
      code: 0,
    });
  });

  it('names a wrong password as the cause, and does not print it', async () => {
    const { port } = await startRedis({ args: ['--requirepass', 'right'] });
    const { code, stderr } = await rlock(['list'], `redis://:hunter2@127.0.0.1:${port}`);
    expect(stderr).toContain('WRONGPASS');
    expect(stderr).not.toContain('hunter2');
    expect(code).toBe(69);
  });
});

describe('other topologies', () => {
  it('works on a whole cluster from the address of one node', async () => {
    const cluster = await startCluster();
    await using spread = createLockClient({ redis: cluster.connect(), ...quiet });
    const names = Array.from('abcdefgh');
    for (const name of names) await spread.getLock(name).lock();
    const { url } = cluster.nodes[0]!;
    expect(await rlock(['unlock', 'a', '-y'], url)).toMatchObject({ code: 0 });
    expect(namesIn((await rlock(['list', '--json'], url)).stdout)).toEqual(names.slice(1));
  });

  it('works on a TLS cluster whose certificate names only the host', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'rlock-tls-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
    const request =
      'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost';
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], {
      stdio: 'pipe',
    });
    const { admin, port } = await startRedis({
      args: (port) => [
        ...['--port', '0', '--tls-port', String(port), '--tls-auth-clients', 'no'],
        ...['--tls-key-file', key, '--tls-cert-file', cert, '--tls-ca-cert-file', cert],
        ...[
          '--cluster-enabled',
          'yes',
          '--tls-cluster',
          'yes',
          '--cluster-announce-ip',
          '127.0.0.1',
        ],
      ],
      admin: { tls: { ca: readFileSync(cert), servername: 'localhost' } },
    });
    await admin.cluster('ADDSLOTS', ...Array.from({ length: 16_384 }, (_, slot) => slot));
    await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));

    vi.stubEnv('NODE_EXTRA_CA_CERTS', cert);
    const byName = rlock(['run', 'job', '--', 'echo', 'ran'], `rediss://localhost:${port}`);
    const byAddress = rlock(['list', '--timeout', '2000'], `rediss://127.0.0.1:${port}`);
    vi.unstubAllEnvs();
    expect(await byName).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
    expect(await byAddress).toMatchObject({
      code: 69,
      stderr: expect.stringContaining('altnames'),
    });
  });

  it('gives a Sentinel its own password', async () => {
    const sentinel = [`sentinel monitor main ${redis.host} ${redis.port} 1`, 'requirepass secret'];
    const { url } = await startRedis({ sentinel });
    vi.stubEnv('REDIS_SENTINEL_PASSWORD', 'secret');
    const outcome = rlock(['inspect', 'free', '--sentinel', 'main'], url);
    vi.unstubAllEnvs();
    expect(await outcome).toMatchObject({ code: 0, stderr: '' });
  });

  it('finds the primary through a Sentinel', async () => {
    const set = await startSentinel();
    await using client = createLockClient({ redis: set.options, ...quiet });
    await client.getLock('job').lock();
    const { stdout } = await rlock(
      ['list', '--json', '--sentinel', set.name],
      set.sentinels[0]!.url,
    );
    expect(namesIn(stdout)).toEqual(['job']);
  });
});
