import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { renewalTime } from '../../libs/core/src/time/lease-times.js';
import { range } from '../support/promises.js';
import { setUp } from './support/set-up.js';

/** Every search for a held lock compares ids, so their reads count the work. */
async function idReadsToReenter(size: number): Promise<number> {
  const { client, store } = setUp();
  store.agreesToAll = true;
  let reads = 0;
  const open = store.open.bind(store);
  store.open = (kind, name) => {
    const primitive = open(kind, name);
    const { id } = primitive;
    return Object.defineProperty(primitive, 'id', { get: () => (reads++, id) });
  };
  const multi = client.getMultiLock(...range(size).map(String));
  const outer = await multi.lock();
  reads = 0;
  await outer.run(() => multi.lock());
  const readsToReenter = reads;
  expect(outer.run(() => multi.getHoldCount())).toBe(2);
  return readsToReenter;
}

it('re-enters a multi-lock of 10,000 names with linear work', async () => {
  const few = await idReadsToReenter(100);
  expect(few).toBeGreaterThanOrEqual(100);
  expect(await idReadsToReenter(10_000)).toBeLessThanOrEqual(few * 101);
});

describe('renewals that fall due together', () => {
  const IN_FLIGHT = 1024;

  async function dueTogether(count: number) {
    const rig = setUp();
    const { client, store, clock } = rig;
    store.agreesToAll = true;
    const handles = await Promise.all(range(count).map((n) => client.getLock(`${n}`).lock()));
    store.agreesToAll = false;
    await clock.advance(renewalTime(clock.now(), 30_000) - clock.now());
    return { ...rig, handles };
  }

  it('go out a thousand at a time, and each answer lets another go', async () => {
    const { store } = await dueTogether(IN_FLIGHT + 3);
    expect(await store.pending()).toHaveLength(IN_FLIGHT);
    await store.accept('renew');
    await (await store.next('renew')).fail(new LockUnavailableError('down'));
    expect(await store.pending()).toHaveLength(IN_FLIGHT);
    await store.accept('renew');
    await store.accept('renew');
    expect(await store.pending()).toHaveLength(IN_FLIGHT - 1);
  });

  it('are not held back for long by those that get no answer', async () => {
    const { store, clock } = await dueTogether(2 * IN_FLIGHT + 1);
    await clock.advance(11);
    expect(await store.pending()).toHaveLength(IN_FLIGHT);
    await clock.advance(1);
    expect(await store.pending()).toHaveLength(2 * IN_FLIGHT);
    await clock.advance(12);
    expect(new Set(await store.pending()).size).toBe(2 * IN_FLIGHT + 1);
  });

  it('are dropped for a lock that is released meanwhile', async () => {
    const { store, clock, handles } = await dueTogether(IN_FLIGHT + 1);
    const sent = new Set(await store.pending());
    const { name } = handles.find((it) => !sent.has(`renew ${it.name}`))!;
    void handles[Number(name)]!.unlock();
    await clock.advance(12);
    expect((await store.pending()).slice(IN_FLIGHT)).toEqual([`release ${name}`]);
  });
});
