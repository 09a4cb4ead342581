import { getEventListeners } from 'node:events';
import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NoEffectError } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

describe('a caller who will not wait', () => {
  it('asks once, with no subscription and no timer', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.tryLock({ label: 'job' }));
    await store.refuse({ mode: 'none', claim: { leaseMs: 30_000, permits: 1, label: 'job' } });
    expect(call.value).toBeNull();
    expect([store.listeners.size, clock.timers.size, await store.pending()]).toEqual([0, 0, []]);
  });

  it('makes a sleeping queue try, and is not told "busy" from memory', async () => {
    const { lock, store, putToSleep } = setUp();
    const first = await putToSleep(lock.lock({ label: 'first' }));
    const call = track(lock.tryLock());
    await store.refuse({ mode: 'subscribed', claim: { label: 'first' } });
    expect([first.state, call.value, await store.pending()]).toEqual(['pending', null, []]);
  });

  it('is not answered by a refusal that was asked for before it came', async () => {
    const { lock, store } = setUp();
    track(lock.lock());
    const early = await store.next('attempt');
    const call = track(lock.tryLock());
    await early.refuse();
    expect(call.state).toBe('pending');
    await store.refuse();
    expect(call.value).toBeNull();
  });

  it('is busy once the caller ahead of it is granted', async () => {
    const { lock, store } = setUp();
    const [first, second] = [track(lock.tryLock()), track(lock.tryLock())];
    await store.accept('attempt');
    expect([first.value?.isHeld, second.value, await store.pending()]).toEqual([true, null, []]);
  });

  it('tries three times while the store is undecided, each time after longer', async () => {
    const { lock, store, clock } = setUp();
    const undecided = { granted: false, retryInMs: 10, isUndecided: true };
    const call = track(lock.tryLock());
    for (const delay of [10, 20]) {
      await (await store.next('attempt')).answer(undecided);
      await clock.advance(delay - 1);
      expect([await store.pending(), clock.keepsProcessAlive]).toEqual([[], true]);
      await clock.advance(1);
    }
    await (await store.next('attempt')).answer(undecided);
    expect(call.value).toBeNull();
  });
});

