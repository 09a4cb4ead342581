import { Redis } from 'ioredis';
import { expect, it } from 'vitest';
import { connect } from '../support/clients.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { startReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';

// Connections are then looked at every 2 s, and replaced after 2 s of silence.
const commandTimeout = 1000;

it.concurrent(
  'replaces the main, subscriber and WAIT connections that a NAT has dropped',
  async (test) => {
    const { primary } = await startReplicated(1);
    const proxy = await startProxy(primary);
    const holder = connect({ redis: primary.url });
    // Only with the user's own client does WAIT have a connection of its own.
    const own = new Redis(proxy.url, { socketTimeout: 2000 }).on('error', () => {});
    const locks = connect({ redis: own as any }, { commandTimeout });
    test.onTestFinished(() => own.disconnect());
    for (const client of [holder, locks]) test.onTestFinished(() => client.close());
    await until(() => locks.withLock('warm-up', () => true));
    await holder.getCountDownLatch('latch').trySetCount(1);
    // It looks at the latch every second, on the connection that is about to be dropped.
    const waiting = locks.getCountDownLatch('latch').await({ outageTimeout: Infinity });
    await until(() => proxy.connections('subscriber') === 1);
    await locks.ping();

    // The main connection lives on, so each of the others has to be found by itself.
    const main = proxy.commands.findLast(({ name }) => name === 'PING')!.connection;
    const wait = proxy.commands.findLast(({ name }) => name === 'WAIT')!.connection;
    const subscriber = proxy.commands.findLast(({ name }) => name === 'SUBSCRIBE')!.connection;
    proxy.forget([wait, subscriber]);
    await until(() => proxy.abandoned.has(wait) && proxy.abandoned.has(subscriber));
    await holder.getCountDownLatch('latch').countDown();
    await waiting;

    proxy.forget([main]);
    await until(() => proxy.abandoned.has(main));
    expect(await locks.withLock('tick', () => 'ran')).toBe('ran');
  },
);

it.concurrent.for([
  { socketTimeout: 2000, warnings: [] },
  { socketTimeout: undefined, warnings: [expect.stringMatching(/does not answer.*socketTimeout/)] },
])(
  "finds that the user's own client was dropped, with socketTimeout $socketTimeout",
  async ({ socketTimeout, warnings }, test) => {
    const proxy = await startProxy(await startRedis());
    const client = new Redis(proxy.url, { socketTimeout }).on('error', () => {});
    const locks = connect({ redis: client as any }, { commandTimeout });
    test.onTestFinished(() => locks.close().then(() => client.disconnect()));
    await until(() => locks.ping().then(() => true));

    proxy.forget([1]);
    await until(() => proxy.abandoned.has(1) || locks.warnings.length > 0);
    expect(locks.warnings).toEqual(warnings);
    expect(proxy.abandoned.has(1)).toBe(socketTimeout !== undefined);
  },
);
