import { LockUnavailableError, LockUsageError, type WaitOptions } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { setUp, track } from './support/set-up.js';

/** Two callers wait for a fair lock. The store has not yet answered the second's `enqueue`. */
async function twoWaiters(secondOptions: WaitOptions = {}) {
  const rig = setUp();
  const { store, client, putToSleep } = rig;
  const fair = client.getFairLock('a');
  const controllers = [new AbortController(), new AbortController()] as const;
  const first = await putToSleep(fair.lock({ signal: controllers[0].signal }));
  const second = track(fair.lock({ signal: controllers[1].signal, ...secondOptions }));
  const enqueue = await store.next('enqueue');
  return { ...rig, fair, controllers, first, second, enqueue, firstClaim: store.subscribed[0]! };
}

describe('fair waiters', () => {
  it('each have a place, and only the first attempts and listens', async () => {
    const { store, enqueue, firstClaim } = await twoWaiters();
    expect(enqueue.claim.owner).not.toBe(firstClaim.owner);
    store.wake();
    await store.refuse({ claim: firstClaim });
    expect([store.subscribed, await store.pending()]).toEqual([[firstClaim], []]);
  });

  it('move the subscription to the next, and do not withdraw a place that was granted', async () => {
    const { store, first, enqueue, firstClaim } = await twoWaiters();
    const [oldListener] = store.listeners;
    store.wake();
    await store.accept('attempt');
    await store.refuse({ claim: enqueue.claim });
    expect(first.value.isHeld).toBe(true);
    expect([store.subscribed, store.listeners.size]).toEqual([[firstClaim, enqueue.claim], 1]);
    oldListener!.setSubscribed(false);
    expect(await store.pending()).toEqual([]);
    store.setSubscribed(true);
    await store.accept('attempt', { claim: enqueue.claim, mode: 'subscribed' });
    expect([await store.pending(), store.listeners.size]).toEqual([[], 0]);
  });

  it('let the next try at once when the first gives up', async () => {
    const { store, controllers, enqueue, firstClaim } = await twoWaiters();
    controllers[0].abort();
    await store.accept('withdraw', { claim: firstClaim });
    await store.next('attempt', { claim: enqueue.claim });
  });

  it('only withdraw when a later one gives up, and ignore a failure of that', async () => {
    const { store, controllers, enqueue, first } = await twoWaiters();
    controllers[1].abort();
    await (await store.next('withdraw', { claim: enqueue.claim })).fail(new Error('down'));
    expect([first.state, await store.pending()]).toEqual(['pending', []]);
  });

  it('are told "busy" by a refusal of the first, which keeps its place', async () => {
    const { store, clock, enqueue, second, firstClaim } = await twoWaiters({ waitTime: 100 });
    await clock.advance(100);
    await store.refuse({ claim: firstClaim, mode: 'subscribed' });
    await store.accept('withdraw', { claim: enqueue.claim });
    expect([second.error.code, await store.pending()]).toEqual(['LOCK_BUSY', []]);
  });

  it('leave the queue with their last attempt, although others wait', async () => {
    const { client, store, clock, putToSleep } = setUp();
    const fair = client.getFairLock('a');
    await putToSleep(fair.lock({ waitTime: 100 }));
    track(fair.lock());
    const { claim } = await store.accept('enqueue');
    await clock.advance(100);
    await store.refuse({ mode: 'none' });
    await store.next('attempt', { claim, mode: 'subscribed' });
  });

  it('withdraw only once an attempt in flight is refused', async () => {
    const { store, controllers, firstClaim, enqueue } = await twoWaiters();
    store.wake();
    const attempt = await store.next('attempt');
    controllers[0].abort();
    expect(await store.pending()).toEqual([]);
    await attempt.refuse();
    await store.accept('withdraw', { claim: firstClaim });
    await store.next('attempt', { claim: enqueue.claim });
  });

  it('take no place if they do not wait', async () => {
    const { store, fair } = await twoWaiters();
    const call = track(fair.tryLock());
    await store.refuse();
    expect([call.value, await store.pending()]).toEqual([null, []]);
  });

  it('fail if the queue is full', async () => {
    const { enqueue, first, second } = await twoWaiters();
    const full = new LockUsageError('full');
    await enqueue.fail(full);
    expect([first.state, second.error]).toEqual(['pending', full]);
  });

  it('leave an outage for the first to find', async () => {
    const { enqueue, second } = await twoWaiters();
    await enqueue.fail(new LockUnavailableError('down'));
    expect(second.state).toBe('pending');
  });

  it('give up each place when the client closes, which waits for that', async () => {
    const { client, store, enqueue, firstClaim } = await twoWaiters();
    await enqueue.answer();
    const closing = track(client.close());
    await store.accept('withdraw', { claim: firstClaim });
    expect(closing.state).toBe('pending');
    await store.accept('withdraw', { claim: enqueue.claim });
    expect([closing.state, await store.pending()]).toEqual(['resolved', []]);
  });
});

