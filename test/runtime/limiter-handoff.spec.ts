import { describe, expect, it } from 'vitest';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

/** A grant that may be passed on, and leaves no room for the next caller. */
const FULL = { granted: true, allowsLocalHandoff: true, nextRetryInMs: 20_000 };

/**
 * The first callers hold all the places of a limiter, and may pass them on. The others wait, one
 * for each of `limits`. Each has its number as a label.
 */
async function full(limit: number, limits: number[]) {
  const rig = setUp();
  const ask = (it: number, n: number) =>
    track(rig.client.getLimiter('a', it).lock({ label: String(n) }));
  const callers = Array.from({ length: limit }, (_, n) => ask(limit, n));
  const attempts = [];
  for (let left = limit; left > 0; left--) attempts.push(await rig.store.next('attempt'));
  await attempts.at(-1)!.answer(FULL);
  callers.push(...limits.map((it, n) => ask(it, limit + n)));
  for (const attempt of attempts) await attempt.answer(FULL);
  const leave = async (n: number) => {
    const unlock = track(callers[n]!.value.unlock());
    await settle();
    return unlock;
  };
  return { ...rig, callers, leave, owners: attempts.map(({ claim }) => claim.owner) };
}

describe("a limiter's place", () => {
  it('is passed on in memory to the first who waits', async () => {
    const { store, callers, leave, owners } = await full(2, [2, 2]);
    const unlock = await leave(1);
    expect([callers[2]!.value.isHeld, callers[3]!.state]).toEqual([true, 'pending']);
    expect(unlock.state).toBe('pending');
    await store.accept('confirm', { claim: { owner: owners[1], label: '2' } });
    expect([unlock.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('is released for a caller with another limit, whom the store must count', async () => {
    const { store, callers, leave } = await full(2, [1]);
    await leave(0);
    await store.next('release', { handoff: 'local' });
    expect([callers[2]!.state, await store.pending()]).toEqual(['pending', ['attempt a']]);
  });

  it('is released once the store has said that others wait', async () => {
    const { store, callers, leave, owners } = await full(2, [2, 2]);
    await leave(0);
    await (await store.next('confirm')).answer('outsiders');
    await leave(2);
    await store.next('release', { claim: { owner: owners[0] }, handoff: 'local' });
    expect([callers[3]!.state, await store.pending()]).toEqual(['pending', ['attempt a']]);
  });

  it('can be passed on again after the next grant, however long that took', async () => {
    const { store, clock, callers, leave } = await full(2, [2, 2]);
    clock.stall(25);
    await leave(0);
    await (await store.next('release')).answer({ held: true, retryInMs: Infinity });
    await (await store.next('attempt')).answer(FULL);
    await leave(2);
    expect([callers[3]!.state, await store.pending()]).toEqual(['resolved', ['confirm a']]);
  });

  it('is lost alone if the store no longer has it', async () => {
    const { store, callers, leave } = await full(2, [2]);
    const unlock = await leave(0);
    await (await store.next('confirm')).deny();
    expect(unlock.error.code).toBe('LOCK_LOST');
    expect([callers[1]!.value.isHeld, callers[2]!.value.isHeld]).toEqual([true, false]);
  });
});

describe('several places', () => {
  it('share one round of confirmations, on one timer', async () => {
    const { store, clock, leave, owners } = await full(3, Array(9).fill(3));
    const timers = clock.timers.size;
    const unlocks = [await leave(0), await leave(1)];
    expect([clock.timers.size, await store.pending()]).toEqual([timers + 1, []]);
    await clock.advance(1);
    for (const owner of owners.slice(0, 2)) await store.accept('confirm', { claim: { owner } });
    expect(unlocks.map(({ state }) => state)).toEqual(['resolved', 'resolved']);
    expect(await store.pending()).toEqual([]);
  });

  it('are all confirmed early once no more callers wait than there are places', async () => {
    const { store, leave } = await full(2, Array(4).fill(2));
    await leave(0);
    expect(await store.pending()).toEqual([]);
    await leave(1);
    expect(await store.pending()).toEqual(['confirm a', 'confirm a']);
  });
});
