import { LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NoEffectError, engineOf } from '../../libs/core/src/internal.js';
import { setUp, track } from './support/set-up.js';

const LEASE = { leaseTime: 5000 };
const down = new LockUnavailableError('down');

/** The store has not yet answered the transfer to the ticket. */
async function detaching() {
  const rig = setUp();
  const events = rig.recordEvents();
  const handle = await rig.hold(rig.client.getFencedLock('a'), { label: 'order' }, 7);
  const ticket = track(handle.detach(LEASE));
  return { ...rig, events, handle, ticket, transfer: await rig.store.next('transfer') };
}

/** The store has not yet answered the transfer from the ticket. */
async function adopting() {
  const { transfer, ticket, ...rig } = await detaching();
  await transfer.answer();
  const call = track(rig.client.adopt(ticket.value));
  const adoption = await rig.store.next('transfer', { kind: 'fenced', claim: transfer.to });
  return { ...rig, ticket: ticket.value, call, adoption };
}

describe('detach()', () => {
  it('gives the lock to a claim of its own, and ends the handle', async () => {
    const { store, clock, handle, ticket, transfer, events } = await detaching();
    expect(transfer.to).toMatchObject({ leaseMs: 5000, label: 'order', permits: 1 });
    expect(transfer.to.owner).not.toBe(transfer.claim.owner);
    expect([handle.isHeld, ticket.state]).toEqual([false, 'pending']);
    await transfer.answer();
    await handle.unlock();
    expect([ticket.state, clock.timers.size, await store.pending()]).toEqual(['resolved', 0, []]);
    expect(events.at(-1)).toMatchObject({ type: 'released', detached: true });
    await expect(handle.detach(LEASE)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });

  it.each([0, 30_000])('gives no ticket for a lock that is gone after %i ms', async (ms) => {
    const { clock, ticket, transfer } = await detaching();
    clock.stall(ms);
    await transfer.answer(false);
    expect(ticket.error).toMatchObject({ code: 'LOCK_LOST' });
  });

  it('releases both claims if the store is silent, and that of the ticket again later', async () => {
    const { store, clock, ticket, transfer } = await detaching();
    await transfer.fail(down);
    await store.accept('release', { claim: transfer.claim });
    await store.accept('release', { claim: transfer.to });
    await clock.advance(2000);
    await store.accept('release', { claim: transfer.to });
    expect([ticket.error, await store.pending()]).toEqual([down, []]);
  });

  it('releases its own claim too, if its attempt may still arrive', async () => {
    const { lock, store } = setUp();
    const call = track(lock.lock());
    await (await store.next('attempt')).answer({ granted: true, mayRunAgain: true });
    track(call.value.detach(LEASE));
    const { claim } = await store.accept('transfer');
    await store.next('release', { claim });
  });

  it('passes nothing on in memory, and wakes the waiter who counted on a release', async () => {
    const { lock, store } = setUp();
    const [first, next] = [track(lock.lock()), track(lock.lock())];
    await (await store.next('attempt')).answer({ granted: true, allowsLocalHandoff: true });
    track(first.value.detach(LEASE));
    await store.accept('transfer');
    expect([next.state, await store.pending()]).toEqual(['pending', ['attempt a']]);
  });

  it('needs a lease', async () => {
    const { lock, hold } = setUp();
    const handle = await hold(lock);
    await expect(handle.detach(undefined as never)).rejects.toThrow("the ticket's lifetime");
    await expect(handle.detach({ leaseTime: 0 })).rejects.toThrow('leaseTime');
    expect(handle.isHeld).toBe(true);
  });

  it('says why it refuses, and keeps the lock', async () => {
    const { client, store } = setUp();
    store.agreesToAll = true;
    const lock = (name: string) => client.getLock(name);
    const [reentered, kept] = [await lock('b').lock(), await lock('d').lock()];
    await reentered.run(() => lock('b').lock());
    await kept.run(() => lock('d').withLock({ holdAtLeast: 100 }, () => {}));
    const wrongKind = 'only reentrant and fenced locks, limiters and expiring permits can';
    const refusals = [
      ['a', await client.getFairLock('a').lock(), wrongKind],
      ['b', reentered, 'it has been re-entered, and another call still relies on it'],
      ['c', await lock('c').lock({ holdAtLeast: 100 }), 'it was taken with holdAtLeast'],
      ['d', kept, 'it was taken with holdAtLeast'],
      ['e', await client.getMultiLock(lock('e'), lock('f')).lock(), wrongKind],
    ] as const;
    for (const [name, handle, why] of refusals) {
      const error = new LockUsageError(`Lock "${name}" cannot be detached: ${why}`);
      await expect(handle.detach(LEASE)).rejects.toThrow(error);
      expect(handle.isHeld).toBe(true);
    }
  });
});

describe('adopt()', () => {
  it('gives a handle with the same token, which renews and releases the lock itself', async () => {
    const { store, clock, call, adoption } = await adopting();
    expect(adoption.to).toMatchObject({ label: 'order', leaseMs: 30_000 });
    await adoption.answer();
    expect(call.value).toMatchObject({ name: 'a', fencingToken: 7, isHeld: true });
    await clock.advance(10_000);
    await store.accept('renew', { claim: adoption.to });
    track(call.value.unlock());
    await store.next('release', { claim: adoption.to });
  });

  it('fails at once for a ticket that holds nothing, and observers hear of that', async () => {
    const { store, call, adoption, events } = await adopting();
    await adoption.answer(false);
    expect(call.error.message).toBe(
      'Lock "a" was lost: its ticket has been adopted already, has expired, or the lock was forced open',
    );
    expect(events.at(-1)).toMatchObject({ type: 'failed', kind: 'fenced', error: call.error });
    expect(await store.pending()).toEqual([]);
  });

  it('does not wait behind another adoption', async () => {
    const { client, store, ticket } = await adopting();
    track(client.adopt(ticket));
    expect(await store.pending()).toEqual(['transfer a']);
  });

  it('gives nothing back if its command had no effect', async () => {
    const { store, call, adoption } = await adopting();
    await adoption.fail(new NoEffectError('down'));
    expect([call.error.message, await store.pending()]).toEqual(['down', []]);
  });

  it('takes the lock over from an earlier call that could not give it back', async () => {
    const { client, store, ticket, adoption } = await adopting();
    await adoption.fail(down);
    await (await store.next('transfer')).fail(down);
    const retry = track(client.adopt(ticket));
    await store.accept('transfer', { claim: adoption.to });
    expect(retry.value.isHeld).toBe(true);
  });

  it('turns to the ticket if the earlier call has nothing, and forgets that call', async () => {
    const { client, store, clock, ticket, adoption } = await adopting();
    await adoption.fail(down);
    await store.accept('transfer');
    const retry = track(client.adopt(ticket));
    await (await store.next('transfer', { claim: adoption.to })).answer(false);
    await store.accept('transfer', { claim: adoption.claim });
    expect(retry.value.isHeld).toBe(true);
    await clock.advance(30_000);
    expect(engineOf(client).adopter.failed.size).toBe(0);
  });

  it('gives the lock back if the outcome is unknown, and again only if it came late', async () => {
    const { store, clock, call, adoption } = await adopting();
    const back = { claim: adoption.to, to: adoption.claim };
    const look = { claim: adoption.to, leaseMs: 0, holdCount: 1 };
    await adoption.fail(down);
    await store.accept('transfer', back);
    expect(call.error).toBe(down);
    await clock.advance(2000);
    // A transfer would renew the ticket.
    await (await store.next('renew', look)).answer(false);
    expect(await store.pending()).toEqual([]);
    await clock.advance(2000);
    await store.accept('renew', look);
    await store.next('transfer', back);
  });
});
