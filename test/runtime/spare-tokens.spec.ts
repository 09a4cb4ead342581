import { LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

const block = (next: number, last: number) => ({ next, last });
const confirmed = (next: number, last: number) => ({
  contention: 'nobody',
  spareTokens: block(next, last),
});

/** The first of `count` callers holds a fenced lock with the token 7, and may pass it on. */
async function inTurn(count: number, spareTokens?: object) {
  const rig = setUp();
  const lock = rig.client.getFencedLock('a');
  const callers = Array.from({ length: count }, () => track(lock.lock()));
  const attempt = await rig.store.next('attempt');
  await attempt.answer({ granted: true, allowsLocalHandoff: true, fencingToken: 7, spareTokens });
  return {
    ...rig,
    owner: attempt.claim.owner,
    /** The tokens of those who have entered. */
    tokens: () => callers.flatMap(({ value }) => value?.fencingToken ?? []),
    /** It leaves 1 ms after the last, so a confirmation is sent at once. */
    leave: async (n: number) => {
      rig.clock.stall(1);
      const unlock = track(callers[n]!.value.unlock());
      await settle();
      return unlock;
    },
  };
}

describe('a fenced lock that is passed on in memory', () => {
  it('gives each caller the next spare token, and tells the store which is in use', async () => {
    const { store, leave, tokens, owner } = await inTurn(4, block(8, 10));
    for (const n of [0, 1, 2]) {
      await leave(n);
      await store.accept('confirm', { claim: { owner }, token: 8 + n });
    }
    expect(tokens()).toEqual([7, 8, 9, 10]);
  });

  it('asks for tokens for those who wait, and for those who have left and may ask again', async () => {
    const { store, leave } = await inTurn(6, block(8, 9));
    await leave(0);
    await store.next('confirm', { successors: 4 + 1 });
  });

  it('goes to the store if its grant came with no spare tokens', async () => {
    const { store, leave, tokens } = await inTurn(2);
    await leave(0);
    expect([tokens(), await store.pending()]).toEqual([[7], ['release a', 'attempt a']]);
  });

  it('goes to the store once the block is used up', async () => {
    const { store, leave, tokens } = await inTurn(3, block(8, 8));
    await leave(0);
    await store.accept('confirm');
    await leave(1);
    await store.accept('returnTokens', { lastUsed: 8 });
    await store.accept('release', { handoff: 'local' });
    expect(tokens()).toEqual([7, 8]);
    await (await store.next('attempt')).grant(30);
    expect(tokens()).toEqual([7, 8, 30]);
  });

  it.each([
    ['skips to a later block', confirmed(20, 21), [7, 8, 20, 21]],
    ['repeats no token of a block that has grown', confirmed(8, 12), [7, 8, 9, 10]],
  ])('%s', async (_, answer, expected) => {
    const { store, leave, tokens } = await inTurn(4, block(8, 9));
    await leave(0);
    await (await store.next('confirm')).answer(answer);
    for (const n of [1, 2]) await leave(n);
    expect(tokens()).toEqual(expected);
  });

  it('ignores an older block that arrives late', async () => {
    const { store, leave, tokens } = await inTurn(5, block(8, 9));
    for (const n of [0, 1]) await leave(n);
    const [older, newer] = [await store.next('confirm'), await store.next('confirm')];
    await newer.answer(confirmed(20, 21));
    await older.answer(confirmed(10, 11));
    for (const n of [2, 3]) await leave(n);
    expect(tokens()).toEqual([7, 8, 9, 20, 21]);
  });

  it('keeps its block if a confirmation brings none', async () => {
    const { store, leave, tokens } = await inTurn(3, block(8, 20));
    await leave(0);
    await (await store.next('confirm')).answer({ contention: 'processes' });
    await leave(1);
    expect(tokens()).toEqual([7, 8, 9]);
  });
});

describe('spare tokens that were not used', () => {
  it('are returned just before the release, which does not wait for that', async () => {
    const { store, leave, owner } = await inTurn(2, block(8, 20));
    await leave(0);
    await store.accept('confirm');
    const unlock = await leave(1);
    await store.next('returnTokens', { claim: { owner }, lastUsed: 8 });
    await store.accept('release', { claim: { owner } });
    expect(unlock.state).toBe('resolved');
  });

  it('are returned if the lock was never passed on', async () => {
    const { store, clock, leave } = await inTurn(2, block(8, 20));
    clock.stall(5);
    await leave(0);
    await store.next('returnTokens', { lastUsed: 7 });
    await store.next('release');
  });

  it('stay drawn if their return fails, which nobody is told of', async () => {
    const { client, store, leave, warnings } = await inTurn(2, block(8, 20));
    await leave(0);
    await store.accept('confirm');
    const unlock = await leave(1);
    await (await store.next('returnTokens')).fail(new LockUnavailableError('down'));
    await store.accept('release');
    const closing = track(client.close());
    await settle();
    expect([closing.state, unlock.state, warnings]).toEqual(['resolved', 'resolved', []]);
  });
});
