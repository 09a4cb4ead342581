// The examples that name a kind of deployment, each on real servers of that kind.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import type { LockModuleOptions } from 'nestjs-rlock';
import { expect, onTestFinished, vi } from 'vitest';
import { temporaryFolder } from '../../package/shell.js';
import { type RedisServer, startRedis } from '../../support/redis-server.js';
import { startCluster } from '../../support/topologies.js';
import { startReplicated } from '../../support/topologies/replicated.js';
import { LOOPBACK } from './own-ports.js';
import type { ExampleRun, Use } from './run.js';

const PASSWORD = 'secret';

export const tlsSentinelAndCluster: Use = async (run) => {
  const [secure, primary, cluster] = await Promise.all([
    startWithTls(),
    startRedis({ args: ['--requirepass', PASSWORD], admin: { password: PASSWORD } }),
    startCluster(),
  ]);
  run.allow(primary, ...cluster.nodes);
  run.serve('redis.internal', secure);
  run.serve('sentinel-1', await sentinelOf(primary, [`sentinel auth-pass main ${PASSWORD}`]));
  run.serve('node-1', cluster.nodes[0]!);

  const options = await run.load();
  onTestFinished(() => options.cluster.redis.disconnect());
  await expectLockOn(secure, run, options.single);
  await expectLockOn(primary, run, options.sentinel);
  await expectLockOn(await cluster.primaryOf('probe'), run, options.cluster);
};

export const confirmedReplicas: Use = async (run) => {
  const { primary, replicas } = await startReplicated(2);
  run.allow(primary, ...replicas);
  run.serve('sentinel-1', await sentinelOf(primary));
  const { options } = await run.load();
  for (const replica of replicas) await expectLockOn(replica, run, options);
};

async function expectLockOn({ admin }: RedisServer, run: ExampleRun, options: LockModuleOptions) {
  const locks = await run.service(options);
  expect(await locks.withLock('probe', () => admin.exists('probe'))).toBe(1);
}

function sentinelOf({ host, port }: RedisServer, settings: string[] = []) {
  return startRedis({ sentinel: [`sentinel monitor main ${host} ${port} 1`, ...settings] });
}

/** A server with the example's user and database, whose certificate this process trusts. */
function startWithTls() {
  const folder = temporaryFolder();
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:${LOOPBACK}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });

  // Node reads NODE_EXTRA_CA_CERTS only as it starts.
  const { connect } = tls;
  const trusting = (options: any) => connect({ ...options, ca: readFileSync(cert) });
  const spy = vi.spyOn(tls, 'connect').mockImplementation(trusting);
  onTestFinished(() => spy.mockRestore());

  return startRedis({
    args: (port) => [
      ...['--port', '0', '--tls-port', String(port), '--tls-auth-clients', 'no'],
      ...['--tls-key-file', key, '--tls-cert-file', cert],
      ...['--user', 'app', 'on', `>${PASSWORD}`, '~*', '&*', '+@all'],
    ],
    admin: { tls: {}, db: 2 },
  });
}
