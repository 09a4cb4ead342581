// An operation gives the same answer alone, where a free lock takes a short path, as in a batch.
import { type LockClient, LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { failureOf } from '../support/promises.js';
import { type Command, scripts } from '../support/proxy.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const counterOf = (name: string) => `redisson_lock_token:{${name}}`;

it('gives each multi-lock of one script its own keys and tokens', async () => {
  const { locks, proxy } = await redis.proxied({ fencing: 'counter' });
  const last = { b: 100, d: 200, e: 300, h: 400, k: 500 };
  for (const [name, token] of Object.entries(last)) await redis.admin.set(counterOf(name), token);
  await redis.client().getLock('taken').lock();
  const fenced = (name: string) => locks.getFencedLock(name);

  const handles = await Promise.all([
    locks.getMultiLock('a', fenced('b'), 'c').tryLock({ label: 'mixed' }),
    locks.getMultiLock(fenced('d'), fenced('e')).tryLock({ label: 'fenced' }),
    locks.getMultiLock('f', 'g').tryLock({ label: 'plain' }),
    fenced('h').tryLock({ label: 'single' }),
    locks.getMultiLock('i', 'taken').tryLock({ label: 'refused' }),
    locks.getMultiLock('j', fenced('k')).tryLock({ label: 'last' }),
  ]);
  expect(proxy.count(scripts)).toBe(1);
  const [mixed, both, , single, refused, final] = handles;
  expect(refused).toBeNull();
  expect([
    mixed!.tokenOf('b'),
    both!.tokenOf('d'),
    both!.tokenOf('e'),
    single!.fencingToken,
    final!.tokenOf('k'),
  ]).toEqual([101, 201, 301, 401, 501]);

  const holders = async (name: string) =>
    (await locks.getLock(name).inspect()).holders.map((it) => [it.label, it.kind, it.fencingToken]);
  expect(await Promise.all('abcdefghijk'.split('').map(holders))).toEqual([
    [['mixed', 'reentrant', undefined]],
    [['mixed', 'fenced', 101]],
    [['mixed', 'reentrant', undefined]],
    [['fenced', 'fenced', 201]],
    [['fenced', 'fenced', 301]],
    [['plain', 'reentrant', undefined]],
    [['plain', 'reentrant', undefined]],
    [['single', 'fenced', 401]],
    [],
    [['last', 'reentrant', undefined]],
    [['last', 'fenced', 501]],
  ]);
  await Promise.all(handles.map(async (handle) => handle?.unlock()));
  expect(await redis.leftovers()).toEqual(['taken']);
});

type Take = (locks: LockClient, name: string) => Promise<unknown>;

describe.each<[string, Take]>([
  ['a reentrant lock', (locks, name) => locks.getLock(name).tryLock()],
  ['a fenced lock', (locks, name) => locks.getFencedLock(name).tryLock()],
  ['a multi-lock', (locks, name) => locks.getMultiLock(name, `${name}:2`).tryLock()],
])('%s, alone and in a batch', (_, take) => {
  /** Both errors for the name `bad`, and what came of the calls before and after it in the batch. */
  async function fail(breakIt: () => Promise<unknown>) {
    const { locks, proxy } = await redis.proxied();
    await breakIt();
    const alone = await failureOf(take(locks, 'bad'));
    const [before, batched, after] = await Promise.all(
      ['ok:1', 'bad', 'ok:2'].map((name) => failureOf(take(locks, name))),
    );
    const haveShared = ({ args }: Command) =>
      ['ok:1', 'bad', 'ok:2'].every((it) => args.includes(it));
    expect(proxy.count({ command: haveShared })).toBeGreaterThan(0);
    expect([batched.constructor, batched.message]).toEqual([alone.constructor, alone.message]);
    return { error: alone, others: [before, after] };
  }
  const granted = { didNotFail: { isHeld: true } };

  it('gives the same error for a key of another type', async () => {
    const { error, others } = await fail(() => redis.admin.set('bad', 'data'));
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain('WRONGTYPE');
    expect(others).toMatchObject([granted, granted]);
    expect([await redis.admin.get('bad'), await redis.admin.pttl('bad')]).toEqual(['data', -1]);
  });

  it('gives the same error for a key that is denied', async () => {
    const allow = (...keys: string[]) =>
      redis.admin.call('ACL', 'SETUSER', 'default', 'resetkeys', ...keys);
    onTestFinished(async () => {
      await allow('~*');
    });
    const { error, others } = await fail(() =>
      allow('~ok:*', '~redisson_lock_token:*', '~*rlock*'),
    );
    expect(error).toBeInstanceOf(LockUsageError);
    expect(error.message).toContain('is closed to this Redis user');
    expect(others).toMatchObject([granted, granted]);
  });

  it('gives the same error when memory is full', async () => {
    onTestFinished(async () => {
      await redis.admin.config('SET', 'maxmemory', '0');
    });
    const { error, others } = await fail(() => redis.admin.config('SET', 'maxmemory', '1'));
    for (const it of [error, ...others]) {
      expect(it).toBeInstanceOf(LockUnavailableError);
      expect(it.message).toContain('OOM');
    }
    expect(await redis.admin.dbsize()).toBe(0);
  });
});