describe.each(['getSemaphore', 'getPermitExpirableSemaphore'] as const)('a fair %s', (getter) => {
  it('attempts for one request at a time, in order, on one subscription', async () => {
    const { client, store } = setUp();
    const pool = client[getter]('a', { fair: true });
    const calls = [3, 1].map((permits) => track<unknown>(pool.acquire({ permits })));
    const attempt = await store.next('attempt', { claim: { permits: 3 } });
    const { claim } = await store.accept('enqueue', { claim: { permits: 1 } });
    await attempt.refuse();
    store.setSubscribed(true);
    await store.accept('attempt', { claim: attempt.claim });
    await store.refuse({ claim });
    expect(calls.map(({ state }) => state)).toEqual(['resolved', 'pending']);
    expect([store.subscribed.length, await store.pending()]).toEqual([1, []]);
  });

  it.each([0, 60_000])(
    'gives up the place of an attempt that failed, with an outageTimeout of %i',
    async (outageTimeout) => {
      const { client, store } = setUp({ outageTimeout });
      track<unknown>(client[getter]('a', { fair: true }).acquire());
      const attempt = await store.next('attempt');
      await attempt.fail(new LockUnavailableError('down'));
      expect(await store.pending()).toEqual(['release a', 'withdraw a']);
      await store.next('release', { claim: attempt.claim });
      await store.next('withdraw', { claim: attempt.claim });
    },
  );
});

describe('waiters that are not fair', () => {
  it('share one place, which the last to leave gives up', async () => {
    const { lock, store, putToSleep } = setUp();
    const [first, second] = [new AbortController(), new AbortController()];
    await putToSleep(lock.lock({ signal: first.signal }));
    track(lock.lock({ signal: second.signal }));
    first.abort();
    expect(await store.pending()).toEqual([]);
    second.abort();
    expect(await store.pending()).toEqual(['withdraw a']);
  });

  it.each([0, 1])('give it up after a grant and a refusal, answer %i first', async (first) => {
    const { client, store } = setUp();
    const reader = client.getReadWriteLock('a').readLock();
    const calls = [track(reader.lock()), track(reader.tryLock())];
    const attempts = [await store.next('attempt'), await store.next('attempt')];
    for (const n of [first, 1 - first]) await (n ? attempts[n]!.refuse() : attempts[n]!.grant());
    expect([calls[0]!.value!.isHeld, calls[1]!.value]).toEqual([true, null]);
    expect(await store.pending()).toEqual(['withdraw a']);
  });

  it('give up a place that was taken after a refusal was asked for', async () => {
    const { client, store } = setUp();
    const limiter = client.getLimiter('a', 1);
    const cancel = new AbortController();
    track(limiter.tryLock());
    track(limiter.lock({ signal: cancel.signal }));
    const early = await store.next('attempt', { mode: 'none' });
    await store.refuse({ mode: 'subscribed' });
    cancel.abort();
    await early.refuse();
    expect(await store.pending()).toEqual(['withdraw a']);
  });

  it('withdraw if the attempt that a release promised is never sent', async () => {
    const { client, store, hold } = setUp();
    const limiter = client.getLimiter('a', 2);
    const holder = await hold(limiter);
    track(limiter.lock());
    const attempt = await store.next('attempt');
    track(holder.unlock());
    await store.accept('release', { handoff: 'local' });
    await attempt.grant();
    expect(await store.pending()).toEqual(['withdraw a']);
  });
});

