import type { AcquireOptions } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NoEffectError, engineOf } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

/** Each multi-lock asks for all its members in one attempt, which is named like `a+b`. */
function setUpArrivals() {
  const rig = setUp();
  const { client, store } = rig;
  store.offerAtomicMultiLocks();
  const multi = (names: string) => client.getMultiLock(...names.split('+'));
  return {
    ...rig,
    multi,
    ask: (names: string, options?: AcquireOptions) => track(multi(names).lock(options)),
    attempts: async () => (await store.pending()).filter((it) => it.startsWith('attempt')),
  };
}

describe('a multi-lock that shares a member with an earlier one of its process', () => {
  it('asks the store only once that one is released', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    const first = await hold(multi('a+b'));
    ask('b+c');
    expect(await attempts()).toEqual([]);
    track(first.unlock());
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('waits for each that is ahead of it, and for no other', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    const [left, right] = [await hold(multi('a+b')), await hold(multi('c+d'))];
    ask('b+c');
    ask('x+y');
    track(left.unlock());
    expect(await attempts()).toEqual(['attempt x+y']);
    track(right.unlock());
    expect(await attempts()).toEqual(['attempt x+y', 'attempt b+c']);
  });

  it('passes one that is itself waiting, since its own members are free', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    await hold(multi('a+b'));
    ask('b+c');
    ask('c+d');
    expect(await attempts()).toEqual(['attempt c+d']);
  });

  it('goes ahead when that one is blocked elsewhere by another member', async () => {
    const { ask, attempts, store } = setUpArrivals();
    ask('a+b');
    ask('b+c');
    ask('a+d');
    await store.refuse({ name: 'a+b' });
    expect(await attempts()).toEqual(['attempt a', 'attempt b+c']);
  });

  it('follows the first in the order of arrival', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    const first = await hold(multi('a+b'));
    for (const names of ['b+z', 'b+c', 'a+y', 'a+d']) ask(names);
    track(first.unlock());
    expect(await attempts()).toEqual(['attempt b+z', 'attempt a+y']);
  });

  it('is not passed by a later one whose member sorts first', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    const first = await hold(multi('a+b'));
    for (const names of ['b+z', 'a+z']) ask(names);
    track(first.unlock());
    expect(await attempts()).toEqual(['attempt b+z']);
  });

  it('does not move up when one between it and the first leaves', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    const first = await hold(multi('a+b'));
    const controller = new AbortController();
    ask('b+c', { signal: controller.signal });
    ask('b+d');
    controller.abort();
    expect(await attempts()).toEqual([]);
    track(first.unlock());
    expect(await attempts()).toEqual(['attempt b+d']);
  });

  it.each([
    [Infinity, 500],
    [200, 200],
  ])('with a waitTime of %d asks the store after %i ms anyway', async (waitTime, ms) => {
    const { multi, hold, ask, attempts, clock } = setUpArrivals();
    await hold(multi('a+b'));
    ask('b+c', { waitTime });
    await clock.advance(ms - 1);
    expect(await attempts()).toEqual([]);
    await clock.advance(1);
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('asks at once if it does not wait', async () => {
    const { multi, hold, ask, attempts } = setUpArrivals();
    await hold(multi('a+b'));
    ask('b+c', { waitTime: 0 });
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('goes ahead when that one is busy', async () => {
    const { ask, attempts, store } = setUpArrivals();
    ask('a+b', { waitTime: 0 });
    ask('b+c');
    await store.refuse({ name: 'a+b' });
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('goes ahead when that one fails', async () => {
    const { ask, attempts, store } = setUpArrivals();
    ask('a+b');
    ask('b+c');
    await (await store.next('attempt', { name: 'a+b' })).fail(new NoEffectError('down'));
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('goes ahead when that one is lost', async () => {
    const { multi, hold, ask, attempts, clock } = setUpArrivals();
    await hold(multi('a+b'), { leaseTime: 100 });
    ask('b+c');
    await clock.advance(100);
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('does not wait if it is called inside a lock', async () => {
    const { client, multi, hold, ask, attempts } = setUpArrivals();
    await hold(multi('a+b'));
    const outer = await hold(client.getLock('outer'));
    outer.run(() => ask('b+c'));
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('does not wait if both only read it', async () => {
    const { client, hold, attempts } = setUpArrivals();
    const reader = client.getReadWriteLock('a').readLock();
    await hold(client.getMultiLock(reader, 'b'));
    track(client.getMultiLock(reader, 'c').lock());
    expect(await attempts()).toHaveLength(1);
  });
});

describe('a multi-lock that finds a member busy, after an earlier one that shares a member', () => {
  async function bothRefused() {
    const rig = setUpArrivals();
    const controller = new AbortController();
    rig.ask('a+b', { signal: controller.signal });
    await rig.store.refuse({ name: 'a+b' });
    await rig.store.refuse({ name: 'a' });
    rig.ask('b+c');
    await rig.store.refuse({ name: 'b+c' });
    return { ...rig, controller };
  }

  it('asks again once that one has ended', async () => {
    const { attempts, controller } = await bothRefused();
    expect(await attempts()).toEqual([]);
    controller.abort();
    expect(await attempts()).toEqual(['attempt b+c']);
  });

  it('asks again after 500 ms anyway', async () => {
    const { attempts, clock } = await bothRefused();
    await clock.advance(499);
    expect(await attempts()).not.toContain('attempt b+c');
    await clock.advance(1);
    expect(await attempts()).toContain('attempt b+c');
  });

  it('is not in the way of one whose members are free', async () => {
    const { ask, attempts } = await bothRefused();
    ask('c+d');
    expect(await attempts()).toEqual(['attempt c+d']);
  });

  it('is forgotten when it ends', async () => {
    const { client, store, controller } = await bothRefused();
    store.agreesToAll = true;
    controller.abort();
    await settle();
    expect(engineOf(client).multiLocks.refusals.size).toBe(0);
  });
});

it('remembers nothing of multi-locks that have ended', async () => {
  const { client, multi, store, clock } = setUpArrivals();
  store.agreesToAll = true;
  const calls = ['a+b', 'b+c', 'a+c'].map((it) =>
    track(multi(it).withLock({ waitTime: 5000 }, () => it)),
  );
  await settle();
  expect(calls.map(({ value }) => value)).toEqual(['a+b', 'b+c', 'a+c']);
  expect([engineOf(client).multiLocks.arrivals.size, clock.keepsProcessAlive]).toEqual([0, false]);
});
