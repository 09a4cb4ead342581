import { AsyncLocalStorage } from 'node:async_hooks';
import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { engineOf } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { type Outcome, setUp, track } from './support/set-up.js';

const closed = new LockUnavailableError('The lock client is closed');

describe('close()', () => {
  it('closes an idle client at once, and for good', async () => {
    const { client, lock, store, clock } = setUp();
    expect(client.close()).toBe(client.close());
    await settle();
    void engineOf(client).lifecycle.beginShutdown();
    const calls = [track(lock.tryLock()), track(client.ping())];
    expect([await store.pending(), store.isClosed, clock.timers.size]).toEqual([[], true, 0]);
    expect(calls.map(({ error }) => error)).toEqual([closed, closed]);
  });

  it('turns waiters and newcomers away, and waits for every holder', async () => {
    const { client, lock, store, clock, hold, putToSleep } = setUp();
    const holders = [await hold(lock), await hold(client.getLock('b'))];
    const waiter = await putToSleep(client.getLock('c').lock());
    track(client.close());
    const newcomer = track(lock.tryLock());
    await store.accept('withdraw');
    expect([waiter.error, newcomer.error, clock.keepsProcessAlive]).toEqual([closed, closed, true]);
    for (const holder of holders) {
      track(holder.unlock());
      const release = await store.next('release');
      expect(store.isClosed).toBe(false);
      await release.answer();
    }
    expect([store.isClosed, clock.timers.size]).toEqual([true, 0]);
  });

  it('lets holders re-enter and query meanwhile', async () => {
    const { client, lock, store, hold } = setUp();
    const holder = await hold(lock);
    store.agreesToAll = true;
    const branch = () => track(holder.run(() => lock.withLock({ waitTime: 100 }, () => {})));
    const calls = [branch(), branch()];
    track(client.close());
    calls.push(branch(), track(client.ping()));
    await settle();
    expect(calls.map(({ state }) => state)).toEqual(Array(4).fill('resolved'));
  });

  it('lets a writer go on waiting to read until the time is up', async () => {
    const { client, clock, hold, putToSleep } = setUp({ shutdownTimeout: 500 });
    const lock = client.getReadWriteLock('a');
    const writer = await hold(lock.writeLock());
    const reader = await putToSleep(writer.run(() => lock.readLock().lock()));
    track(client.close());
    await clock.advance(499);
    expect(reader.state).toBe('pending');
    await clock.advance(1);
    expect(reader.error).toEqual(closed);
  });

  it.each([0, 500])('tells holders of a loss after %i ms, and frees nothing', async (timeout) => {
    const { client, lock, store, clock, hold } = setUp({ shutdownTimeout: timeout });
    const { signal } = await hold(lock);
    track(client.close());
    await clock.advance(timeout);
    expect(signal.reason.reason).toBe('the client closed while it was held');
    expect([await store.pending(), store.isClosed]).toEqual([[], true]);
  });

  it('waits for an attempt in flight, and for the release of its grant', async () => {
    const { client, lock, store, clock } = setUp();
    track(lock.tryLock());
    track(client.close());
    await store.accept('attempt');
    const release = await store.next('release');
    expect(store.isClosed).toBe(false);
    await release.answer({ held: true, retryInMs: 50 });
    expect([store.isClosed, clock.timers.size]).toEqual([true, 0]);
  });

  it('waits for queries, and meanwhile starts no retry and no back-off', async () => {
    const { client, lock, store, clock, hold } = setUp({ shutdownTimeout: 0 });
    for (const holder of [await hold(lock), await hold(client.getLock('b'))]) {
      track(holder.unlock());
    }
    track(client.ping());
    track(client.close());
    await clock.advance(1);
    await (await store.next('release')).fail(new LockUnavailableError('down'));
    await (await store.next('release')).answer({ held: true, retryInMs: 50 });
    expect([store.isClosed, clock.timers.size]).toEqual([false, 0]);
    await store.accept('ping');
    expect(store.isClosed).toBe(true);
  });

  it('still waits for a holder after another has released', async () => {
    const { client, lock, store, hold } = setUp();
    track((await hold(client.getLock('b'))).unlock());
    await store.accept('release');
    const holder = await hold(lock);
    track(client.close());
    await settle();
    expect([holder.isHeld, store.isClosed]).toEqual([true, false]);
  });

  it('turns away a wait for permits, and a call from inside a lock once it has closed', async () => {
    const { client, lock, store, clock, hold } = setUp({ shutdownTimeout: 500 });
    const inScope = (await hold(lock)).run(() => AsyncLocalStorage.snapshot());
    track(client.close());
    const calls: Outcome<unknown>[] = [track(client.getSemaphore('s').acquire())];
    await clock.advance(500);
    calls.push(inScope(() => track(client.getLock('b').tryLock())));
    expect(await store.pending()).toEqual([]);
    expect(calls.map(({ error }) => error)).toEqual([closed, closed]);
  });
});

describe('while the application shuts down', () => {
  it('locks still work', async () => {
    const { client, lock, hold } = setUp();
    void engineOf(client).lifecycle.beginShutdown();
    expect((await hold(lock)).isHeld).toBe(true);
  });

  it('a wait with no limit gets shutdownTimeout, and one with a limit keeps it', async () => {
    const { client, lock, clock, putToSleep } = setUp({ shutdownTimeout: 500 });
    const early = await putToSleep(lock.lock());
    const limited = track(lock.lock({ waitTime: 5000 }));
    await clock.advance(1000);
    void engineOf(client).lifecycle.beginShutdown();
    await clock.advance(200);
    const late = track(lock.lock());
    await clock.advance(299);
    expect(early.state).toBe('pending');
    await clock.advance(1);
    expect([early.error, late.state]).toEqual([closed, 'pending']);
    await clock.advance(200);
    expect([late.error, limited.state]).toEqual([closed, 'pending']);
  });
});
