import { currentLock, type LockObserver } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NOT_HELD } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

describe('an observer', () => {
  const error = new Error('down');

  it('hears how long a call waited and held', async () => {
    const { lock, store, clock, recordEvents } = setUp();
    const events = recordEvents();
    const call = track(lock.lock({ label: 'job' }));
    await clock.advance(30);
    await store.accept('attempt');
    await clock.advance(70);
    track(call.value.unlock());
    await store.accept('release');
    const ofCall = { id: 1, name: 'a', kind: 'reentrant', label: 'job' };
    expect(events).toEqual([
      { ...ofCall, type: 'acquired', waitedMs: 30, reentered: false },
      { ...ofCall, type: 'released', heldMs: 70 },
    ]);
  });

  it('hears of calls that were busy or failed', async () => {
    const { lock, store, clock, recordEvents } = setUp();
    const events = recordEvents();
    track(lock.tryLock());
    await clock.advance(5);
    await store.refuse();
    const failed = track(lock.tryLock());
    await clock.advance(7);
    await (await store.next('attempt')).fail(error);
    expect(failed.error).toBe(error);
    expect(events).toMatchObject([
      { id: 1, type: 'busy', waitedMs: 5 },
      { id: 2, type: 'failed', waitedMs: 7, error },
    ]);
  });

  it('hears of a failed renewal, and of a loss in place of the release', async () => {
    const { lock, store, clock, hold, recordEvents } = setUp();
    const handle = await hold(lock);
    const events = recordEvents();
    await clock.advance(10_000);
    await (await store.next('renew')).fail(error);
    track(handle.unlock());
    await (await store.next('release')).answer(NOT_HELD);
    expect(events).toMatchObject([
      { type: 'renewalFailed', error },
      { type: 'lost', heldMs: 10_000, error: handle.signal.reason },
    ]);
  });

  it('hears of a re-entry, from outside the scope', async () => {
    const { client, lock, store, hold } = setUp();
    const outer = await hold(lock);
    const heard: unknown[] = [];
    client.observe({ onEvent: (event) => void heard.push(event, currentLock()) });
    track(outer.run(() => lock.lock()));
    await store.accept('renew');
    expect(heard).toMatchObject([{ reentered: true }, undefined]);
  });

  it('that fails is logged, and harms neither the call nor other observers', async () => {
    const { client, lock, hold, warnings, recordEvents } = setUp();
    client.observe({ onEvent: () => JSON.parse('') });
    client.observe({ onEvent: () => Promise.reject(error) });
    const events = recordEvents();
    expect([(await hold(lock)).isHeld, events.length]).toEqual([true, 1]);
    expect(warnings).toEqual([
      expect.stringContaining('JSON'),
      'A lock event listener failed: down',
    ]);
  });

  it.each([
    ['an object with no prototype', Object.create(null)],
    [
      'an error whose message throws',
      Object.defineProperty(new Error(), 'message', { get: () => JSON.parse('') }),
    ],
  ])('that throws %s inside a timer stops no other', async (_, thrown) => {
    const { client, clock, hold, warnings } = setUp();
    const short = await hold(client.getLock('a'), { leaseTime: 100 });
    const long = await hold(client.getLock('b'), { leaseTime: 200 });
    const signals = [short.signal, long.signal];
    client.observe({
      onEvent() {
        throw thrown;
      },
    });
    await clock.advance(200);
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
    expect(warnings).toContain(
      'A lock event listener failed: a value that cannot be shown as text',
    );
  });

  it('can stop, while the others go on', async () => {
    const { client, lock, hold, warnings, recordEvents } = setUp();
    const events = recordEvents();
    client.observe({ onEvent: () => Promise.reject(error) })();
    await hold(lock);
    expect([events.length, warnings]).toEqual([1, []]);
  });

  it('can surround the work, the latest outermost', async () => {
    const { client, lock, store, recordEvents } = setUp();
    const surround = (tag: string): LockObserver => ({
      onEvent() {},
      around: (call, work) => `${tag} ${call.name}(${String(work())})` as never,
    });
    client.observe(surround('first'));
    recordEvents();
    client.observe(surround('second'));
    store.agreesToAll = true;
    const call = track(lock.withLock(() => lock.getHoldCount()));
    await settle();
    expect(call.value).toBe('second a(first a(1))');
  });
});

describe('a log line', () => {
  const HOSTILE = 'x\u001b[2J\u009b\u202e\r\nERROR forged';

  it('keeps a label and a name as text, on one line', async () => {
    const { client, store, clock, hold, warnings } = setUp({ longHoldWarning: 1 });
    await hold(client.getLock(HOSTILE), { label: HOSTILE });
    await clock.advance(10_000);
    await store.accept('renew');
    expect(warnings).toEqual([expect.stringMatching(/^[ -~]*held by x\\u001b[ -~]*$/)]);
  });

  it("indents the further lines of an error's message", async () => {
    const { client, lock, hold, warnings } = setUp();
    client.observe({ onEvent: () => Promise.reject(new Error(HOSTILE)) });
    await hold(lock);
    expect(warnings).toEqual([expect.stringMatching(/^[ -~]*\n {2}ERROR forged$/)]);
  });
});
