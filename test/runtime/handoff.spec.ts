import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { engineOf } from '../../libs/core/src/internal.js';
import { setUp, track } from './support/set-up.js';

/** One caller holds the lock, and another of the same client waits behind it. */
async function contended(options?: Parameters<typeof setUp>[0], nextLeaseTime?: number) {
  const rig = setUp(options);
  const first = track(rig.lock.lock());
  const next = track(rig.lock.lock({ leaseTime: nextLeaseTime, label: 'next' }));
  await rig.store.accept('attempt');
  return { ...rig, holder: first.value, next };
}

describe('a release', () => {
  it('hands off to nobody if nobody waits here, and leaves nothing behind', async () => {
    const { lock, store, clock, hold } = setUp();
    const unlock = track((await hold(lock)).unlock());
    await store.accept('release', { handoff: 'none', delayMs: 0 });
    expect([unlock.state, clock.timers.size, await store.pending()]).toEqual(['resolved', 0, []]);
  });

  it('hands off to nobody if the only other caller will not wait', async () => {
    const { lock, store, hold } = setUp();
    const holder = await hold(lock);
    track(lock.tryLock());
    track(holder.unlock());
    await store.next('attempt');
    await store.next('release', { handoff: 'none' });
  });

  it('sends the attempt of the next waiter with it, who has not asked before', async () => {
    const { store, clock, holder, next } = await contended();
    await clock.advance(19);
    expect(await store.pending()).toEqual([]);
    track(holder.unlock());
    await store.next('release', { handoff: 'local' });
    await store.accept('attempt', { claim: { label: 'next' } });
    expect(next.value.isHeld).toBe(true);
  });

  it('of a kind without turns lets the next waiter try once it is answered', async () => {
    const { client, store, hold, putToSleep } = setUp();
    const lock = client.getReadWriteLock('a').writeLock();
    const holder = await hold(lock);
    await putToSleep(lock.lock());
    track(holder.unlock());
    const release = await store.next('release', { handoff: 'none' });
    expect(await store.pending()).toEqual([]);
    await release.answer();
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('wakes the next waiter even if it fails', async () => {
    const { store, clock, holder } = await contended();
    await clock.advance(20);
    track(holder.unlock());
    await (await store.next('release')).fail(new LockUnavailableError('down'));
    expect(await store.pending()).toEqual(['attempt a']);
  });
});

describe('a turn', () => {
  it('ends after 16 grants, and the next grant starts another', async () => {
    const { lock, store } = setUp();
    for (let i = 0; i < 18; i++) track(lock.withLock({ waitTime: Infinity }, () => {}));
    await store.accept('attempt');
    for (let grant = 1; grant < 16; grant++) {
      await store.accept('release', { handoff: 'local' });
      await store.accept('attempt');
    }
    await store.accept('release', { handoff: 'subscribed' });
    await store.accept('attempt');
    await store.next('release', { handoff: 'local' });
  });

  it('ends 20 ms after its first grant', async () => {
    const { lock, store, clock, holder, next } = await contended();
    track(lock.lock());
    await clock.advance(10);
    track(holder.unlock());
    await store.accept('release', { handoff: 'local' });
    await store.accept('attempt');
    await clock.advance(10);
    track(next.value.unlock());
    await store.next('release', { handoff: 'subscribed' });
  });

  it.each([
    [29_698, 'local'],
    [29_697, 'subscribed'],
  ])('goes on only if the lease ends no sooner: %i ms is %s', async (leaseTime, handoff) => {
    const { store, holder } = await contended({}, leaseTime);
    track(holder.unlock());
    await store.next('release', { handoff });
  });

  it('is followed by the pause that the store asks for', async () => {
    const { store, clock, holder } = await contended();
    await clock.advance(20);
    track(holder.unlock());
    await (await store.next('release')).answer({ held: true, retryInMs: 50 });
    await clock.advance(49);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('leaves a place in the store, which is given up if the waiter goes', async () => {
    const { lock, store, clock } = setUp();
    const cancel = new AbortController();
    const first = track(lock.lock());
    track(lock.lock({ signal: cancel.signal, label: 'next' }));
    await store.accept('attempt');
    await clock.advance(20);
    track(first.value.unlock());
    cancel.abort();
    await store.accept('release', { handoff: 'subscribed' });
    await store.next('withdraw', { claim: { label: 'next' } });
  });

  it('does not stop a client that polls from looking, and its end starts the delays anew', async () => {
    const { store, clock, holder } = await contended({ wakeUp: 'poll' });
    for (const delay of [8, 16]) {
      await clock.advance(delay - 1);
      expect(await store.pending()).toEqual([]);
      await clock.advance(1);
      await store.refuse();
    }
    track(holder.unlock());
    const release = await store.next('release', { handoff: 'polling' });
    await release.answer({ held: true, retryInMs: 500 });
    await clock.advance(8);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('keeps the subscription for a caller who asks within the tick', async () => {
    const { lock, store, putToSleep } = setUp();
    await putToSleep(lock.lock().then(() => lock.lock()));
    const listeners = [...store.listeners];
    store.wake();
    await store.accept('attempt');
    expect(store.listeners.has(listeners[0]!)).toBe(true);
    expect(await store.pending()).toEqual([]);
  });
});

describe('backing off for a waiter elsewhere', () => {
  async function backingOff() {
    const rig = setUp();
    track((await rig.hold(rig.lock)).unlock());
    await (await rig.store.next('release')).answer({ held: true, retryInMs: 50 });
    return rig;
  }

  it('holds back a new waiter, who does not subscribe meanwhile', async () => {
    const { lock, store, clock } = await backingOff();
    track(lock.lock());
    await clock.advance(49);
    expect([await store.pending(), store.listeners.size]).toEqual([[], 0]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  /** A caller that asks again and again has been kept out for this long, and has now been granted. */
  async function keptOutFor(ms: number, isByOutsider = true, calls = Infinity) {
    const rig = setUp();
    const { lock, store, clock } = rig;
    track(
      (async () => {
        for (let left = calls; left > 0; left--)
          await lock.withLock({ waitTime: Infinity }, () => clock.stall(1));
      })(),
    );
    await (await store.next('attempt')).answer({ granted: false, retryInMs: ms, isByOutsider });
    await clock.advance(ms);
    await store.accept('attempt');
    return rig;
  }

  it.each([
    [1, 0],
    [4, 3],
    [900, 15],
  ])('after %i ms lost to Java, is left out for %i calls of 1 ms', async (ms, times) => {
    const { store, clock } = await keptOutFor(ms);
    for (let left = times; left > 0; left--) {
      await store.accept('release', { handoff: 'again' });
      await store.accept('attempt');
    }
    const release = await store.next('release', { handoff: 'none' });
    await release.answer({ held: true, retryInMs: 50 });
    expect(await store.pending()).toEqual([]);
    await clock.advance(50);
    await store.accept('attempt');
    await store.next('release', { handoff: 'again' });
  });

  it('is not left out after waiting for a process that takes turns', async () => {
    const { store } = await keptOutFor(900, false);
    await store.next('release', { handoff: 'none' });
  });

  it('gives up a lock that was kept for a caller who does not ask again', async () => {
    const { store, clock } = await keptOutFor(900, true, 1);
    const { claim } = await store.accept('release', { handoff: 'again' });
    await store.accept('withdraw', { claim });
    expect([clock.timers.size, store.listeners.size]).toEqual([0, 0]);
  });

  it('does not hold back a caller who will not wait', async () => {
    const { lock, store } = await backingOff();
    const call = track(lock.tryLock());
    await store.refuse({ mode: 'none' });
    expect(call.value).toBeNull();
  });

  it('leaves no queue behind when the client closes', async () => {
    const { client } = await backingOff();
    await client.close();
    expect(engineOf(client).queues['byKey'].size).toBe(0);
  });

  it('ends by itself', async () => {
    const { store, clock } = await backingOff();
    await clock.advance(50);
    expect([clock.timers.size, await store.pending()]).toEqual([0, []]);
  });

  it('passes nothing on in memory that it got by asking again, since Java is waiting', async () => {
    const { lock, store } = await keptOutFor(900);
    await store.accept('release', { handoff: 'again' });
    track(lock.lock());
    await (await store.next('attempt')).answer({ granted: true, allowsLocalHandoff: true });
    await store.next('release', { handoff: 'local' });
  });

  it('makes up for one loss to Java only once', async () => {
    const { store, clock } = await keptOutFor(1);
    await store.accept('release', { handoff: 'none' });
    clock.stall(50);
    await store.accept('attempt');
    await store.next('release', { handoff: 'none' });
  });
});