describe('the callers of a limiter', () => {
  /** The first is about to be answered. The second came 10 ms after it, and 30 ms ago. */
  async function twoCallers() {
    const rig = setUp();
    const { client, store, clock, putToSleep } = rig;
    const limiter = client.getLimiter('a', 2);
    const cancel = new AbortController();
    const first = await putToSleep(limiter.lock());
    await clock.advance(10);
    track(limiter.lock({ signal: cancel.signal }));
    await clock.advance(30);
    store.wake();
    return { ...rig, first, cancel, attempt: await store.next('attempt') };
  }

  it('tell the store how many they are, and how long the first two have waited', async () => {
    const { store, attempt } = await twoCallers();
    expect(attempt).toMatchObject({ backlog: { count: 2, waitedMs: 40, nextWaitedMs: 30 } });
    await attempt.answer({ granted: true, nextRetryInMs: 0 });
    await store.next('attempt', { backlog: { count: 1, waitedMs: 30, nextWaitedMs: undefined } });
  });

  it('wait as long as a grant says, in the place that it kept', async () => {
    const { store, clock, attempt } = await twoCallers();
    await attempt.answer({ granted: true, nextRetryInMs: 100 });
    await clock.advance(99);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('give up the place that a grant kept, if the next has gone', async () => {
    const { store, cancel, attempt } = await twoCallers();
    await attempt.answer({ granted: true, nextRetryInMs: 100 });
    cancel.abort();
    expect(await store.pending()).toEqual(['withdraw a']);
  });

  it('send the next attempt with a release', async () => {
    const { store, first, attempt } = await twoCallers();
    await attempt.answer({ granted: true, nextRetryInMs: 100 });
    track(first.value.unlock());
    await store.next('release', { handoff: 'local' });
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('send an attempt with each release, and name the earlier caller that is in flight', async () => {
    const { client, store, hold, putToSleep } = setUp();
    const limiter = client.getLimiter('a', 3);
    const holders = [await hold(limiter), await hold(limiter), await hold(limiter)];
    await putToSleep(limiter.lock({ label: 'first' }));
    track(limiter.lock({ label: 'second' }));
    for (const holder of holders) track(holder.unlock());
    await store.next('release');
    const first = await store.next('attempt', { backlog: { previousOwner: undefined } });
    await store.next('release');
    const backlog = { previousOwner: first.claim.owner };
    const second = await store.next('attempt', { claim: { label: 'second' }, backlog });
    expect(await store.pending()).toEqual(['release a']);
    await store.next('release');

    await first.refuse();
    await second.refuse(0);
    await store.next('attempt', { claim: { label: 'first' } });
  });

  it('send no attempt with the release that undoes a failed one', async () => {
    const { store, attempt, first } = await twoCallers();
    await attempt.fail(new LockUnavailableError('down'));
    expect(first.state).toBe('rejected');
    expect(await store.pending()).toEqual(['release a', 'withdraw a']);
  });

  it('get an answer of their own if they will not wait', async () => {
    const { client, store } = setUp();
    const limiter = client.getLimiter('a', 2);
    track(limiter.lock());
    track(limiter.tryLock());
    await store.next('attempt');
    await store.next('attempt', { backlog: { previousOwner: undefined } });
  });
});