describe('a waiter', () => {
  it('subscribes after a refusal, and tries again in case it missed a release', async () => {
    const { lock, store } = setUp();
    const call = track(lock.lock());
    const attempt = await store.next('attempt', { mode: 'subscribed' });
    expect(store.listeners.size).toBe(0);
    await attempt.refuse();
    expect([store.listeners.size, await store.pending()]).toEqual([1, []]);
    store.setSubscribed(true);
    await store.accept('attempt', { claim: attempt.claim });
    expect([call.value.isHeld, store.listeners.size, await store.pending()]).toEqual([true, 0, []]);
  });

  it('takes an undecided answer as a refusal', async () => {
    const { lock, store } = setUp();
    track(lock.lock());
    await (await store.next('attempt')).answer({ granted: false, retryInMs: 9, isUndecided: true });
    expect(store.listeners.size).toBe(1);
  });

  it('sleeps for the time that its refusal gave, and keeps the process alive', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    await putToSleep(lock.lock());
    await clock.advance(19_999);
    expect([await store.pending(), clock.keepsProcessAlive]).toEqual([[], true]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('counts that time from when the refused attempt was sent', async () => {
    const { lock, store, clock } = setUp();
    track(lock.lock());
    await clock.advance(400);
    await store.refuse({}, 1000);
    await clock.advance(599);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('tries at the soonest time that any wake-up named', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    await putToSleep(lock.lock());
    store.wake(50);
    store.wake(500);
    await clock.advance(49);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('does not miss a wake-up that comes during an attempt', async () => {
    const { lock, store, putToSleep } = setUp();
    await putToSleep(lock.lock());
    store.wake();
    store.wake();
    expect(await store.pending()).toEqual(['attempt a']);
    await store.refuse();
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('tries once more at its deadline, without queueing, and then is busy', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    const call = await putToSleep(lock.lock({ waitTime: 500 }));
    await clock.advance(500);
    await store.refuse({ mode: 'none' });
    expect(call.error).toMatchObject({ code: 'LOCK_BUSY', lockName: 'a', waitedMs: 500 });
    expect([store.listeners.size, clock.timers.size, await store.pending()]).toEqual([0, 0, []]);
  });

  it('is busy, and gives up its place, if a refusal arrives at its deadline', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.tryLock({ waitTime: 500 }));
    await clock.advance(500);
    const { claim } = await store.refuse();
    expect(call.value).toBeNull();
    await store.accept('withdraw', { claim });
  });

  it('times out behind another, who goes on waiting in the store', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    const first = await putToSleep(lock.lock());
    const second = track(lock.tryLock({ waitTime: 500 }));
    await clock.advance(500);
    await store.refuse({ mode: 'subscribed' });
    expect([first.state, second.value]).toEqual(['pending', null]);
    store.wake();
    await store.next('attempt', { mode: 'subscribed' });
  });

  it('is queued in the store at once if it came during the try of one who would not wait', async () => {
    const { lock, store } = setUp();
    track(lock.tryLock());
    track(lock.lock());
    await store.refuse({ mode: 'none' });
    await store.next('attempt', { mode: 'subscribed' });
  });

  it('does not wait behind callers of another name', async () => {
    const { client, lock, store, putToSleep } = setUp();
    await putToSleep(lock.lock());
    track(client.getLock('b').lock());
    expect(await store.pending()).toEqual(['attempt b']);
  });
});

describe('polling', () => {
  it('doubles its delay up to a limit, and never subscribes', async () => {
    const { lock, store, clock } = setUp({ wakeUp: 'poll' });
    track(lock.lock());
    for (const delay of [8, 16, 32, 64, 128, 128]) {
      await store.refuse({ mode: 'polling' });
      await clock.advance(delay - 1);
      expect(await store.pending()).toEqual([]);
      await clock.advance(1);
    }
    await store.refuse({}, 5);
    await clock.advance(5);
    expect([await store.pending(), store.listeners.size]).toEqual([['attempt a'], 0]);
  });

  it('stands in for a subscription while that is down', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    await putToSleep(lock.lock());
    store.setSubscribed(false);
    await store.refuse({ mode: 'polling' });
    await clock.advance(8);
    await store.refuse({ mode: 'polling' });
    store.setSubscribed(true);
    await store.refuse({ mode: 'subscribed' });
    await clock.advance(1000);
    expect(await store.pending()).toEqual([]);
  });
});

describe('cancelling', () => {
  it('sends nothing if the signal has already aborted', async () => {
    const { lock, store } = setUp();
    const call = track(lock.lock({ signal: AbortSignal.abort('stop') }));
    expect([await store.pending(), call.error]).toEqual([[], 'stop']);
  });

  it('rejects with the reason, unsubscribes, and gives up the place in the store', async () => {
    const { lock, store, clock, putToSleep } = setUp();
    const cancel = new AbortController();
    const call = await putToSleep(lock.lock({ signal: cancel.signal, waitTime: 900, label: 'x' }));
    cancel.abort('stop');
    await (await store.next('withdraw', { claim: { label: 'x' } })).fail(new Error('ignored'));
    expect([call.error, store.listeners.size, clock.timers.size]).toEqual(['stop', 0, 0]);
  });

  it('releases a grant that arrives afterwards', async () => {
    const { lock, store } = setUp();
    const cancel = new AbortController();
    const call = track(lock.lock({ signal: cancel.signal }));
    const attempt = await store.next('attempt');
    cancel.abort('stop');
    await attempt.grant();
    expect(call.error).toBe('stop');
    await store.accept('release', { claim: attempt.claim, handoff: 'none', delayMs: 0 });
  });

  it('leaves the next waiter in line when a refusal arrives afterwards', async () => {
    const { lock, store, clock } = setUp();
    const cancel = new AbortController();
    track(lock.tryLock({ signal: cancel.signal }));
    const next = track(lock.lock());
    cancel.abort();
    await store.refuse();
    await store.accept('attempt');
    await clock.advance(1);
    expect(next.state).toBe('resolved');
  });

  it('keeps the others in arrival order, wherever the cancelled stood', async () => {
    const { lock, store, putToSleep } = setUp();
    const cancel = new AbortController();
    const { signal } = cancel;
    const served: string[] = [];
    const ask = (name: string) => lock.withLock({ waitTime: Infinity }, () => served.push(name));
    await putToSleep(lock.lock({ signal }));
    for (const name of ['first', 'second']) {
      track(ask(name));
      track(lock.lock({ signal }));
    }
    cancel.abort();
    track(ask('third'));
    store.agreesToAll = true;
    store.wake();
    await settle();
    expect(served).toEqual(['first', 'second', 'third']);
  });

  it('adds one listener to a shared signal, until its last waiter has gone', async () => {
    const { client, store } = setUp();
    const { signal } = new AbortController();
    for (const name of ['a', 'b']) track(client.getLock(name).lock({ signal }));
    for (const listeners of [1, 0]) {
      await store.accept('attempt');
      expect(getEventListeners(signal, 'abort')).toHaveLength(listeners);
    }
  });
});

describe('an attempt that fails', () => {
  const down = new LockUnavailableError('down');

  it('fails those behind it too, and is released in case it held', async () => {
    const { lock, store } = setUp();
    const calls = [track(lock.lock()), track(lock.lock())];
    const attempt = await store.next('attempt');
    await attempt.fail(down);
    expect(calls.map(({ error }) => error)).toEqual([down, down]);
    await store.next('release', { claim: attempt.claim });
  });

  it('is not released if it had no effect', async () => {
    const { lock, store } = setUp();
    const call = track(lock.tryLock());
    await (await store.next('attempt')).fail(new NoEffectError('refused'));
    expect([call.error.message, await store.pending()]).toEqual(['refused', []]);
  });

  it('spares a waiter of another kind, who tries for itself', async () => {
    const { client, lock, store } = setUp();
    track(client.getFencedLock('a').tryLock());
    const other = track(lock.lock());
    await (await store.next('attempt')).fail(new NoEffectError('bad counter'));
    await store.accept('attempt', { kind: 'reentrant' });
    expect(other.state).toBe('resolved');
  });

  it('spares those whose own attempts are in flight', async () => {
    const { client, store } = setUp();
    const pool = client.getSemaphore('a');
    const [first, second] = [track(pool.tryAcquire()), track(pool.tryAcquire())];
    await (await store.next('attempt')).fail(down);
    await store.accept('attempt');
    expect([first.error, second.value]).toEqual([down, true]);
  });
});

describe('a grant that arrives after its lease', () => {
  it('is asked for again, and fails only its own caller the third time', async () => {
    const { lock, store, clock } = setUp();
    const [call, next] = [track(lock.tryLock({ leaseTime: 1000 })), track(lock.lock())];
    for (let round = 0; round < 3; round++) {
      await clock.advance(988);
      await store.accept('attempt', { claim: { leaseMs: 1000 } });
    }
    expect(call.error).toEqual(
      new LockUnavailableError('The store took longer to grant "a" than its lease of 1000 ms'),
    );
    expect([next.state, await store.pending()]).toEqual(['pending', ['release a', 'attempt a']]);
  });

  it('is released if the attempt that repeats it is never sent', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.tryLock({ leaseTime: 1000 }));
    await clock.advance(1000);
    const { claim } = await store.accept('attempt');
    await (await store.next('attempt')).fail(new NoEffectError('down'));
    await store.accept('release', { claim });
    expect([call.error, await store.pending()]).toEqual([new LockUnavailableError('down'), []]);
  });

  it('is released, and not asked for again, if its caller has gone', async () => {
    const { lock, store, clock } = setUp();
    const cancel = new AbortController();
    track(lock.tryLock({ leaseTime: 1000, signal: cancel.signal }));
    await clock.advance(1000);
    cancel.abort();
    await store.accept('attempt');
    expect(await store.pending()).toEqual(['release a']);
  });
});

