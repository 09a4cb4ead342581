import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type LockClient,
  LockLostError,
  LockUnavailableError,
  LockUsageError,
} from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { STURDY_LEASE } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { aborted, failureOf, range } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };

describe.each([
  { members: 'plain', member: (locks: LockClient, name: string) => locks.getLock(name) },
  { members: 'fair', member: (locks: LockClient, name: string) => locks.getFairLock(name) },
])('a multi-lock of $members locks', ({ member }) => {
  const multi = (locks: LockClient, names: Iterable<string>) =>
    locks.getMultiLock(...Array.from(names, (name) => member(locks, name)));

  it('takes nothing if one member is busy', async () => {
    await member(redis.client(), 'b').lock();
    expect(await multi(redis.client(), 'abc').tryLock()).toBeNull();
    expect(await redis.leftovers()).toEqual(['b']);
  });

  it('does not deadlock with callers that name the members in other orders', async () => {
    const inside = new Set<string>();
    let served = 0;
    const callers = ['abc', 'cba', 'ba', 'ca', 'bc', 'b'].map(async (names) => {
      const lock = multi(redis.client(), names);
      for (const _ of range(10)) {
        await lock.withLock(forever, async () => {
          for (const name of names) expect(inside.has(name) || !inside.add(name)).toBe(false);
          await nextTurn();
          for (const name of names) inside.delete(name);
          served++;
        });
      }
    });
    await Promise.all(callers);
    expect(served).toBe(60);
    await eventually(redis.leftovers, []);
  });

  it('lets go of what it has for a scope that nests the members the other way round', async () => {
    const [a, b] = [redis.client(), redis.client()];
    const blocker = await member(b, 'a').lock();
    const outer = await member(a, 'b').lock();
    const both = multi(b, 'ab').withLock(forever, () => 'both');
    await redis.untilQueued(member(a, 'a'), 1);
    await blocker.unlock();
    await redis.untilQueued(member(a, 'b'), 1);

    await outer.run(() => member(a, 'a').withLock(forever, () => {}));
    await outer.unlock();
    expect(await both).toBe('both');
  });

  it('ignores duplicates, and re-enters what the scope holds', async () => {
    const locks = redis.client();
    const counts = () => ['a', 'b'].map((name) => member(locks, name).getHoldCount());
    await member(locks, 'a').withLock(async () => {
      expect(await multi(locks, 'abba').withLock(counts)).toEqual([2, 1]);
      expect(await redis.leftovers()).toEqual(['a']);
    });
  });

  it('loses the whole with one member, and lets the rest lapse', async () => {
    const handle = await multi(redis.client({ watchdogTimeout: STURDY_LEASE }), 'abc').lock();
    await redis.admin.del('b');
    expect(await aborted(handle.signal)).toMatchObject({ code: 'LOCK_LOST', lockName: 'b' });
    await eventually(redis.leftovers, []);
    await expect(handle.unlock()).rejects.toThrow(LockLostError);
  });

  it('takes 1,000 members', async () => {
    const lock = multi(redis.client(), range(1000).map(String));
    expect(await lock.withLock(() => redis.admin.dbsize())).toBe(1000);
    expect(await redis.admin.dbsize()).toBe(0);
  });
});

/** A multi-lock that has `a`, and waits for `b`. */
async function halfTaken(options: { signal?: AbortSignal; leaseTime?: number }) {
  const [locks, other] = [redis.client(), redis.client()];
  const [first, second] = [await other.getLock('a').lock(), await other.getLock('b').lock()];
  const call = locks.getMultiLock('a', 'b').lock(options);
  await redis.untilQueued(other.getLock('a'), 1);
  await first.unlock();
  await redis.untilQueued(other.getLock('b'), 1);
  return { call, second };
}

it('gives back the one member that it has when it is cancelled', async () => {
  const cancel = new AbortController();
  const { call } = await halfTaken({ signal: cancel.signal });
  cancel.abort();
  expect(await failureOf(call)).toBe(cancel.signal.reason);
  await eventually(redis.leftovers, ['b']);
});

it('starts every fixed lease once the last member is taken', async () => {
  const { call, second } = await halfTaken({ leaseTime: 60_000 });
  await until(async () => (await redis.admin.pttl('a')) < 59_950);
  const lastFreeAt = await redis.time();
  await second.unlock();
  await call;
  for (const name of 'ab') {
    const endsAt = (await redis.admin.pttl(name)) + (await redis.time());
    expect(endsAt).toBeGreaterThanOrEqual(lastFreeAt + 60_000 - 1);
  }
});

it('gives up, in place of starting again for ever, if it cannot keep its members', async () => {
  const { locks, proxy } = await redis.proxied();
  // Each member is granted within its lease, and has lapsed by the time the next is confirmed.
  proxy.delay(150);
  const members = ['a', 'b'].map((name) => locks.getFairLock(name));
  const call = locks.getMultiLock(...members).lock({ leaseTime: 390 });
  await expect(call).rejects.toThrow(LockUnavailableError);
  await eventually(redis.leftovers, []);
});

it('takes plain and fenced members in one script', async () => {
  const { locks, proxy } = await redis.proxied();
  const handle = await locks.getMultiLock('a', locks.getFencedLock('b'), 'c').lock();
  expect(proxy.count(scripts)).toBe(1);
  expect(handle.fencingToken).toBe(await locks.getFencedLock('b').getToken());
});

it('keeps the stronger of two members that are the same lock', async () => {
  const locks = redis.client();
  const lock = locks.getReadWriteLock('doc');
  const multi = locks.getMultiLock(
    lock.readLock(),
    lock.writeLock(),
    'a',
    locks.getFencedLock('a'),
  );
  await multi.lock();
  expect((await multi.inspect()).holders.map(({ kind }) => kind)).toEqual(['fenced', 'write']);
});

it("refuses no members, too many, and another client's", () => {
  const locks = redis.client();
  expect(() => locks.getMultiLock()).toThrow(LockUsageError);
  expect(() => locks.getMultiLock(...range(10_001).map(String))).toThrow('from 1 to 10000');
  expect(() => locks.getMultiLock(redis.client().getLock('a'))).toThrow('of the same client');
});
