import { AsyncLocalStorage } from 'node:async_hooks';
import { type AcquireOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { KeyCollisionError, NOT_HELD } from '../../libs/core/src/internal.js';
import { settle } from './support/manual-clock.js';
import type { StoreCall } from './support/scripted-store.js';
import { setUp, track } from './support/set-up.js';

const PASSABLE = { granted: true, allowsLocalHandoff: true };
const down = new LockUnavailableError('down');

interface Scene {
  readonly client?: Parameters<typeof setUp>[0];
  readonly grant?: object;
  /** The options of the first callers. */
  readonly calls?: AcquireOptions[];
}

/** The first of `count` callers holds a grant that may be passed on. Each has its number as a label. */
async function inTurn(count: number, { client, grant, calls = [] }: Scene = {}) {
  const rig = setUp(client);
  const callers = Array.from({ length: count }, (_, n) =>
    track(rig.lock.lock({ label: String(n), ...calls[n] })),
  );
  const attempt = await rig.store.next('attempt');
  await attempt.answer({ ...PASSABLE, ...grant });
  const leave = async (n: number) => {
    const unlock = track(callers[n]!.value.unlock());
    await settle();
    return unlock;
  };
  /** Callers leave one after another, 2 ms apart, and the store confirms each with its answer. */
  const leaveWith = async (answers: string[]) => {
    for (const [n, answer] of answers.entries()) {
      rig.clock.stall(2);
      await leave(n);
      await (await rig.store.next('confirm')).answer(answer);
    }
  };
  return { ...rig, callers, leave, leaveWith, owner: attempt.claim.owner };
}

describe('a lock that is passed on in memory', () => {
  it('lets the next caller in at once, and the first leave once the store confirms', async () => {
    const { store, callers, leave, owner } = await inTurn(2);
    const unlock = await leave(0);
    expect([callers[1]!.value.isHeld, unlock.state]).toEqual([true, 'pending']);
    await store.accept('confirm', { claim: { owner, label: '1' } });
    expect([unlock.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('is released by the last caller, and leaves nothing behind', async () => {
    const { store, clock, leave, owner, putToSleep, lock } = await inTurn(2);
    await leave(0);
    await store.accept('confirm');
    await leave(1);
    await store.accept('release', { claim: { owner }, handoff: 'none' });
    expect([clock.timers.size, store.listeners.size]).toEqual([0, 0]);
    await putToSleep(lock.lock());
  });

  it('keeps its subscription until those who passed it on can ask again', async () => {
    const { lock, store, putToSleep } = setUp();
    const first = await putToSleep(lock.lock());
    track(lock.lock());
    store.wake();
    await (await store.next('attempt')).answer(PASSABLE);
    track(first.value.unlock());
    const confirmation = await store.next('confirm');
    expect(store.listeners.size).toBe(1);
    await confirmation.answer();
    expect(store.listeners.size).toBe(0);
  });

  it('serves a caller who joins an empty queue between two passes, and ends its subscription', async () => {
    const { lock, store, leave } = await inTurn(3);
    await leave(0);
    await leave(1);
    await store.accept('confirm');
    const latecomer = track(lock.lock());
    await leave(2);
    expect([latecomer.state, store.listeners.size]).toEqual(['resolved', 1]);
    await store.accept('confirm');
    expect(store.listeners.size).toBe(0);
  });

  it('has a lease that counts from the sending of the latest confirmation', async () => {
    const { store, clock, callers, leave } = await inTurn(3);
    clock.stall(2);
    await leave(0);
    clock.stall(3);
    await store.accept('confirm');
    await leave(1);
    clock.stall(29_698 - 3 - 1);
    expect(callers[2]!.value.isHeld).toBe(true);
    clock.stall(1);
    expect(callers[2]!.value.isHeld).toBe(false);
  });

  it('holds up closing until its confirmation is answered', async () => {
    const { client, store, leave } = await inTurn(2, { client: { shutdownTimeout: 0 } });
    await leave(0);
    const closing = track(client.close());
    const confirmation = await store.next('confirm');
    expect(closing.state).toBe('pending');
    await confirmation.answer();
    expect(closing.state).toBe('resolved');
  });
});

describe('the next caller must ask the store', () => {
  it.each<Scene>([
    { grant: { allowsLocalHandoff: false } },
    { grant: { mayRunAgain: true } },
    { client: { handoff: 'confirmed' } },
    { calls: [{ leaseTime: 30_000 }] },
    { calls: [{ holdAtLeast: 1 }] },
    { calls: [{}, { leaseTime: 30_000 }] },
    { calls: [{}, { holdAtLeast: 1 }] },
    { calls: [{}, { watchdogTimeout: 30_001 }] },
  ])('with %j', async (scene) => {
    const { store, callers, leave } = await inTurn(2, scene);
    await leave(0);
    await store.next('release');
    expect(callers[1]!.state).toBe('pending');
  });

  it('if it wants a fencing token', async () => {
    const { client, lock, store } = setUp();
    const [first, next] = [track(lock.lock()), track(client.getFencedLock('a').lock())];
    await (await store.next('attempt')).answer(PASSABLE);
    track(first.value.unlock());
    await store.next('release');
    expect(next.state).toBe('pending');
  });

  it('if an attempt of its queue is in flight', async () => {
    const { store, callers, leave } = await inTurn(2);
    store.wake();
    await store.next('attempt');
    await leave(0);
    expect([callers[1]!.state, await store.pending()]).toEqual(['pending', ['release a']]);
  });

  it('if an earlier attempt of its own may still arrive', async () => {
    const { store, callers, leave } = await inTurn(2);
    store.wake();
    await (
      await store.next('attempt')
    ).answer({ granted: false, retryInMs: 99, mayRunAgain: true });
    await leave(0);
    await store.next('release');
    expect(callers[1]!.state).toBe('pending');
  });

  it('if the holder has extended the lease, or re-entered it with holdAtLeast', async () => {
    for (const how of ['extend', 'holdAtLeast']) {
      const { lock, store, callers, leave } = await inTurn(2);
      const holder = callers[0]!.value;
      store.agreesToAll = true;
      if (how === 'extend') await holder.extend(60_000);
      else await holder.run(() => lock.withLock({ holdAtLeast: 100 }, () => {}));
      store.agreesToAll = false;
      await leave(0);
      await store.next('release');
    }
  });

  it.each([
    [5, 'confirm'],
    [5.01, 'release'],
  ] as const)('once the grant is over 5 ms old: at %d ms, a %s is sent', async (ms, method) => {
    const { store, clock, leave } = await inTurn(2);
    clock.stall(ms);
    await leave(0);
    await store.next(method);
  });

  it.each([
    [5, 'confirm'],
    [5.01, 'release'],
  ] as const)('or the confirmation is: sent %d ms ago, a %s follows', async (ms, method) => {
    const { store, clock, leave } = await inTurn(3);
    clock.stall(4);
    await leave(0);
    clock.stall(ms);
    await store.accept('confirm');
    await leave(1);
    await store.next(method);
  });
});

describe('confirmations', () => {
  it('are shared by callers who leave within a millisecond', async () => {
    const { store, clock, leave } = await inTurn(9);
    const unlocks = [await leave(0), await leave(1)];
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await store.accept('confirm', { claim: { label: '2' } });
    expect(unlocks.map(({ state }) => state)).toEqual(['resolved', 'resolved']);
    await leave(2);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    expect(await store.pending()).toEqual(['confirm a']);
  });

  it('share one timer, which runs in the context of no caller', async () => {
    const context = new AsyncLocalStorage<string>();
    const { store, clock, leave } = await inTurn(9);
    const timers = clock.timers.size;
    await context.run('request', () => leave(0));
    await leave(1);
    expect(clock.timers.size).toBe(timers + 1);
    await clock.advance(1);
    expect((await store.next('confirm')).runInItsContext(() => context.getStore())).toBeUndefined();
  });

  it('go every millisecond, without waiting for answers, and the latest sent counts', async () => {
    const { store, clock, leave } = await inTurn(9);
    const confirmations = [];
    for (const n of [0, 1]) {
      clock.stall(1);
      await leave(n);
      confirmations.unshift(await store.next('confirm'));
    }
    for (const confirmation of confirmations) await confirmation.answer();
    clock.stall(5);
    await leave(2);
    expect(await store.pending()).toEqual(['confirm a']);
  });

  it.each(['answer', 'fail'] as const)(
    'go early once as many have left as still wait, after the last one has ended by %s()',
    async (end) => {
      const { store, leave } = await inTurn(7);
      for (const n of [0, 1]) await leave(n);
      expect(await store.pending()).toEqual([]);
      await leave(2);
      const confirmation = await store.next('confirm');
      for (const n of [3, 4]) await leave(n);
      expect(await store.pending()).toEqual([]);
      await (end === 'fail' ? confirmation.fail(down) : confirmation.answer());
      await leave(5);
      expect(await store.pending()).toEqual(['confirm a']);
    },
  );

  it('that fail are the failure of the unlock, and prove nothing', async () => {
    const { store, clock, callers, leave } = await inTurn(3);
    clock.stall(4);
    const unlock = await leave(0);
    await (await store.next('confirm')).fail(down);
    expect([unlock.error, callers[1]!.value.isHeld]).toEqual([down, true]);
    clock.stall(2);
    await leave(1);
    await store.next('release');
  });
});

describe('when the store no longer has the claim', () => {
  it('everyone who ran since is told, the holder too, and the next asks the store', async () => {
    const { store, clock, callers, leave } = await inTurn(9);
    const unlocks = [await leave(0), await leave(1)];
    await clock.advance(1);
    const confirmation = await store.next('confirm');
    unlocks.push(await leave(2));
    await confirmation.deny();
    expect(callers[3]!.value.signal.reason).toMatchObject({ code: 'LOCK_LOST' });
    await (await store.next('confirm')).deny();
    expect(unlocks.map(({ error }) => error?.code)).toEqual(Array(3).fill('LOCK_LOST'));
    expect([callers[4]!.state, await store.pending()]).toEqual(['pending', ['attempt a']]);
  });

  it.each([
    ['resolved', undefined, (call: StoreCall) => call.answer()],
    ['rejected', 'LOCK_LOST', (call: StoreCall) => call.answer(NOT_HELD)],
    ['rejected', 'LOCK_LOST', (call: StoreCall) => call.fail(down)],
  ])('the release answers for those who are unconfirmed: %s, %s', async (state, code, end) => {
    const { store, clock, leave } = await inTurn(3, { calls: [{}, {}, { leaseTime: 30_000 }] });
    const unlock = await leave(0);
    const overtaken = await store.next('confirm');
    await leave(1);
    const release = await store.next('release');
    await overtaken.deny();
    expect(unlock.state).toBe('pending');
    await end(release);
    await clock.advance(1);
    expect([unlock.state, unlock.error?.code]).toEqual([state, code]);
  });

  it.each(['confirm', 'release'] as const)(
    'a collision, which the store reports once, is the reason for the next %s too',
    async (method) => {
      const calls = method === 'release' ? [{}, {}, { leaseTime: 30_000 }] : [];
      const { store, clock, leave } = await inTurn(9, { calls });
      clock.stall(1);
      const unlocks = [await leave(0)];
      const first = await store.next('confirm');
      clock.stall(1);
      unlocks.push(await leave(1));
      const next = await store.next(method);
      await first.fail(new KeyCollisionError('the app has this key'));
      await (method === 'release' ? next.answer(NOT_HELD) : next.deny());
      expect(unlocks.map(({ error }) => error.reason)).toEqual(
        Array(2).fill('the app has this key'),
      );
    },
  );

  it('a release stands for the confirmation that was not yet sent', async () => {
    const { store, clock, leave } = await inTurn(9, { calls: [{}, {}, { leaseTime: 30_000 }] });
    const unlock = await leave(0);
    await leave(1);
    await (await store.next('release')).answer(NOT_HELD);
    await clock.advance(1);
    expect([unlock.error.code, await store.pending()]).toEqual(['LOCK_LOST', ['attempt a']]);
  });

  it('those who left are confirmed before the claim of a stalled holder is given back', async () => {
    const { store, clock, leave } = await inTurn(9);
    const unlock = await leave(0);
    clock.stall(29_698);
    const stalled = await leave(1);
    await store.accept('confirm');
    expect([unlock.state, stalled.error.code]).toEqual(['resolved', 'LOCK_LOST']);
  });

  it('a release that fails is the failure of those whom it stood for', async () => {
    const { store, leave } = await inTurn(9, { calls: [{}, {}, { leaseTime: 30_000 }] });
    const unlock = await leave(0);
    await leave(1);
    await (await store.next('release')).fail(down);
    expect(unlock.error).toBe(down);
  });
});

describe('a turn of callers in memory', () => {
  it('goes on past 20 ms and 16 callers while nobody else waits', async () => {
    const { callers, leaveWith } = await inTurn(21);
    await leaveWith(Array(20).fill('nobody'));
    expect(callers[20]!.value.isHeld).toBe(true);
  });

  it('ends 20 ms after the store last said that nobody else waits', async () => {
    const { store, clock, leave, leaveWith } = await inTurn(14);
    await leaveWith(['nobody', 'nobody', ...Array(9).fill('processes')]);
    clock.stall(2);
    await leave(11);
    await store.next('release', { handoff: 'subscribed' });
  });

  it('ends at once, and for good, when a client that takes no turns waits', async () => {
    const { store, clock, leave } = await inTurn(9);
    for (const n of [0, 1]) {
      clock.stall(1);
      await leave(n);
    }
    await (await store.next('confirm')).answer('outsiders');
    await (await store.next('confirm')).answer('nobody');
    await leave(2);
    await store.next('release', { handoff: 'subscribed' });
  });
});
