import { LockLostError, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it, vi } from 'vitest';
import { KeyCollisionError, NOT_HELD } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

const down = new LockUnavailableError('down');

describe('a fixed lease', () => {
  it.each([
    [10_000, 9898],
    [1000, 988],
    [10, 9],
  ])('of %i ms is trusted for %i ms, to allow for drift', async (leaseTime, trustedMs) => {
    const { lock, store, clock, hold, warnings } = setUp();
    const { signal } = await hold(lock, { leaseTime });
    await clock.advance(trustedMs - 1);
    expect([signal.aborted, clock.keepsProcessAlive]).toEqual([false, false]);
    await clock.advance(1);
    expect(signal.reason).toMatchObject({ code: 'LOCK_LOST', reason: 'its lease ran out' });
    expect(warnings).toEqual(['Lock "a" was lost: its lease ran out']);
    if (leaseTime === 10_000) await store.next('renew', { leaseMs: 0 });
    expect(await store.pending()).toEqual([]);
  });

  it.each([{ leaseTime: '10m' }, { watchdogTimeout: '10m' }])(
    'with %j is looked at every 10 s, so that its holder hears of a loss',
    async (options) => {
      const { lock, store, clock, hold } = setUp();
      const handle = await hold(lock, options);
      const leaseMs = options.leaseTime ? 0 : 600_000;
      await clock.advance(10_000);
      await store.accept('renew', { leaseMs });
      await clock.advance(10_000);
      await (await store.next('renew', { leaseMs })).answer(false);
      expect(handle.signal.reason.message).toContain('no longer held in the store');
    },
  );

  it('is looked at when the store may have lost it, and again until the store answers', async () => {
    const { lock, store, clock, hold, recordEvents } = setUp();
    const handle = await hold(lock, { leaseTime: '10m' });
    const events = recordEvents();
    store.failOver();
    await clock.advance(1);
    await (await store.next('renew', { leaseMs: 0 })).fail(new Error('down'));
    await clock.advance(1000);
    await (await store.next('renew', { leaseMs: 0 })).answer(false);
    expect([handle.isHeld, events.map(({ type }) => type)]).toEqual([false, ['lost']]);
  });

  it('is asked for again if half of it had passed when the grant came', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.lock({ leaseTime: 5000 }));
    await clock.advance(3500);
    const { claim } = await store.accept('attempt');
    await store.accept('attempt', { claim });
    await clock.advance(4900);
    expect(call.value.isHeld).toBe(true);
  });

  it('counts from when the attempt was sent', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.lock({ leaseTime: 1000 }));
    await clock.advance(400);
    await store.accept('attempt');
    await clock.advance(587);
    expect(call.value.isHeld).toBe(true);
    await clock.advance(1);
    expect(call.value.isHeld).toBe(false);
  });

  it('is known to be lost straight after a stall', async () => {
    const { lock, clock, hold } = setUp();
    const handle = await hold(lock, { leaseTime: 1000 });
    clock.stall(988);
    expect(() => handle.assertHeld()).toThrow('its lease ran out');
    expect([handle.isHeld, handle.signal.aborted]).toEqual([false, true]);
  });

  it('is lengthened by extend(), and never shortened', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { leaseTime: 1000 });
    const { signal } = handle;
    for (const leaseMs of [10_000, 1]) {
      track(handle.extend(leaseMs));
      await store.accept('renew', { leaseMs, holdCount: 1 });
    }
    await clock.advance(9897);
    await store.accept('renew', { leaseMs: 0 });
    expect(signal.aborted).toBe(false);
    await clock.advance(1);
    expect([signal.aborted, await store.pending()]).toEqual([true, []]);
  });

  it('is not brought back by an extension that is answered too late', async () => {
    const { lock, store, clock, hold } = setUp();
    const extend = track((await hold(lock, { leaseTime: 1000 })).extend(10_000));
    await settle();
    clock.stall(988);
    await store.accept('renew');
    expect(extend.error).toBeInstanceOf(LockLostError);
  });

  it.each([
    [undefined, 'extend() needs a leaseTime'],
    [0, 'leaseTime'],
  ])('refuses extend(%s)', async (leaseTime, message) => {
    const { lock, hold } = setUp();
    const extend = track((await hold(lock)).extend(leaseTime as number));
    await settle();
    expect(extend.error).toMatchObject({
      code: 'LOCK_USAGE',
      message: expect.stringContaining(message),
    });
  });
});

