import { type AcquireOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { type Handle, NOT_HELD, NoEffectError } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

function setUpMulti() {
  const rig = setUp();
  return { ...rig, multi: rig.client.getMultiLock('b', 'a') };
}

/** It holds `a`, and waits for `b`. */
async function halfTaken(options: AcquireOptions = {}) {
  const rig = setUpMulti();
  const call = track(rig.multi.lock(options));
  await rig.store.accept('attempt', { name: 'a' });
  await rig.store.refuse({ name: 'b', mode: 'none' });
  await rig.store.refuse({ name: 'b', mode: 'subscribed' });
  return { ...rig, call };
}

describe('a multi-lock', () => {
  it('takes, renews and releases every member', async () => {
    const { multi, store, clock } = setUpMulti();
    const call = track(multi.lock());
    for (const name of ['a', 'b']) await store.accept('attempt', { name });
    await clock.advance(10_000);
    for (let left = 2; left > 0; left--) await store.accept('renew');
    const unlock = track(call.value.unlock());
    for (const name of ['a', 'b']) await store.accept('release', { name });
    expect([unlock.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('is busy only once it has given back what it took', async () => {
    const { multi, store } = setUpMulti();
    const call = track(multi.tryLock());
    await store.accept('attempt');
    await store.refuse();
    expect(call.state).toBe('pending');
    await store.accept('release', { name: 'a' });
    expect(call.value).toBeNull();
  });

  it.each([
    ['before it rejects', new Error('WRONGTYPE'), 'pending'],
    ['without waiting, if the store is down', new NoEffectError('down'), 'rejected'],
  ])('gives back what it took after a failure: %s', async (_, error, state) => {
    const { multi, store } = setUpMulti();
    const call = track(multi.tryLock());
    await store.accept('attempt');
    await (await store.next('attempt')).fail(error);
    expect(await store.pending()).toContain('release a');
    expect(call.state).toBe(state);
    await store.accept('release');
    if (state === 'pending') await store.accept('release');
    expect(call.error).toBe(error);
  });

  it('waits for a busy member', async () => {
    const { store, call } = await halfTaken();
    store.agreesToAll = true;
    store.wake();
    await settle();
    expect(call.value.isHeld).toBe(true);
  });

  it('holds nothing after its deadline', async () => {
    const { store, clock, call } = await halfTaken({ waitTime: 500 });
    await clock.advance(500);
    await store.refuse();
    await store.accept('release', { name: 'a' });
    expect([call.error.code, await store.pending()]).toEqual(['LOCK_BUSY', []]);
  });

  it('does not hold one member for ever while it waits for another', async () => {
    const { store, clock, call } = await halfTaken();
    await clock.advance(1000);
    await store.refuse();
    await store.accept('release', { name: 'a' });
    await store.accept('attempt', { name: 'b' });
    await store.accept('attempt', { name: 'a' });
    expect(call.value.isHeld).toBe(true);
  });

  it('gives back later members before it waits for an earlier one', async () => {
    const { client, store } = setUp();
    track(client.getMultiLock('a', 'b', 'c').lock());
    await store.accept('attempt', { name: 'a' });
    await store.refuse({ name: 'b' });
    await store.accept('attempt', { name: 'c' });
    expect(await store.pending()).toEqual(['release c']);
  });

  it('holds a member for longer, the longer it has waited', async () => {
    const { multi, store, clock } = setUpMulti();
    track(multi.lock());
    await store.accept('attempt');
    await clock.advance(500);
    await store.refuse({ name: 'b' });
    await store.refuse({ name: 'b' });
    await clock.advance(2999);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await store.refuse({ name: 'b' });
    expect(await store.pending()).toEqual(['release a']);
  });

  it('waits through an outage for the member that it could not try', async () => {
    const { multi, store } = setUpMulti();
    const call = track(multi.lock({ outageTimeout: 1000 }));
    await (await store.next('attempt', { name: 'a' })).fail(new NoEffectError('down'));
    await store.accept('attempt', { name: 'a', mode: 'subscribed' });
    await store.accept('attempt', { name: 'b' });
    expect(call.value.isHeld).toBe(true);
  });

  it.each([
    ['it has no outageTimeout', {}, new NoEffectError('down')],
    ['it does not wait', { outageTimeout: 1000, waitTime: 0 }, new NoEffectError('down')],
    ['the failure is no outage', { outageTimeout: 1000 }, new Error('WRONGTYPE')],
  ])('fails at once if %s', async (_, options, error) => {
    const { multi, store } = setUpMulti();
    const call = track(multi.lock(options));
    await (await store.next('attempt')).fail(error);
    expect(call.error).toBe(error);
  });

  it('keeps a fixed lease up while it waits, and starts it when it has every member', async () => {
    const { store, clock, call } = await halfTaken({ leaseTime: 300 });
    store.agreesToAll = true;
    await clock.advance(900);
    store.wake();
    await clock.advance(294);
    expect(call.value.isHeld).toBe(true);
    await clock.advance(1);
    expect(call.value.isHeld).toBe(false);
  });

  it('takes a member again that it lost meanwhile, and gives up the third time', async () => {
    const { multi, store } = setUpMulti();
    const call = track(multi.lock({ leaseTime: 300 }));
    await store.accept('attempt', { name: 'a' });
    for (let loss = 0; loss < 3; loss++) {
      await store.accept('attempt', { name: 'b' });
      await store.accept('renew', { name: 'a', leaseMs: 300 });
      await (await store.next('renew', { name: 'b' })).answer(false);
      if (loss < 2) await store.accept('release', { name: 'b' });
    }
    expect(call.error).toEqual(
      new LockUnavailableError(
        'A multi-lock could not keep "b" on a lease of 300 ms while it took its other members',
      ),
    );
  });

  it('takes a member again whose fixed lease could not be started in an outage', async () => {
    const { multi, store } = setUpMulti();
    const call = track(multi.lock({ leaseTime: 300, outageTimeout: 1000 }));
    for (const name of ['a', 'b']) await store.accept('attempt', { name });
    await store.accept('renew', { name: 'a' });
    await (await store.next('renew', { name: 'b' })).fail(new LockUnavailableError('down'));
    for (const command of ['release', 'attempt'] as const)
      await store.accept(command, { name: 'b' });
    for (const name of ['a', 'b']) await store.accept('renew', { name });
    expect(call.value.isHeld).toBe(true);
  });

  it('waits on if its limit for holding one member ends in an outage', async () => {
    const { store, clock, call } = await halfTaken({ outageTimeout: 60_000 });
    await clock.advance(1000);
    await (await store.next('attempt', { name: 'b' })).fail(new NoEffectError('down'));
    await store.accept('withdraw', { name: 'b' });
    await store.accept('release', { name: 'a' });
    for (const name of ['b', 'a']) await store.accept('attempt', { name });
    expect(call.value.isHeld).toBe(true);
  });

  it('fails if the store cannot start its fixed leases', async () => {
    const { multi, store } = setUpMulti();
    const call = track(multi.lock({ leaseTime: 300 }));
    await store.accept('attempt');
    await store.accept('attempt');
    await (await store.next('renew')).fail(new LockUnavailableError('down'));
    expect(call.error.message).toBe('down');
  });

  it('is lost with any member, and lets the others expire', async () => {
    const { multi, store, clock, recordEvents } = setUpMulti();
    const events = recordEvents();
    const call = track(multi.lock());
    await store.accept('attempt');
    await store.accept('attempt');
    await clock.advance(10_000);
    await (await store.next('renew')).answer(false);
    await store.accept('renew');
    await clock.advance(60_000);
    await store.next('renew', { leaseMs: 0 });
    expect([call.value.signal.aborted, await store.pending()]).toEqual([true, []]);
    expect(events).toMatchObject([{ type: 'acquired', kind: 'multi' }, { type: 'lost' }]);
  });

  it.each([
    ['a loss before a failure', NOT_HELD, 'LOCK_LOST'],
    ['a failure', undefined, 'LOCK_UNAVAILABLE'],
  ])('releases every member, and reports %s', async (_, second, code) => {
    const { multi, store } = setUpMulti();
    const call = track(multi.withLock((handle) => handle.unlock()));
    await store.accept('attempt');
    await store.accept('attempt');
    await (await store.next('release')).fail(new LockUnavailableError('down'));
    await (await store.next('release')).answer(second);
    expect(call.error.code).toBe(code);
  });

  it('is trusted for as long as the member whose lease ends first', async () => {
    const { multi, store, clock } = setUpMulti();
    const call = track(multi.lock());
    for (let left = 2; left > 0; left--) {
      clock.stall(100);
      await store.accept('attempt');
    }
    expect((call.value as Handle).trustedForMs).toBe(29_698 - 200);
    expect(call.value.fencingToken).toBeUndefined();
  });
});

describe('a multi-lock that the store can take atomically', () => {
  it('needs one attempt, even for a fixed lease', async () => {
    const { multi, store } = setUpMulti();
    store.offerAtomicMultiLocks();
    const call = track(multi.withLock({ leaseTime: 300 }, () => 42));
    const { claim } = await store.accept('attempt', { name: 'a+b', mode: 'none' });
    for (const name of ['a', 'b']) await store.accept('release', { name, claim });
    expect(call.value).toBe(42);
  });

  it('has the token of its only fenced member', async () => {
    const { multi, store, hold } = setUpMulti();
    store.offerAtomicMultiLocks({ fencingTokens: [7] });
    const handle = await hold(multi);
    expect([handle.fencingToken, handle.tokenOf('a')]).toEqual([7, 7]);
    expect(() => handle.tokenOf('b')).toThrow("no fenced lock named 'b'");
  });

  it('gives the tokens of several only by their keys', async () => {
    const { multi, store, hold } = setUpMulti();
    store.offerAtomicMultiLocks({ fencingTokens: [7, 8] });
    const handle = await hold(multi);
    expect([handle.tokenOf('a'), handle.tokenOf(['b'])]).toEqual([7, 8]);
    expect(() => handle.fencingToken).toThrow('handle.tokenOf(key)');
  });

  it('waits for the member that was busy', async () => {
    const { multi, store } = setUpMulti();
    store.offerAtomicMultiLocks({ blocker: 1 });
    const call = track(multi.lock());
    await store.refuse({ name: 'a+b' });
    await store.accept('attempt', { name: 'b', mode: 'subscribed' });
    await store.accept('attempt', { name: 'a' });
    expect(call.value.isHeld).toBe(true);
  });

  it('holds nothing that it has not been granted, after an attempt with no answer', async () => {
    const { multi, store } = setUpMulti();
    store.offerAtomicMultiLocks();
    const call = track(multi.lock({ outageTimeout: 1000 }));
    await (await store.next('attempt')).fail(new LockUnavailableError('down'));
    await store.accept('release', { name: 'a+b' });
    await store.accept('attempt', { name: 'a' });
    expect(call.state).toBe('pending');
    await store.accept('attempt', { name: 'b' });
    expect(call.value.isHeld).toBe(true);
  });

  it('takes its members in order once a second attempt is refused', async () => {
    const { client, store } = setUp();
    store.offerAtomicMultiLocks({ blocker: 1 });
    track(client.getMultiLock('a', 'b', 'c').lock());
    await store.refuse({ name: 'a+b+c' });
    await store.accept('attempt', { name: 'b' });
    await store.refuse({ name: 'a+c' });
    await store.accept('release', { name: 'b' });
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('re-enters the members that its scope holds, and is no re-entry itself', async () => {
    const { client, lock, store, hold, recordEvents } = setUp();
    store.offerAtomicMultiLocks();
    const outer = await hold(lock);
    const events = recordEvents();
    track(outer.run(() => client.getMultiLock('a', 'b', 'c').lock()));
    await store.accept('attempt', { name: 'b+c' });
    await store.accept('renew', { name: 'a', holdCount: 2 });
    expect(events).toMatchObject([{ type: 'acquired', reentered: false }]);
  });
});
