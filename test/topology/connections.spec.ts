import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { expect, it, onTestFinished, vi } from 'vitest';
import type { Address } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { channelsOf } from '../support/leftovers.js';
import { failureOf } from '../support/promises.js';
import { scripts, startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { startNode, startReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';
import { CONTESTS, contestEveryKind } from './every-kind.js';

const redis = useRedis();

async function expectEveryKindToWork(source: Address['redis']) {
  const [holder, waiter] = [open({ redis: source }), open({ redis: source })];
  await (
    await contestEveryKind(holder, waiter)
  )();
  expect([...holder.warnings, ...waiter.warnings]).toEqual([]);
}

it('works with a password, and never shows a wrong one', async () => {
  const password = 'p@ss/wo:rd#1';
  const { host, port } = await startRedis({ args: ['--requirepass', password] });
  await expectEveryKindToWork(`redis://:${encodeURIComponent(password)}@${host}:${port}`);

  const locks = open({ redis: `redis://:hunter2@${host}:${port}` }, { commandTimeout: 2000 });
  const error = await failureOf(locks.getLock('job').lock());
  expect(error).toBeInstanceOf(LockUnavailableError);
  expect(error.message).toContain('WRONGPASS');
  expect(inspect([error, locks.warnings], { depth: null })).not.toContain('hunter2');
});

it.each(['a URL', 'a Sentinel', 'your own client'])(
  'logs one line with the address if %s refuses connections at the start',
  async (how) => {
    const server = await startRedis();
    const { host, port, url } = server;
    await server.stop();
    const sources = {
      'a URL': () => url,
      'a Sentinel': () => ({ name: 'main', sentinels: [{ host, port }] }),
      'your own client': () => ownClient(url).on('error', () => {}),
    };
    const locks = open({ redis: sources[how as 'a URL']() }, { commandTimeout: 300 });
    await until(() => locks.warnings.length > 0);
    await expect(locks.ping()).rejects.toThrow(LockUnavailableError);
    const line = new RegExp(`${host}:${port}.* cannot be reached`);
    expect(locks.warnings).toEqual([expect.stringMatching(line)]);
  },
);

it('never shows the password of a URL that it refuses', () => {
  expect(() => open({ redis: 'redis://:hunter 2@127.0.0.1' })).toThrow(
    /^(?!.*hunter).*must be a URL/,
  );
});

async function startTlsRedis() {
  const folder = mkdtempSync(join(tmpdir(), 'rlock-tls-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request =
    'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });
  const files = ['--tls-key-file', key, '--tls-cert-file', cert, '--tls-auth-clients', 'no'];
  const { host, port } = await startRedis({
    args: (port) => ['--port', '0', '--tls-port', String(port), ...files],
  });
  return { host, port, ca: readFileSync(cert) };
}

it('works over TLS, and refuses a certificate that it cannot trust', async () => {
  const { host, port, ca } = await startTlsRedis();
  await expectEveryKindToWork({ host, port, tls: { ca } });
  const locks = open({ redis: `rediss://${host}:${port}` }, { commandTimeout: 2000 });
  await expect(locks.ping()).rejects.toThrow(/self.signed certificate/);
});

it('throws nothing when it is closed in a TLS handshake that then fails twice', async () => {
  const { host, port } = await startTlsRedis();
  const relay = createServer({ allowHalfOpen: true }).listen(0, host);
  onTestFinished(() => void relay.close());
  await once(relay, 'listening');
  const address = { host, port: (relay.address() as AddressInfo).port };
  const connections = once(relay, 'connection');
  const locks = open({ redis: { ...address, tls: {}, disconnectTimeout: 20_000 } });
  const [client] = await connections;
  const server = connect({ host, port, allowHalfOpen: true });
  client.on('error', () => {}).pipe(server);
  await once(server, 'readable');
  const uncaught = vi.fn();
  process.on('uncaughtExceptionMonitor', uncaught);
  onTestFinished(() => void process.off('uncaughtExceptionMonitor', uncaught));

  await locks.close();
  // In one piece: the certificate that is not trusted, and the server's alert about the close.
  client.end(await buffer(server));
  await once(client, 'close');
  await expectEveryKindToWork(redis.server.url);
  expect(uncaught).not.toHaveBeenCalled();
});

it('keeps to its database number, and refuses one that does not exist', async () => {
  await redis.client().getLock('reentrant').lock();
  await expectEveryKindToWork(`${redis.server.url}/3`);

  const locks = open({ redis: `${redis.server.url}/99` });
  await expect(locks.getLock('job').lock()).rejects.toThrow(LockUsageError);
  expect(await redis.admin.keys('*')).toEqual(['reentrant']);
});

it.each([
  { lazyConnect: true },
  { enableAutoPipelining: true },
  { stringNumbers: true },
  { maxRetriesPerRequest: null },
  { enableOfflineQueue: false },
])("works on the user's own client with %j, and leaves it as it was", async (options) => {
  const client = ownClient(redis.server.url, options);
  if ('enableOfflineQueue' in options) await until(() => client.status === 'ready');
  const state = () => [JSON.stringify(client.options), client.eventNames()];
  const before = state();
  const locks = open({ redis: client as any });
  await (
    await contestEveryKind(redis.client(), locks)
  )();
  await locks.close();
  expect(await client.ping()).toBe('PONG');
  expect(state()).toEqual(before);
});

it("treats a client's keyPrefix as a prefix, for keys and channels alike", async () => {
  const [holder, waiter] = [
    redis.client({ prefix: 'app:' }),
    open({ redis: ownClient(redis.server.url, { keyPrefix: 'app:' }) as any }),
  ];
  const handOver = await CONTESTS.fenced!(holder, waiter, 'job');
  await redis.untilListening('redisson_lock__channel:{app:job}');
  await handOver();
  expect(await redis.admin.keys('*')).toEqual(['redisson_lock_token:{app:job}']);
  await eventually(() => channelsOf([redis.server]), []);
});

it('warns once of a policy that can evict locks, with the remedy', async () => {
  const server = await startRedis({
    args: ['--maxmemory-policy', 'volatile-lru', '--maxmemory', '1gb'],
  });
  const locks = open({ redis: server.url });
  await until(() => locks.warnings.length > 0);
  await server.restart();
  await until(() => locks.withLock('job', () => true));
  expect(locks.warnings).toEqual([
    expect.stringMatching(/volatile-lru.*Set maxmemory-policy noeviction/),
  ]);
});

it.each([
  { what: 'has no replica', replicas: 0, rights: [], waits: 0, warnings: [] },
  { what: 'refuses INFO', replicas: 1, rights: ['-info'], waits: 0, warnings: [] },
  {
    what: 'refuses WAIT',
    replicas: 1,
    rights: ['-wait'],
    waits: 1,
    warnings: [expect.stringContaining('Grant +wait')],
  },
])('confirms nothing, at no cost for a call, where Redis $what', async (row) => {
  const { primary, replicas } = await startReplicated(row.replicas);
  await primary.admin.acl('SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', ...row.rights);
  const proxy = await startProxy(primary);
  const { host, port } = proxy;
  const locks = open({
    redis: { host, port, username: 'app', password: 'secret', enableReadyCheck: false },
  });
  replicas[0]?.freeze();
  await locks.withLock('first', () => {});

  const handOver = await contestEveryKind(
    locks,
    open({ redis: primary.url }, { replicas: { count: 0 } }),
  );
  await handOver();
  expect([proxy.count({ command: /^WAIT$/ }), locks.warnings]).toEqual([row.waits, row.warnings]);
  proxy.commands.length = 0;
  for (let call = 0; call < 100; call++) await locks.withLock('job', () => {});
  // INFO is read by the clock, and not for each call.
  expect([proxy.count(scripts), proxy.count({ command: /^INFO$/ }) < 50]).toEqual([200, true]);
});

it('begins to confirm when a replica is added', async () => {
  const [primary, replica] = await Promise.all([startNode({}), startNode({})]);
  const locks = open({ redis: primary.url });
  await locks.withLock('job', () => {});
  await replica.admin.replicaof(primary.host, primary.port);
  await until(() =>
    locks.withLock('job', async () =>
      /cmdstat_wait/.test(await primary.admin.info('commandstats')),
    ),
  );
});

it('works in silence on a managed Redis with no WAIT, CONFIG or CLIENT, but for replicas', async () => {
  const args = ['WAIT', 'CONFIG', 'CLIENT'].flatMap((name) => ['--rename-command', name, '']);
  const { url, admin } = await startRedis({ args });
  await expectEveryKindToWork(url);

  const error = await failureOf(
    open({ redis: url }, { replicas: { count: 1 } })
      .getLock('job')
      .lock(),
  );
  expect(error).toBeInstanceOf(LockUsageError);
  expect(error.message).toContain('The replicas option needs WAIT');
  expect(await admin.exists('job')).toBe(0);
});

it.for([
  { why: 'has no room for one', refuse: ['CONFIG', 'SET', 'maxclients', '2'] },
  { why: 'has a new password', refuse: ['ACL', 'SETUSER', 'default', 'resetpass', '>new'] },
])('grants with no second connection and no ready check, where Redis $why', async ({ refuse }) => {
  const { url, admin } = await startRedis({
    args: ['--user', 'default', 'on', '>old', '~*', '&*', '+@all'],
    admin: { password: 'old' },
  });
  const client = ownClient(url, { enableReadyCheck: false, password: 'old' });
  await client.ping();
  await admin.call(refuse[0]!, ...refuse.slice(1));
  const locks = open({ redis: url }, { redis: client });
  expect(await locks.withLock('job', () => 'done')).toBe('done');
});

it('is silent where INFO is hidden', async () => {
  const args = ['--rename-command', 'INFO', '', '--maxmemory-policy', 'allkeys-lru'];
  const { host, port } = await startRedis({ args });
  await expectEveryKindToWork({ host, port, enableReadyCheck: false });
});