describe('the watchdog', () => {
  it('renews within every third of the lease, and not far sooner', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock);
    await clock.advance(7000);
    expect(await store.pending()).toEqual([]);
    await clock.advance(3000);
    for (let renewal = 0; renewal < 4; renewal++) {
      await store.accept('renew', { leaseMs: 30_000, holdCount: 1 });
      expect(await store.pending()).toEqual([]);
      await clock.advance(10_000);
    }
    expect(handle.isHeld).toBe(true);
  });

  it('renews a third of the lease after the last renewal, and no sooner', async () => {
    const { lock, store, clock, hold } = setUp();
    await hold(lock);
    const renewedAt: number[] = [];
    for (let time = 500; time <= 60_000; time += 500) {
      await clock.advance(500);
      if ((await store.pending()).length === 0) continue;
      await store.accept('renew');
      renewedAt.push(time);
    }
    const gaps = renewedAt.slice(1).map((time, index) => time - renewedAt[index]!);
    expect(gaps).toEqual(Array(5).fill(10_000));
  });

  it('is not put off by a short extension', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock);
    await clock.advance(7000);
    track(handle.extend(1));
    await store.accept('renew');
    await clock.advance(3000);
    await store.next('renew', { leaseMs: 30_000 });
  });

  it('has one renewal in flight at a time', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock);
    await clock.advance(10_000);
    await store.next('renew');
    track(handle.extend(1));
    await store.accept('renew');
    await clock.advance(10_000);
    expect(await store.pending()).toEqual([]);
  });

  it('records a re-entry again if it has overtaken a renewal with the old hold count', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock);
    await clock.advance(10_000);
    const renewal = await store.next('renew', { holdCount: 1 });
    const inner = track(handle.run(() => lock.lock()));
    await store.accept('renew', { holdCount: 2 });
    await renewal.answer();
    expect(inner.state).toBe('pending');
    await store.accept('renew', { holdCount: 2 });
    expect([inner.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('loses the lock as soon as the store says that it is gone', async () => {
    const { lock, store, clock, hold } = setUp();
    const { signal } = await hold(lock);
    await clock.advance(10_000);
    await (await store.next('renew')).answer(false);
    expect(signal.reason.reason).toContain('no longer held in the store');
    expect([clock.timers.size, await store.pending()]).toEqual([0, []]);
  });

  it.each([
    [30_000, 1000],
    [3000, 300],
  ])('retries a failed renewal of %i ms after %i ms', async (watchdogTimeout, delay) => {
    const { lock, store, clock, hold } = setUp({ watchdogTimeout });
    const handle = await hold(lock);
    await clock.advance(watchdogTimeout / 3);
    await (await store.next('renew')).fail(down);
    await clock.advance(delay - 1);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await store.accept('renew');
    await clock.advance(watchdogTimeout * 0.9);
    expect(handle.isHeld).toBe(true);
  });

  it.each([
    ['down', true],
    ['the store was silent or this process stalled', false],
  ])('gives up at the end of the lease, and says why: %s', async (cause, fails) => {
    const { lock, store, clock, hold, warnings } = setUp();
    const { signal } = await hold(lock);
    await clock.advance(10_000);
    if (fails) await (await store.next('renew')).fail(down);
    await clock.advance(19_697);
    expect(signal.aborted).toBe(false);
    await clock.advance(1);
    expect(signal.reason.reason).toBe(`it could not be renewed within its lease (${cause})`);
    await (await store.next('renew')).answer(false);
    expect([warnings.length, clock.timers.size]).toEqual([1, 0]);
  });

  it.each([
    [undefined, 'held'],
    ['job', 'held by job'],
  ])('warns once of a long hold, with the label %s', async (label, held) => {
    const { lock, store, clock, hold, warnings } = setUp({ longHoldWarning: 20_000 });
    await hold(lock, { label });
    store.agreesToAll = true;
    await clock.advance(19_999);
    expect(warnings).toEqual([]);
    await clock.advance(40_000);
    expect(warnings).toEqual([
      `Lock "a" has been ${held} for over 20000 ms. If that is meant, raise longHoldWarning.`,
    ]);
  });
});

