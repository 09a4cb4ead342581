import { beforeAll, expect, it } from 'vitest';
import { type SentinelSet, startSentinel } from '../support/topologies.js';
import { untilReplicated } from '../support/topologies/replicated.js';
import { open } from '../support/use-redis.js';
import { contestEveryKind } from './every-kind.js';
import { expectWaitersToOutlast } from './under-load.js';

const password = 'secret';
let set: SentinelSet;
beforeAll(async () => {
  const args = ['--requirepass', password, '--masterauth', password];
  set = await startSentinel({ args, admin: { password } });
});

it('fails no waiter that has an outageTimeout, when the primary dies under load', async () => {
  const primary = await set.primary();
  await expectWaitersToOutlast(
    { primary, replicas: 2, failOver: () => set.failover('kill') },
    (options) => open({ redis: { ...set.options, password } }, options),
    'load:',
  );
  await set.revive(primary);
});

// A commandTimeout above the length of a failover keeps waiters through it.
it.each([
  { how: 'graceful', options: { replicas: { count: 1, timeout: 20_000 } } },
  { how: 'kill', options: {} },
] as const)(
  'keeps holders and waiters of every kind through a $how failover',
  async ({ how, options }) => {
    const connect = () =>
      open({ redis: { ...set.options, password } }, { commandTimeout: 50_000, ...options });
    const [holder, waiter] = [connect(), connect()];
    const handOver = await contestEveryKind(holder, waiter, (kind) => `${how}:${kind}`);
    await untilReplicated(await set.primary(), 2);

    const { to } = await set.failover(how);
    await handOver();
    expect(await holder.withLock('after', () => to.admin.exists('after'))).toBe(1);
  },
);
