// Pins docs/redis-layout.md. Replicas of other releases rely on it, so it may only be added to.
import { expect, it } from 'vitest';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const CLIENT = /[\w-]{12}\/\d+@[^:#\s"]+/g;

/** Every key, with `C` for a client, `T` for a time, and a `~` after the name of one that expires. */
async function stored(): Promise<Record<string, unknown>> {
  const { admin } = redis;
  const readers: Record<string, (key: string) => Promise<unknown>> = {
    string: (key) => admin.get(key),
    hash: (key) => admin.hgetall(key),
    list: (key) => admin.lrange(key, 0, -1),
    zset: (key) => admin.zrange(key, 0, -1, 'WITHSCORES'),
  };
  const all: Record<string, unknown> = {};
  for (const key of await admin.keys('*')) {
    const expires = (await admin.pttl(key)) > 0 ? '~' : '';
    all[key + expires] = await readers[await admin.type(key)]!(key);
  }
  return JSON.parse(
    JSON.stringify(all)
      .replaceAll(CLIENT, 'C')
      .replaceAll(/\d{16}/g, 'TOKEN')
      .replaceAll(/\d{13}/g, 'T'),
  );
}

it('keeps a fenced lock, its hold count and its waiters in one hash', async () => {
  const lock = redis.client({ prefix: 'app:' }).getFencedLock('job');
  const handle = await lock.lock({ label: 'Jobs.run' });
  await handle.run(() => lock.lock());
  redis
    .client({ prefix: 'app:' })
    .getLock('job')
    .lock()
    .catch(() => {});
  await redis.untilListening('redisson_lock__channel:{app:job}');
  expect(await stored()).toEqual({
    'app:job~': {
      'C:1': '2',
      'rlock:info': 'T fenced Jobs.run',
      'rlock:token': 'TOKEN',
      'rlock:waiting': 'C',
    },
    'redisson_lock_token:{app:job}~': 'TOKEN',
  });
});

it("keeps a fair lock's queue beside it", async () => {
  const lock = redis.client().getFairLock('job');
  await lock.lock();
  lock.lock().catch(() => {});
  await redis.untilQueued(lock, 1);
  expect(await stored()).toEqual({
    'job~': { 'C:1': '1', 'rlock:info': 'T fair' },
    'redisson_lock_queue:{job}~': ['C:2'],
    'redisson_lock_timeout:{job}~': ['C:2', 'T'],
    'rlock:alive:{job}~': ['C:2', 'T'],
  });
});

it('gives each reader and writer a field and a lease key', async () => {
  const lock = redis.client().getReadWriteLock('{doc}:7');
  await lock.readLock().lock();
  lock
    .writeLock()
    .lock()
    .catch(() => {});
  await redis.untilListening('redisson_rwlock:{doc}:7');
  await redis.client().getReadWriteLock('other').writeLock().lock();
  expect(await stored()).toEqual({
    '{doc}:7~': { mode: 'read', 'C:1': '1' },
    '{doc}:7:C:1:rwlock_timeout:1~': 'T read',
    'rlock:waiters:{doc}:7~': { 'C:write': 'T T' },
    'other~': { mode: 'write', 'C:1:write': '1' },
    '{other}:C:1:write:rwlock_timeout:1~': 'T write',
  });
});

it('keeps semaphores and latches as numbers, with a receipt for each change', async () => {
  const locks = redis.client();
  await locks.getCountDownLatch('latch').trySetCount(2);
  const pool = locks.getPermitExpirableSemaphore('pool');
  await pool.trySetPermits(3);
  await pool.acquire();
  expect(await stored()).toEqual({
    latch: '2',
    'rlock:receipt:{latch}:C#1~': 'C:1 1',
    pool: '2',
    'rlock:receipt:{pool}:C#1~': 'C:2 1',
    '{pool}:timeout': [expect.any(String), 'T'],
  });
  expect((await redis.admin.zrangeBuffer('{pool}:timeout', 0, -1))[0]).toHaveLength(16);
});

it('respects a hold that is already there in this layout', async () => {
  const owner = 'AAAAAAAAAAAA/7@web-1:3';
  await redis.admin.hset(
    'job',
    owner,
    2,
    'rlock:info',
    `${await redis.time()} fenced A.b`,
    'rlock:token',
    9,
  );
  await redis.admin.pexpire('job', 600_000);
  const lock = redis.client().getLock('job');
  expect(await lock.tryLock()).toBeNull();
  expect((await lock.inspect()).holders).toMatchObject([
    { owner, host: 'web-1', pid: 7, kind: 'fenced', label: 'A.b', holdCount: 2, fencingToken: 9 },
  ]);
});

const ODD_TEXTS = ['a b', 'é😀', `"'\\\n\r\0`, ']] --', '*', '%s', 'x'.repeat(4096)];

it.each(ODD_TEXTS)('takes name %# as text', async (name) => {
  const lock = redis.client().getFairLock(name);
  const seen = await lock.withLock({ label: name }, async () => [
    await redis.admin.keys('*'),
    (await lock.inspect()).holders[0]!.label,
  ]);
  expect(seen).toEqual([[name], name]);
});

it('takes them as text when they share a script, too', async () => {
  const client = redis.client();
  const locks = ODD_TEXTS.map((name) => client.getLock(name));
  const handles = await Promise.all(locks.map((lock) => lock.lock({ label: lock.name })));
  const seen = await Promise.all(locks.map((lock) => lock.inspect()));
  expect(seen.map(({ holders }) => holders[0]!.label)).toEqual(ODD_TEXTS);
  await Promise.all(handles.map((handle) => handle.unlock()));
  expect(await redis.admin.keys('*')).toEqual([]);
});