describe('a loss', () => {
  it('wakes the next waiter of this client', async () => {
    const { lock, store, clock, hold, putToSleep } = setUp();
    await hold(lock, { leaseTime: 1000 });
    await putToSleep(lock.lock());
    await clock.advance(988);
    expect(await store.pending()).toEqual(['attempt a']);
  });

  it('is told to a stalled holder before another client of the process enters', async () => {
    const first = setUp();
    const second = setUp({}, first.clock);
    const { signal } = await first.hold(first.lock, { leaseTime: 1000 });
    first.clock.stall(1000);
    const work = track(second.lock.withLock(() => signal.aborted));
    await second.store.accept('attempt');
    await second.store.accept('release');
    expect(work.value).toBe(true);
  });

  it('by forceUnlock() is told at once, to the holders of that name alone', async () => {
    const { client, lock, store, hold, putToSleep } = setUp();
    const { signal } = await hold(lock);
    await hold(client.getLock('b'));
    await putToSleep(client.getLock('c').lock());
    const forced = track(lock.forceUnlock());
    await store.accept('forceUnlock');
    await (await store.next('renew', { name: 'a', leaseMs: 0 })).answer(false);
    expect([forced.value, signal.aborted, await store.pending()]).toEqual([true, true, []]);
  });

  it('makes unlock() reject at once, and frees what the store may still keep', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { leaseTime: 1000 });
    clock.stall(988);
    const unlock = track(handle.unlock());
    await store.next('release');
    expect(unlock.error.reason).toBe('its lease ran out');
    expect(handle.signal.reason).toBe(unlock.error);
  });
});

describe('unlock()', () => {
  it('ends the hold once, and aborts nothing', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock);
    track(handle.unlock());
    const again = track(handle.unlock());
    await store.accept('release');
    await clock.advance(60_000);
    expect([handle.isHeld, handle.signal.aborted, again.state]).toEqual([false, false, 'resolved']);
    expect(await store.pending()).toEqual([]);
  });

  it('makes run(), assertHeld() and extend() fail with LockLostError', async () => {
    const { lock, store, hold } = setUp();
    const handle = await hold(lock);
    const work = vi.fn();
    track(handle.unlock());
    await store.accept('release');
    const released = new LockLostError('a', 'it has been released');
    expect(() => handle.run(work)).toThrow(released);
    expect(() => handle.assertHeld()).toThrow(released);
    const extend = track(handle.extend(1000));
    expect([await store.pending(), extend.error, work.mock.calls]).toEqual([[], released, []]);
  });

  it('reports a loss that only the release finds', async () => {
    const { lock, store, hold, warnings } = setUp();
    const handle = await hold(lock);
    const unlock = track(handle.unlock());
    await (await store.next('release')).answer(NOT_HELD);
    expect(unlock.error).toBeInstanceOf(LockLostError);
    expect([handle.signal.reason, warnings]).toEqual([unlock.error, [unlock.error.message]]);
  });

  it('succeeds if the lease ran out only while the release was on its way', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { leaseTime: 1000 });
    const unlock = track(handle.unlock());
    await clock.advance(988);
    await (await store.next('release')).answer(NOT_HELD);
    expect([unlock.state, handle.signal.aborted]).toEqual(['resolved', false]);
  });

  it.each([true, false])('does not wait for a renewal, whose answer %s is moot', async (held) => {
    const { lock, store, clock, hold, warnings } = setUp();
    const handle = await hold(lock);
    await clock.advance(10_000);
    const unlock = track(handle.unlock());
    const renewal = await store.next('renew');
    await store.accept('release');
    await renewal.answer(held);
    expect([unlock.state, warnings, clock.timers.size]).toEqual(['resolved', [], 0]);
  });

  it('rejects if the store is silent, and retries until the lease would have ended', async () => {
    const { lock, store, clock, hold } = setUp();
    const unlock = track((await hold(lock, { leaseTime: 1000 })).unlock());
    for (let retry = 0; retry < 2; retry++) {
      await (await store.next('release')).fail(down);
      await clock.advance(499);
      expect([await store.pending(), clock.keepsProcessAlive]).toEqual([[], false]);
      await clock.advance(1);
    }
    await (await store.next('release')).fail(down);
    expect([unlock.error, clock.timers.size]).toEqual([down, 0]);
  });

  it('does not retry a release that the store rejected', async () => {
    const { lock, store, clock, hold } = setUp();
    const unlock = track((await hold(lock)).unlock());
    await (await store.next('release')).fail(new Error('WRONGTYPE'));
    expect([unlock.error.message, clock.timers.size]).toEqual(['WRONGTYPE', 0]);
  });
});

