import { currentLock, LockUnavailableError, type WithLockOptions } from 'nestjs-rlock/core';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import type { Lock } from '../../libs/core/src/api/lock.js';
import { awaitInScope, currentHandles, markScopeAsStream } from '../../libs/core/src/internal.js';
import { type KeepLock, NOT_HELD, watchIdle } from '../../libs/core/src/internal.js';
import { type Outcome, setUp, track } from './support/set-up.js';

/** Work that gives `result`, as a decorator runs it. The store has granted the lock. */
async function returning(result: unknown, keepLock: KeepLock, options: WithLockOptions = {}) {
  const rig = setUp();
  const call = track((rig.lock as Lock).withLock(options, () => result, keepLock));
  await rig.store.accept('attempt');
  return { ...rig, call };
}

/** The work has returned a stream, which lasts until the test ends it. */
async function streaming(options?: WithLockOptions) {
  const stream = {} as { end(): void; fail(error: unknown): void; held: Outcome<unknown> };
  const keepLock: KeepLock = (_result, _handle, releaseAfter) => {
    const work = new Promise<void>((end, fail) => Object.assign(stream, { end, fail }));
    stream.held = track(releaseAfter(work));
    return 'wrapped';
  };
  return { ...(await returning(of(1), keepLock, options)), stream };
}

describe('work whose result takes the lock over', () => {
  it('is answered at once, and the lock is renewed until the stream ends', async () => {
    const { store, clock, call, stream } = await streaming();
    expect([call.value, await store.pending()]).toEqual(['wrapped', []]);
    await clock.advance(10_000);
    await store.accept('renew');
    stream.end();
    const release = await store.next('release');
    expect(stream.held.state).toBe('pending');
    await release.answer();
    expect(stream.held.state).toBe('resolved');
  });

  it('hands over its result and its handle, inside its scope', async () => {
    const source = of(1);
    const { call } = await returning(source, (result, handle, releaseAfter) => {
      track(releaseAfter(new Promise(() => {})));
      return [result === source, handle?.name, currentLock() === handle];
    });
    expect(call.value).toEqual([true, 'a', true]);
  });

  it('hands over nothing that is not a stream', async () => {
    const keepLock = vi.fn<KeepLock>();
    const { store, call } = await returning(42, keepLock);
    await store.accept('release');
    expect([call.value, keepLock.mock.calls]).toEqual([42, []]);
  });

  it('releases the lock, and then rejects, if the result is refused', async () => {
    const refusal = new Error('no generators');
    const { store, call } = await returning(of(1), () => {
      throw refusal;
    });
    expect(call.state).toBe('pending');
    await store.accept('release');
    expect(call.error).toBe(refusal);
  });
});

describe('the end of such a stream', () => {
  it('gives its own error after the release, and prefers that to a loss', async () => {
    const { store, stream } = await streaming({ holdAtLeast: 1000, releaseOnError: true });
    stream.fail('broken');
    const release = await store.next('release', { delayMs: 0 });
    expect(stream.held.state).toBe('pending');
    await release.answer(NOT_HELD);
    expect(stream.held.error).toBe('broken');
  });

  it.each([
    ['throw', 'rejected', 'LOCK_LOST'],
    ['return', 'resolved', undefined],
  ] as const)("after a loss, with onLost: '%s', is %s", async (onLost, state, code) => {
    const { store, stream } = await streaming({ onLost });
    stream.end();
    await (await store.next('release')).answer(NOT_HELD);
    expect([stream.held.state, stream.held.error?.code]).toEqual([state, code]);
  });

  it('only logs a release that failed', async () => {
    const { store, stream, warnings } = await streaming();
    stream.end();
    await (await store.next('release')).fail(new LockUnavailableError('down'));
    expect([stream.held.state, warnings]).toEqual([
      'resolved',
      ['Lock "a" could not be released, and will be free within its lease: down'],
    ]);
  });
});

describe('a nested call that the holder is not seen to await', () => {
  it.each([
    [true, 'renew a'],
    [false, 'attempt a'],
  ])('in a scope that is a stream: %s, sends %s', async (isStream, sent) => {
    const { lock, store, hold } = setUp();
    (await hold(lock)).run(() => {
      if (isStream) markScopeAsStream();
      track(lock.tryLock());
    });
    expect(await store.pending()).toEqual([sent]);
  });

  it('re-enters from a step of a generator, which is awaited in its stead', async () => {
    const { lock, store, hold } = setUp();
    (await hold(lock)).run(() => void track(awaitInScope(() => lock.tryLock())));
    await store.next('renew', { holdCount: 2 });
  });

  it('does not re-enter from another lock inside a stream, unless that awaits it', async () => {
    const { client, lock, store, hold } = setUp();
    const [outer, middle] = [await hold(lock), await hold(client.getLock('b'))];
    outer.run(() => {
      markScopeAsStream();
      middle.run(() => void track(lock.tryLock()));
    });
    await store.refuse();
    outer.run(() => {
      markScopeAsStream();
      track(middle.run(() => lock.tryLock()));
    });
    await store.next('renew', { holdCount: 2 });
  });
});

describe('a generator that is not asked for its next value', () => {
  async function idle(options: WithLockOptions) {
    const rig = setUp();
    const [handle] = (await rig.hold(rig.lock, options)).run(() => [...currentHandles()]);
    rig.store.agreesToAll = true;
    const errors: Error[] = [];
    return { ...rig, errors, resume: watchIdle(handle!, 'Feed.all', (it) => errors.push(it)) };
  }

  it('counts as dropped after ten leases, and the log says so', async () => {
    const { clock, errors, warnings } = await idle({ watchdogTimeout: 3000 });
    await clock.advance(29_999);
    expect(errors).toEqual([]);
    await clock.advance(1);
    const message =
      'Lock "a" was lost: Feed.all was not asked for its next value for 30000 ms. ' +
      'Call return() on a generator that you do not finish, or raise watchdogTimeout';
    expect([errors, warnings]).toMatchObject([[{ code: 'LOCK_LOST', message }], [message]]);
  });

  it('does not once it is resumed', async () => {
    const { clock, errors, resume } = await idle({ watchdogTimeout: 3000 });
    resume();
    await clock.advance(30_000);
    expect(errors).toEqual([]);
  });

  it('is left to its fixed lease', async () => {
    const { clock, errors } = await idle({ leaseTime: 3000 });
    await clock.advance(30_000);
    expect(errors).toEqual([]);
  });
});
