import { type AcquireOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NOT_HELD, NoEffectError } from '../../libs/core/src/internal.js';
import { ScriptedStore } from './support/scripted-store.js';
import { setUp, track } from './support/set-up.js';

const down = new LockUnavailableError('down');

function setUpFailover(recentLimit = 100) {
  const rig = setUp({}, undefined, new ScriptedStore(recentLimit));
  const { client, store, hold } = rig;
  return {
    ...rig,
    use: async (name: string, options?: AcquireOptions, answer?: unknown) => {
      track((await hold(client.getLock(name), options)).unlock());
      const release = await store.next('release');
      await release.answer(answer);
      return release;
    },
    repeated: () => (store.failOver(), store.pending()),
  };
}

describe('after a failover', () => {
  it('recent releases are repeated, oldest first and once', async () => {
    const { use, store, repeated } = setUpFailover();
    const [a, b] = [await use('a'), await use('b')];
    store.failOver();
    for (const { claim } of [a, b]) {
      await (await store.next('release', { claim, handoff: 'none', delayMs: 0 })).answer(NOT_HELD);
    }
    expect(await repeated()).toEqual([]);
  });

  it('a repeat that ended a hold is repeated after the next', async () => {
    const { use, store, repeated } = setUpFailover();
    await use('a');
    store.failOver();
    await store.accept('release');
    expect(await repeated()).toEqual(['release a']);
  });

  it.each([
    [0, ''],
    [1, 'de'],
    [2, 'cde'],
    [3, 'abcde'],
  ])('a store that may lose %i releases is sent those of "%s"', async (limit, names) => {
    const { use, repeated } = setUpFailover(limit);
    for (const name of 'abcde') await use(name);
    expect(await repeated()).toEqual(names.split('').map((name) => `release ${name}`));
  });

  it('the releases of a shard that has stopped are not pushed out by the others', async () => {
    const { use, store, repeated } = setUpFailover(1);
    store.shards = { a: 'dead' };
    for (const name of 'abcde') await use(name);
    expect(await repeated()).toEqual(['release a', 'release d', 'release e']);
  });

  it.each([
    [15_000, 'abc'],
    [15_001, 'bc'],
  ])('of releases %i ms apart, "%s" are remembered', async (ms, names) => {
    const { use, clock, repeated } = setUpFailover();
    for (const name of 'abc') {
      await clock.advance(ms);
      await use(name, { leaseTime: 100_000 });
    }
    expect(await repeated()).toEqual(names.split('').map((name) => `release ${name}`));
  });

  it.each([
    [500, ['release a']],
    [1100, []],
  ])('%i ms into a lease of 1000 ms it sends %j', async (ms, calls) => {
    const { use, clock, repeated } = setUpFailover();
    await use('a', { leaseTime: 1000 });
    await clock.advance(ms);
    expect(await repeated()).toEqual(calls);
  });

  it('a repeat keeps what is left of holdAtLeast', async () => {
    const { use, store, clock } = setUpFailover();
    await use('a', { holdAtLeast: 5000 });
    await clock.advance(2000);
    store.failOver();
    expect(await store.next('release')).toMatchObject({ delayMs: 3000 });
  });

  it('plain permits are not given back twice', async () => {
    const { client, store, repeated } = setUpFailover();
    track(client.getSemaphore('a').tryAcquire());
    await (await store.next('attempt')).fail(down);
    await store.accept('release');
    expect(await repeated()).toEqual([]);
  });
});