describe('holdAtLeast', () => {
  it('lengthens the first lease, and delays the release with no hand-off', async () => {
    const { lock, store, clock } = setUp();
    const call = track(lock.lock({ leaseTime: 1000, holdAtLeast: 5000 }));
    track(lock.lock());
    await store.accept('attempt', { claim: { leaseMs: 5000 } });
    await clock.advance(10);
    track(call.value.unlock());
    await store.next('release', { delayMs: 4990, handoff: 'none' });
  });

  it('delays nothing once it has passed', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { holdAtLeast: 100 });
    await clock.advance(200);
    track(handle.unlock());
    await store.next('release', { delayMs: 0 });
  });

  it('sends the release after a renewal in flight, which would stretch it', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { holdAtLeast: 15_000 });
    await clock.advance(10_000);
    track(handle.unlock());
    expect(await store.pending()).toEqual(['renew a']);
    await store.accept('renew');
    await store.next('release', { delayMs: 5000 });
  });

  it('still sends the release if that renewal finds the lease gone', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { holdAtLeast: 20_000 });
    await clock.advance(10_000);
    const unlock = track(handle.unlock());
    await (await store.next('renew')).answer(false);
    await (await store.next('release')).answer(NOT_HELD);
    expect(unlock.error).toBeInstanceOf(LockLostError);
  });

  it('leaves a lost lock to expire', async () => {
    const { lock, store, clock, hold } = setUp();
    const handle = await hold(lock, { leaseTime: 1000, holdAtLeast: 1000 });
    await clock.advance(988);
    const unlock = track(handle.unlock());
    expect([await store.pending(), unlock.error.code]).toEqual([[], 'LOCK_LOST']);
  });
});

