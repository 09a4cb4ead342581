import { getEventListeners } from 'node:events';
import { type AcquireOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it, vi } from 'vitest';
import { NoEffectError } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

const closed = new LockUnavailableError('The lock client is closed');

/** The only caller's attempt is in flight. The store hears of each wait queue by `openQueue`. */
async function asking(options?: AcquireOptions, client?: Parameters<typeof setUp>[0]) {
  const rig = setUp(client);
  const openQueue = vi.spyOn(rig.store, 'openQueue');
  const call = track(rig.lock.tryLock({ waitTime: 60_000, ...options }));
  const attempt = await rig.store.next('attempt');
  return { ...rig, call, attempt, queues: () => openQueue.mock.calls.length };
}

describe('a caller that is alone', () => {
  it.each([
    [{}, {}, 'subscribed'],
    [{}, { wakeUp: 'poll' }, 'polling'],
    [{ waitTime: 0 }, {}, 'none'],
    [{ waitTime: 0 }, { wakeUp: 'poll' }, 'none'],
  ] as const)('with %j and %j asks as %s, with no timer', async (options, client, mode) => {
    const { attempt, clock } = await asking(options, client);
    const backlog = { waitedMs: 0, count: 1, nextWaitedMs: undefined, previousOwner: undefined };
    expect(attempt).toMatchObject({ mode, backlog });
    expect(clock.timers.size).toBe(0);
  });

  it('takes and releases a free lock with no wait queue, and so does the next', async () => {
    const { lock, store, call, attempt, queues } = await asking();
    await attempt.grant();
    track(call.value!.unlock());
    await store.accept('release', { handoff: 'none' });
    const next = track(lock.withLock(() => 42));
    await store.accept('attempt');
    await store.accept('release');
    expect([next.value, queues(), store.subscribed]).toEqual([42, 0, []]);
  });

  it('is busy with no wait queue if it will not wait', async () => {
    const { store, call, attempt, queues } = await asking({ waitTime: 0 });
    await attempt.refuse();
    expect([call.value, queues(), await store.pending()]).toEqual([null, 0, []]);
  });

  it('stays alone beside callers of other names', async () => {
    const { client, hold, attempt, queues } = await asking();
    await hold(client.getLock('b'));
    await attempt.grant();
    expect(queues()).toBe(0);
  });

  it('leaves no listener on its signal', async () => {
    const { signal } = new AbortController();
    await (await asking({ signal })).attempt.grant();
    await (await asking({ signal, waitTime: 0 })).attempt.refuse();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});

describe('a wait queue is opened', () => {
  it('by a refusal, and the place that the first attempt took is given up at the end', async () => {
    const cancel = new AbortController();
    const { store, attempt, queues } = await asking({ signal: cancel.signal });
    await attempt.refuse();
    expect([queues(), store.listeners.size]).toEqual([1, 1]);
    cancel.abort();
    await store.accept('withdraw', { claim: attempt.claim });
    expect(store.listeners.size).toBe(0);
  });

  it('by a second caller, who waits for the attempt in flight', async () => {
    const { lock, store, call, attempt, queues } = await asking();
    const next = track(lock.lock());
    expect([await store.pending(), queues()]).toEqual([[], 1]);
    await attempt.grant();
    expect([call.value!.isHeld, next.state, queues()]).toEqual([true, 'pending', 1]);
  });

  it('by a cancellation, so that the grant which follows is released', async () => {
    const cancel = new AbortController();
    const { store, call, attempt, queues } = await asking({ signal: cancel.signal });
    cancel.abort('stop');
    await settle();
    expect([call.error, queues()]).toEqual(['stop', 1]);
    await attempt.grant();
    await store.next('release', { claim: attempt.claim });
  });

  it('by a failure, so that the caller can wait through an outage', async () => {
    const { store, clock, call, attempt, queues } = await asking({ outageTimeout: 1000 });
    await attempt.fail(new NoEffectError('down'));
    await clock.advance(200);
    await store.accept('attempt');
    expect([call.value!.isHeld, queues()]).toEqual([true, 1]);
  });

  it('by a refusal of an attempt that may still arrive, whose claim is released', async () => {
    const { store, call, attempt, queues } = await asking({ waitTime: 0 });
    await attempt.answer({ granted: false, retryInMs: 100, mayRunAgain: true });
    await store.next('release', { claim: attempt.claim });
    expect([call.value, queues()]).toEqual([null, 1]);
  });

  it('by a grant that has kept a place in the store, which is then given up', async () => {
    const { client, store } = setUp();
    const call = track(client.getReadWriteLock('a').writeLock().lock());
    const attempt = await store.next('attempt');
    await attempt.answer({ granted: true, nextRetryInMs: 100 });
    await store.next('withdraw', { claim: attempt.claim });
    expect(call.value.isHeld).toBe(true);
  });

  it('by closing the client, which turns the caller away and releases its grant', async () => {
    const { client, store, call, attempt } = await asking();
    track(client.close());
    await attempt.grant();
    await store.accept('release', { claim: attempt.claim });
    expect([call.error, store.isClosed]).toEqual([closed, true]);
  });

  it.each([
    [0, 0],
    [50, 1],
    [Infinity, 0],
  ])('by a release only if it asks for a pause: %d ms opens %i', async (retryInMs, count) => {
    const { store, call, attempt, queues } = await asking();
    await attempt.grant();
    track(call.value!.unlock());
    await (await store.next('release')).answer({ held: true, retryInMs });
    expect(queues()).toBe(count);
  });
});
