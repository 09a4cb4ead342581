// Replicas that are far away, listed under one address, or long gone.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, it, type TestContext } from 'vitest';
import { openSlowLink } from '../../apps/bench/src/rig/slow-link.js';
import { connect, type Options } from '../support/clients.js';
import { watched } from '../support/promises.js';
import { startProxy } from '../support/proxy.js';
import type { RedisServer } from '../support/redis-server.js';
import { startReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';

function clientOf(test: TestContext, { host, port }: RedisServer, options?: Options) {
  const locks = connect({ redis: { host, port, enableReadyCheck: false } }, options);
  test.onTestFinished(() => locks.close());
  return locks;
}

async function replicated(test: TestContext, count: number, args: string[] = []) {
  const set = await startReplicated(count, { args });
  test.onTestFinished(() => set.stop());
  return set;
}

describe.concurrent('a replica that is 250 ms away', () => {
  const ONE = { replicas: { count: 1, timeout: '30s' } } as const;
  it.for([
    { how: 'by default', options: {}, rights: [] },
    { how: 'with a count', options: ONE, rights: [] },
    { how: 'with a count, where INFO is refused', options: ONE, rights: ['-info'] },
  ])('confirms while the writes never stop, $how', async ({ options, rights }, test) => {
    const { primary, replicas } = await replicated(test, 1);
    const replica = replicas[0]!;
    const link = await openSlowLink(primary.port, 250);
    test.onTestFinished(() => link.close());
    await replica.admin.replicaof(primary.host, link.port);
    await until(async () => (await replica.info('master_link_status')) === 'up');
    await primary.admin.acl('SETUSER', 'default', '+@all', ...rights);

    const locks = clientOf(test, primary, options);
    const calls: Promise<unknown>[] = [];
    const ask = () => calls[calls.push(locks.getLock(`job:${calls.length}`).lock()) - 1]!;
    const first = watched(ask());
    // The pace of the traffic. The test ends on the first call's answer.
    while (!first.isSettled) await sleep(20).then(() => void watched(ask()));
    await first;
    test.expect(await replica.admin.exists('job:0')).toBe(1);
    await Promise.all(calls);
  });
});

it.concurrent('waits for both of two replicas that are listed under one address', async (test) => {
  const announced = ['--replica-announce-ip', '127.0.0.1', '--replica-announce-port', '1'];
  const { primary } = await replicated(test, 2, announced);
  const proxy = await startProxy(primary);
  const locks = connect({ redis: proxy.url });
  test.onTestFinished(() => locks.close());
  await locks.getLock('job').lock();
  const waits = proxy.commands.filter(({ name }) => name === 'WAIT');
  test.expect(new Set(waits.map(({ args }) => args[0]))).toEqual(new Set(['2']));
});

it.concurrent('takes a replica that has long gone off the record', async (test) => {
  const { primary, replicas } = await replicated(test, 1, ['--repl-backlog-ttl', '1']);
  const record = async () => (await primary.admin.get('rlock:replicas'))?.split(' ').length;
  const earlier = clientOf(test, primary);
  await earlier.withLock('job', () => {});
  await until(async () => (await record()) === 2);
  await earlier.close();
  await replicas[0]!.kill();
  await until(async () => (await primary.info('repl_backlog_active')) === '0');

  await clientOf(test, primary).withLock('job', () => {});
  await until(async () => (await record()) === 1);
});