describe('the release of an unwanted claim', () => {
  // This leaves the outcome unknown, and yet no copy of the attempt is still on its way.
  const failure = new Error('ERR in script');

  it('is retried for 30 s if no lease would end it', async () => {
    const { client, store, clock } = setUp();
    track(client.getSemaphore('a').tryAcquire());
    await (await store.next('attempt', { claim: { leaseMs: Infinity } })).fail(failure);
    await clock.advance(29_500);
    await (await store.next('release')).fail(down);
    await clock.advance(500);
    await (await store.next('release')).fail(down);
    expect(clock.timers.size).toBe(0);
  });

  it('is retried no longer than its lease', async () => {
    const { lock, store, clock } = setUp();
    track(lock.tryLock({ leaseTime: 500 }));
    await (await store.next('attempt')).fail(failure);
    await (await store.next('release')).fail(down);
    await clock.advance(499);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await (await store.next('release')).fail(down);
    expect(clock.timers.size).toBe(0);
  });

  it('is not retried if the store refused it', async () => {
    const { lock, store, clock } = setUp();
    track(lock.tryLock());
    await (await store.next('attempt')).fail(failure);
    await (await store.next('release')).fail(failure);
    expect(clock.timers.size).toBe(0);
  });
});

describe('a claim whose attempt may still arrive', () => {
  it('is released every 2 s for a minute, whatever the answers, and keeps no process alive', async () => {
    const { lock, store, clock } = setUp();
    track(lock.tryLock());
    const attempt = await store.next('attempt');
    await attempt.fail(down);
    await store.accept('release');
    expect(clock.keepsProcessAlive).toBe(false);
    for (let left = 30; left > 0; left--) {
      await clock.advance(1999);
      expect(await store.pending()).toEqual([]);
      await clock.advance(1);
      const expected = { claim: attempt.claim, handoff: 'none', delayMs: 0 };
      await (await store.next('release', expected)).fail(down);
    }
    expect(clock.timers.size).toBe(0);
  });

  it('is left alone while it holds, and its repeats keep holdAtLeast', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.lock({ holdAtLeast: 8000 }));
    await (await store.next('attempt')).answer({ granted: true, mayRunAgain: true });
    await clock.advance(3000);
    track(call.value.unlock());
    for (const delayMs of [5000, 3000, 1000, 0]) {
      await store.accept('release', { delayMs });
      await clock.advance(2000);
    }
  });

  it.each([
    [true, ['release a', 'release a']],
    [false, []],
  ])('after a refusal with mayRunAgain %s is followed by %j', async (mayRunAgain, calls) => {
    const { lock, store, clock } = setUp();
    track(lock.tryLock());
    await (await store.next('attempt')).answer({ granted: false, retryInMs: 50, mayRunAgain });
    await clock.advance(2000);
    expect(await store.pending()).toEqual(calls);
  });

  it('is not one whose attempt had no effect', async () => {
    const { lock, store, clock } = setUp();
    track(lock.tryLock());
    await (await store.next('attempt')).fail(new NoEffectError('down'));
    expect([clock.timers.size, await store.pending()]).toEqual([0, []]);
  });

  it('does not hold up closing', async () => {
    const { client, lock, store, clock } = setUp();
    track(lock.tryLock());
    await (await store.next('attempt')).fail(down);
    await store.accept('release');
    const closing = track(client.close());
    await clock.advance(10_000);
    expect([closing.state, await store.pending()]).toEqual(['resolved', []]);
  });
});

describe('a failed release that awaits its retry when the client closes', () => {
  async function closeAfterFailedRelease(ask) {
    const { client, store, clock } = setUp();
    track(ask(client));
    await (await store.next('attempt')).fail(down);
    await (await store.next('release')).fail(down);
    return { store, clock, closing: track(client.close()) };
  }

  it('is tried once more for plain permits, which never expire', async () => {
    const { store, clock, closing } = await closeAfterFailedRelease((client) =>
      client.getSemaphore('pool').tryAcquire(),
    );
    const lastTry = await store.next('release');
    await clock.advance(1000);
    expect([closing.state, await store.pending()]).toEqual(['pending', []]);
    await lastTry.fail(down);
    await clock.advance(10_000);
    expect([closing.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('is left to its lease for a lock', async () => {
    const { store, closing } = await closeAfterFailedRelease((client) =>
      client.getLock('a').tryLock(),
    );
    expect([await store.pending(), closing.state]).toEqual([[], 'resolved']);
  });
});
