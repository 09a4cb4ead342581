// The rights that docs/deployments.md lists.
import { randomUUID } from 'node:crypto';
import { LockUsageError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { channelsOf } from '../support/leftovers.js';
import { until } from '../support/until.js';
import { open, useRedis } from '../support/use-redis.js';
import { CONTESTS } from './every-kind.js';

const redis = useRedis();

const BASE = '~app:* +@read +@write +@scripting +@connection +info +time';
const CHANNELS = '&redisson_* +@pubsub';
const KEYS_BY_KIND = {
  reentrant: '',
  fenced: '~redisson_lock_token:*',
  fair: '~redisson_lock_queue:* ~redisson_lock_timeout:*',
  'read-write': '~{app:*',
  permits: '~{app:*',
  semaphore: '',
  latch: '',
};

async function replicasWith(rights: string) {
  const username = randomUUID();
  const rules = `on >secret resetchannels ${BASE} ${rights}`.split(' ').filter(Boolean);
  await redis.admin.call('ACL', 'SETUSER', username, ...rules);
  const { host, port } = redis.server;
  const connect = () =>
    open({ redis: { host, port, username, password: 'secret' } }, { prefix: 'app:' });
  return [connect(), connect()] as const;
}

it.each(Object.entries(KEYS_BY_KIND))('runs %s with its documented rights', async (kind, keys) => {
  const [holder, waiter] = await replicasWith(`${keys} ${CHANNELS}`);
  const handOver = await CONTESTS[kind]!(holder, waiter, 'job');
  await until(async () => (await channelsOf([redis.server])).length > 0);
  await handOver();
  expect([...holder.warnings, ...waiter.warnings]).toEqual([]);
});

it.each(Object.entries(KEYS_BY_KIND))(
  'polls for %s without channel rights, and warns once',
  async (kind, keys) => {
    const [holder, waiter] = await replicasWith(keys);
    await (
      await CONTESTS[kind]!(holder, waiter, 'job')
    )();
    expect(waiter.warnings).toEqual([
      expect.stringContaining(`waiters poll. Grant it ${CHANNELS.replace(' ', ' and ')}`),
    ]);
  },
);

it('inspects and forces a plain lock with no rights beyond its prefix', async () => {
  const [holder, other] = await replicasWith('');
  await holder.getLock('job').lock();
  expect((await other.getLock('job').inspect()).holders).toHaveLength(1);
  expect(await other.getLock('job').forceUnlock()).toBe(true);
});

it('refuses only the call whose keys are closed to the user', async () => {
  const [locks] = await replicasWith(CHANNELS);
  const [plain, fenced] = await Promise.allSettled([
    locks.getLock('a').lock(),
    locks.getFencedLock('b').lock(),
  ]);
  expect(plain).toMatchObject({ value: { isHeld: true } });
  expect(fenced).toMatchObject({ reason: expect.any(LockUsageError) });
});