describe('withLock()', () => {
  const mistake = new Error('of the work');
  const fail = () => Promise.reject(mistake);
  const notReleased = 'Lock "a" could not be released, and will be free within its lease: down';

  it('does not run the work if the lock is busy', async () => {
    const { lock, store } = setUp();
    const call = track(lock.withLock(fail));
    await store.refuse();
    expect(call.error).toMatchObject({ code: 'LOCK_BUSY', waitedMs: 0 });
  });

  it('does not run the work if the lease ran out between the grant and its start', async () => {
    const { client, lock, store, clock } = setUp();
    client.observe({ onEvent: ({ type }) => clock.stall(type === 'acquired' ? 1000 : 0) });
    const call = track(lock.withLock({ leaseTime: 1000 }, fail));
    await store.accept('attempt');
    expect(call.error).toBeInstanceOf(LockLostError);
  });

  it('reports a loss, with the result of the work', async () => {
    const { lock, store } = setUp();
    const call = track(lock.withLock(() => 42));
    await store.accept('attempt');
    await (await store.next('release')).answer(NOT_HELD);
    expect([call.error.code, call.error.result]).toEqual(['LOCK_LOST', 42]);
  });

  it("gives the result after a loss, and logs only that, with onLost: 'return'", async () => {
    const { lock, store, warnings } = setUp();
    const call = track(lock.withLock({ onLost: 'return' }, () => 'done'));
    await store.accept('attempt');
    await (await store.next('release')).answer(NOT_HELD);
    expect([call.value, warnings]).toEqual(['done', [expect.stringContaining('was lost')]]);
  });

  it("still logs a release that failed, with onLost: 'return'", async () => {
    const { lock, store, warnings } = setUp();
    const call = track(lock.withLock({ onLost: 'return' }, () => 'done'));
    await store.accept('attempt');
    await (await store.next('release')).fail(new LockUnavailableError('down'));
    expect([call.value, warnings]).toEqual(['done', [expect.stringContaining('not be released')]]);
  });

  it.each([
    [true, 0],
    [false, 500],
  ])('after an error, with releaseOnError %s, delays by %i ms', async (releaseOnError, delayMs) => {
    const { lock, store } = setUp();
    track(lock.withLock({ holdAtLeast: 500, releaseOnError }, () => Promise.reject(new Error())));
    await store.accept('attempt');
    await store.next('release', { delayMs });
  });

  it('prefers the error of the work to a loss', async () => {
    const { lock, store, warnings } = setUp();
    const call = track(lock.withLock(fail));
    await store.accept('attempt');
    await (await store.next('release')).answer(NOT_HELD);
    expect([call.error, warnings]).toEqual([mistake, [expect.stringContaining('was lost')]]);
  });

  it.each([
    ['result', (): unknown => 42, { value: 42 }],
    ['error', fail, { error: mistake }],
  ])('logs a failed release, and passes on the %s of the work', async (_, work, outcome) => {
    const { lock, store, warnings } = setUp();
    const call = track(lock.withLock(work));
    await store.accept('attempt');
    await (await store.next('release')).fail(down);
    expect([call, warnings]).toMatchObject([outcome, [notReleased]]);
  });
});

describe('a key that the app has written to', () => {
  const collision = new KeyCollisionError('the app has this key');
  const loss = { code: 'LOCK_LOST', reason: 'the app has this key' };

  it('is a loss at the next renewal, which is not tried again', async () => {
    const { lock, store, clock, hold, recordEvents } = setUp();
    const handle = await hold(lock);
    const events = recordEvents();
    await clock.advance(10_000);
    await (await store.next('renew')).fail(collision);
    expect([handle.signal.reason, events]).toMatchObject([loss, [{ type: 'lost' }]]);
    expect(clock.timers.size).toBe(0);
  });

  it.each(['release', 'transfer'] as const)('is a loss at the %s', async (method) => {
    const { lock, store, hold } = setUp();
    const handle = await hold(lock);
    const end = track<unknown>(
      method === 'release' ? handle.unlock() : handle.detach({ leaseTime: 1000 }),
    );
    await (await store.next(method)).fail(collision);
    expect([end.error, await store.pending()]).toMatchObject([loss, []]);
  });
});

describe('disposing of a handle', () => {
  async function disposing() {
    const rig = setUp();
    const end = track(Promise.resolve((await rig.hold(rig.lock))[Symbol.asyncDispose]()));
    return { ...rig, end, release: await rig.store.next('release') };
  }

  it('reports a loss', async () => {
    const { end, release } = await disposing();
    await release.answer(NOT_HELD);
    expect(end.error.code).toBe('LOCK_LOST');
  });

  it('only logs a release that failed', async () => {
    const { end, release, warnings } = await disposing();
    await release.fail(new Error('down'));
    expect([end.state, warnings]).toEqual([
      'resolved',
      [expect.stringContaining('could not be released')],
    ]);
  });
});