describe('permits and latches', () => {
  it.each(['semaphore', 'latch'])('%s: callers try together until one is refused', async (kind) => {
    const { client, store } = setUp();
    const ask = (): Promise<unknown> =>
      kind === 'latch' ? client.getCountDownLatch('a').await() : client.getSemaphore('a').acquire();
    track(ask());
    track(ask());
    await store.refuse();
    track(ask());
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('a caller with its own attempt in flight is not answered by the refusal of another', async () => {
    const { client, store, clock } = setUp();
    const pool = client.getSemaphore('a');
    const first = track(pool.tryAcquire());
    const second = track(pool.tryAcquire());
    const attempt = await store.next('attempt');
    await store.refuse();
    await attempt.grant();
    expect([first.value, second.value, clock.timers.size]).toEqual([true, false, 0]);
  });

  it('a caller whose own attempt has ended is answered by the refusal of another', async () => {
    const { client, store, clock } = setUp();
    const pool = client.getSemaphore('a');
    track(pool.acquire());
    const second = track(pool.tryAcquire({ waitTime: 500 }));
    await store.refuse();
    await store.refuse();
    await clock.advance(500);
    await store.refuse();
    expect([second.value, await store.pending()]).toEqual([false, []]);
  });

  it('waiters for permits go one after another', async () => {
    const { client, store, putToSleep } = setUp();
    const pool = client.getSemaphore('a');
    await putToSleep(pool.acquire());
    track(pool.acquire());
    track(pool.acquire());
    store.wake();
    await store.accept('attempt');
    track(pool.acquire());
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('what lets one waiter through a latch lets all try, newcomers too', async () => {
    const { client, store, putToSleep } = setUp();
    const latch = client.getCountDownLatch('a');
    const calls = [await putToSleep(latch.await()), track(latch.await()), track(latch.await())];
    store.wake();
    await store.accept('attempt');
    calls.push(track(latch.await()));
    expect(await store.pending()).toHaveLength(3);
    for (let left = 3; left > 0; left--) await store.accept('attempt');
    expect(calls.map(({ value }) => value)).toEqual([true, true, true, true]);
    expect([await store.pending(), store.listeners.size]).toEqual([[], 0]);
  });

  it('nobody is sent twice when a latch opens', async () => {
    const { client, store } = setUp();
    const latch = client.getCountDownLatch('a');
    const [, , third] = [track(latch.await()), track(latch.await()), track(latch.await())];
    await store.refuse();
    await store.accept('attempt');
    await store.accept('attempt');
    expect([third.value, await store.pending()]).toEqual([true, ['attempt a']]);
  });
});
