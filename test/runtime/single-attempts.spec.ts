import { getEventListeners } from 'node:events';
import { type AcquireOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

const closed = new LockUnavailableError('The lock client is closed');

function setUpAtomic() {
  const rig = setUp();
  rig.store.offerAtomicMultiLocks();
  return { ...rig, multi: rig.client.getMultiLock('a', 'b') };
}

/** One attempt for both members is in flight. */
async function asking(options?: AcquireOptions) {
  const rig = setUpAtomic();
  const call = track(rig.multi.lock(options));
  return { ...rig, call, attempt: await rig.store.next('attempt', { name: 'a+b' }) };
}

async function withTicket() {
  const rig = setUp();
  const ticket = track((await rig.hold(rig.lock)).detach({ leaseTime: 5000 }));
  await rig.store.accept('transfer');
  return { ...rig, ticket: ticket.value };
}

describe('the attempt for all the members of a multi-lock', () => {
  it('is not sent if the signal has aborted', async () => {
    const { multi, store } = setUpAtomic();
    const call = track(multi.lock({ signal: AbortSignal.abort('stop') }));
    expect([await store.pending(), call.error]).toEqual([[], 'stop']);
  });

  it('is not sent if the client is closing', async () => {
    const { client, multi, store, hold } = setUpAtomic();
    await hold(client.getLock('c'));
    track(client.close());
    const call = track(multi.lock());
    expect([await store.pending(), call.error]).toEqual([[], closed]);
  });

  it('is cancelled at once, and its grant is released with no lease', async () => {
    const cancel = new AbortController();
    const { store, clock, call, attempt } = await asking({ signal: cancel.signal });
    cancel.abort('stop');
    await settle();
    expect(call.error).toBe('stop');
    await attempt.grant();
    await store.accept('release', { name: 'a+b', claim: attempt.claim });
    expect([clock.timers.size, await store.pending()]).toEqual([0, []]);
    expect(getEventListeners(cancel.signal, 'abort')).toEqual([]);
  });

  it('holds up closing until its grant has been released', async () => {
    const { client, store, call, attempt } = await asking();
    track(client.close());
    await attempt.grant();
    const release = await store.next('release', { name: 'a+b', claim: attempt.claim });
    expect([call.error, store.isClosed]).toEqual([closed, false]);
    await release.answer();
    expect(store.isClosed).toBe(true);
  });

  it('fails as closed, and not as busy, if it is refused while the client closes', async () => {
    const { client, store, call, attempt } = await asking({ waitTime: 0 });
    track(client.close());
    await attempt.refuse();
    expect([call.error, await store.pending(), store.isClosed]).toEqual([closed, [], true]);
  });

  it('is released after a refusal if it may still arrive', async () => {
    const { store, call, attempt } = await asking({ waitTime: 0 });
    await attempt.answer({ granted: false, retryInMs: 100, mayRunAgain: true });
    await store.next('release', { name: 'a+b', claim: attempt.claim });
    expect(call.error.code).toBe('LOCK_BUSY');
  });

  it('is repeated if half of its lease had passed when the grant came', async () => {
    const { store, clock, call, attempt } = await asking({ leaseTime: 1000 });
    clock.stall(600);
    await attempt.grant();
    await store.accept('attempt', { name: 'a+b', claim: attempt.claim });
    expect(call.value.isHeld).toBe(true);
  });
});

describe('an adoption', () => {
  it('leaves the ticket alone if the client is closing', async () => {
    const { client, store, hold, ticket } = await withTicket();
    await hold(client.getLock('b'));
    track(client.close());
    const call = track(client.adopt(ticket));
    expect([await store.pending(), call.error]).toEqual([[], closed]);
  });

  it('gives the lock back to the ticket if the client has begun to close', async () => {
    const { client, store, ticket } = await withTicket();
    const call = track(client.adopt(ticket));
    const adoption = await store.next('transfer');
    track(client.close());
    await adoption.answer();
    await store.next('transfer', { claim: adoption.to, to: adoption.claim });
    expect(call.error).toEqual(closed);
  });
});

it('does not ask again for a slow grant once its caller has cancelled', async () => {
  const { client, store, clock } = setUp();
  store.offerAtomicMultiLocks();
  const cancel = new AbortController();
  track(client.getMultiLock('a', 'b').lock({ leaseTime: 1000, signal: cancel.signal }));
  const attempt = await store.next('attempt');
  cancel.abort();
  clock.stall(600);
  await attempt.grant();
  expect(await store.pending()).toEqual(['release a+b']);
});
