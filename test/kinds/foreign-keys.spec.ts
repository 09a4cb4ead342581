import { type LockClient, LockLostError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { failureOf, range } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

const locksOf = {
  reentrant: (locks: LockClient) => locks.getLock('k'),
  fenced: (locks: LockClient) => locks.getFencedLock('k'),
  fair: (locks: LockClient) => locks.getFairLock('k'),
  read: (locks: LockClient) => locks.getReadWriteLock('k').readLock(),
  write: (locks: LockClient) => locks.getReadWriteLock('k').writeLock(),
  multi: (locks: LockClient) => locks.getMultiLock('a', 'k'),
};
const counterCalls = [
  (locks: LockClient) => locks.getSemaphore('k').tryAcquire(),
  (locks: LockClient) => locks.getSemaphore('k').release(),
  (locks: LockClient) => locks.getSemaphore('k').delete(),
  (locks: LockClient) => locks.getPermitExpirableSemaphore('k').tryAcquire(),
  (locks: LockClient) => locks.getCountDownLatch('k').countDown(),
  (locks: LockClient) => locks.getCountDownLatch('k').trySetCount(1),
];

describe.each([
  ['a string', 'SET', 'hello'],
  ['a list', 'RPUSH', 'a'],
  ['a hash', 'HSET', 'name', 'Ada', 'age', '36'],
  ['a hash of one number', 'HSET', 'visits', '1'],
  ['a hash with a mode', 'HSET', 'mode', 'read', 'file', 'a.txt'],
])("%s under a lock's name", (_, command, ...values) => {
  it('is a usage error for every kind, and is left untouched', async () => {
    await redis.admin.call(command, 'k', ...values);
    const before = await redis.admin.dumpBuffer('k');
    const locks = redis.client();
    const calls = Object.values(locksOf).flatMap((open) => [
      () => open(locks).lock(),
      () => open(locks).forceUnlock(),
      () => open(locks).isLocked(),
    ]);
    for (const call of [...calls, ...counterCalls]) {
      expect(await failureOf(call(locks)), String(call)).toBeInstanceOf(LockUsageError);
    }
    expect(await redis.admin.dumpBuffer('k')).toEqual(before);
    expect(await redis.admin.pttl('k')).toBe(-1);
    expect(await redis.admin.exists('a')).toBe(0);
  });
});

it('takes a hash that could be a lock for a holder, but never deletes it', async () => {
  await redis.admin.multi().hset('k', 'sku:1', 2).expire('k', 600).exec();
  const lock = redis.client().getLock('k');
  expect(await lock.tryLock()).toBeNull();
  await expect(lock.forceUnlock()).rejects.toThrow('not a lock');
  expect(await redis.admin.hgetall('k')).toEqual({ 'sku:1': '2' });
});

it('fails only the caller whose key it is, in a script that others share', async () => {
  await redis.admin.set('k', 'hello');
  const { locks, proxy } = await redis.proxied();
  const calls = ['a', 'k', 'z'].map((name) => locks.getLock(name).tryLock());
  const outcomes = await Promise.allSettled(calls);
  expect(outcomes).toMatchObject([
    { value: { isHeld: true } },
    { reason: { code: 'LOCK_USAGE', message: expect.stringContaining('"k"') } },
    { value: { isHeld: true } },
  ]);
  const [first] = proxy.commands.filter(({ name }) => name.startsWith('EVAL'));
  expect(first!.args.slice(1, 5)).toEqual(['3', 'a', 'k', 'z']);
});

describe('one name as two kinds', () => {
  const exclusive = ['reentrant', 'fenced', 'fair'] as const;
  const pairs = <A, B>(these: readonly A[], those: readonly B[]) =>
    these.flatMap((one) => those.map((other) => [one, other] as const));
  const mixed = pairs(exclusive, ['read', 'write'] as const);

  it.each(pairs(exclusive, exclusive))('excludes, as %s and %s', async (first, second) => {
    await locksOf[first](redis.client()).lock();
    expect(await locksOf[second](redis.client()).tryLock()).toBeNull();
  });

  it.each([...mixed, ...mixed.map(([a, b]) => [b, a] as const)])(
    'is a usage error, as %s and %s',
    async (first, second) => {
      const handle = await locksOf[first](redis.client()).lock();
      await expect(locksOf[second](redis.client()).lock()).rejects.toThrow(LockUsageError);
      await handle.unlock();
    },
  );

  it('is a usage error as a lock and a counter', async () => {
    const locks = redis.client();
    await locks.withLock('k', async () => {
      for (const call of counterCalls) await expect(call(locks)).rejects.toThrow(LockUsageError);
    });
    await locks.getSemaphore('k').trySetPermits(1);
    await expect(locks.getLock('k').lock()).rejects.toThrow(LockUsageError);
  });
});

const holdable = { ...locksOf, limiter: (locks: LockClient) => locks.getLimiter('k', 3) };
const CART = { 'sku:1': '2', note: '1 gift' };

async function expectCartKept(error: any) {
  expect(error).toBeInstanceOf(LockLostError);
  expect(error.message).toMatch(/your app also keeps a hash under the Redis key "k".*prefix/);
  expect([await redis.admin.hgetall('k'), await redis.admin.pttl('k')]).toEqual([CART, -1]);
}

describe.each(Object.entries(holdable))(
  "the app writes to a %s lock's key while it holds",
  (_, open) => {
    const writeCart = () => redis.admin.hset('k', CART);

    it.each([{}, { holdAtLeast: 60_000 }])(
      'and the release with %j keeps its hash',
      async (options) => {
        await expectCartKept(await failureOf(open(redis.client()).withLock(options, writeCart)));
      },
    );

    it('and a renewal keeps its hash, and tells the holder', async () => {
      const handle = await open(redis.client()).lock();
      await writeCart();
      await expectCartKept(await failureOf(handle.extend(1000)));
      expect(handle.isHeld).toBe(false);
    });

    it('and a forced unlock keeps its hash', async () => {
      const lock = open(redis.client());
      await lock.lock();
      await writeCart();
      expect(await failureOf(lock.forceUnlock())).toBeInstanceOf(LockUsageError);
      expect(await redis.admin.hgetall('k')).toMatchObject(CART);
    });

    it.each(['DEL', 'SET'])('with %s, and the loss names the prefix option', async (command) => {
      const write = () => redis.admin.call(command, 'k', 'mine');
      const error = await failureOf(open(redis.client()).withLock(write));
      expect(error).toBeInstanceOf(LockLostError);
      expect(error.message).toContain('set the prefix option');
      if (command === 'SET')
        expect([await redis.admin.get('k'), await redis.admin.pttl('k')]).toEqual(['mine', -1]);
    });
  },
);

it.each(['reentrant', 'limiter'] as const)(
  "keeps the app's hash when a %s lock is detached",
  async (kind) => {
    const handle = await holdable[kind](redis.client()).lock();
    await redis.admin.hset('k', CART);
    await expectCartKept(await failureOf(handle.detach({ leaseTime: 1000 })));
  },
);

it("keeps the app's hash when a hot lock is handed on, and fails those who wait", async () => {
  const locks = redis.client();
  const calls = range(50).map((at) =>
    failureOf(
      locks.withLock('k', { waitTime: Infinity }, () => at === 10 && redis.admin.hset('k', CART)),
    ),
  );
  const outcomes = await Promise.all(calls);
  await expectCartKept(outcomes[10]);
  expect(outcomes.at(-1)).toSatisfy(
    (it) => it instanceof LockUsageError || it instanceof LockLostError,
  );
});

it.each([
  'rlock:leader:outbox',
  'rlock:job:pay',
  'rlock:replicas',
  'rlock:waiters:{a}',
  'redisson_lock_token:{a}',
  ['rlock', 'job', 'pay'],
])("refuses %j, one of the library's own keys, for every kind", async (name) => {
  const locks = redis.client();
  const getters = [
    'getLock',
    'getFairLock',
    'getFencedLock',
    'getReadWriteLock',
    'getRedLock',
    'getSemaphore',
    'getPermitExpirableSemaphore',
    'getCountDownLatch',
  ] as const;
  const calls = getters.map((getter) => () => locks[getter](name));
  for (const call of [
    ...calls,
    () => locks.getLimiter(name, 1),
    () => locks.getMultiLock('a', name),
  ]) {
    expect(call).toThrow("the library's own keys start with");
  }
  await expect(locks.withLock(name, () => {})).rejects.toThrow(LockUsageError);
  expect(await locks.withLock('rlock:jobs', () => 'allowed')).toBe('allowed');
});
