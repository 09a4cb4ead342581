import { currentLock, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import type { Election } from '../../libs/core/src/internal.js';
import { deferred } from '../support/promises.js';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

const NAME = 'rlock:leader:a';
const FREE = { locked: false, holders: [], waiters: [] };
const heldBy = (owner: string) => ({ locked: true, holders: [{ owner }], waiters: [] });
const keptFor = (owner: string) => ({ locked: true, holders: [], waiters: [{ owner }] });

/** A candidate whose first attempt is in flight. `ask` makes a call as `@LeaderOnly` does. */
async function standing() {
  const rig = setUp();
  const election = rig.client.getLeaderElection('a') as Election;
  election.start();
  const attempt = await rig.store.next('attempt');
  const ask = (call: () => Promise<unknown> = async () => 'ran') =>
    track(election.whenDecided(call, () => 'follower'));
  const see = async (seen: object) => (await rig.store.next('inspect')).answer(seen);
  return { ...rig, election, attempt, ask, see };
}

describe('a call for the leader, on the leader', () => {
  it('runs with no question to the store, and is not shown the lock of the term', async () => {
    const { store, attempt, ask } = await standing();
    await attempt.grant(7);
    const call = ask(async () => ['ran', currentLock()]);
    expect([await store.pending(), call.value]).toEqual([[], ['ran', undefined]]);
  });

  it.each(['resolves', 'rejects'])('keeps the lock of an ended term until it %s', async (end) => {
    const { election, store, attempt, ask } = await standing();
    await attempt.grant(7);
    const work = deferred<void>();
    ask(() => work.promise.then(() => (end === 'rejects' ? Promise.reject(new Error()) : 0)));
    track(election.stop());
    expect(await store.pending()).toEqual([]);
    work.resolve();
    expect(await store.pending()).toEqual([`release ${NAME}`]);
  });

  it('keeps nothing once it has returned a value or thrown', async () => {
    const { election, store, attempt } = await standing();
    await attempt.grant(7);
    const term = election.termForCaller!;
    expect(term.include(() => 42)).toBe(42);
    expect(() => term.include(() => JSON.parse('{'))).toThrow(SyntaxError);
    track(election.stop());
    expect(await store.pending()).toEqual([`release ${NAME}`]);
  });

  it('may make further calls while its term ends, and others may not', async () => {
    const { election, store, attempt, ask } = await standing();
    await attempt.grant(7);
    const work = deferred<void>();
    const call = ask(() => work.promise.then(() => ask()));
    track(election.stop());
    expect(election.termForCaller).toBeUndefined();
    work.resolve();
    expect(await store.pending()).toEqual([`release ${NAME}`]);
    expect(call.value).toMatchObject({ value: 'ran' });
  });

  it('may make no further call once the lock is lost', async () => {
    const { election, clock, attempt, ask } = await standing();
    await attempt.grant(7);
    const call = ask(async () => (clock.stall(10_000), election.termForCaller));
    await settle();
    expect([call.state, call.value]).toEqual(['resolved', undefined]);
  });
});

describe('a call for the leader, on another replica', () => {
  it.each([
    ['has the lock', heldBy('other:1')],
    ['is about to get it', keptFor('other:1')],
    ['has it, and is not named', { ...FREE, locked: true }],
  ])("is a follower's if another client %s", async (_, seen) => {
    const { ask, see } = await standing();
    const call = ask();
    await see(seen);
    expect(call.value).toBe('follower');
  });

  it.each([
    ['nobody has the lock', () => FREE],
    ['its own grant is on its way', heldBy],
    ['the lock is kept for it', keptFor],
  ])('waits if %s, and runs once it is elected', async (_, seenWith) => {
    const { store, clock, attempt, ask, see } = await standing();
    const call = ask();
    await see(seenWith(attempt.claim.owner));
    expect([call.state, clock.keepsProcessAlive]).toEqual(['pending', true]);
    store.agreesToAll = true;
    await attempt.grant(7);
    expect([call.value, clock.keepsProcessAlive]).toEqual(['ran', false]);
  });

  it('runs if it is elected while the store is asked', async () => {
    const { attempt, ask, see } = await standing();
    const call = ask();
    await attempt.grant(7);
    await see(FREE);
    expect(call.value).toBe('ran');
  });

  it.each(['before', 'after'])('asks again if it is refused %s the answer', async (when) => {
    const { attempt, ask, see } = await standing();
    const call = ask();
    if (when === 'before') await attempt.refuse();
    await see(FREE);
    if (when === 'after') await attempt.refuse();
    await see(heldBy('other:1'));
    expect(call.value).toBe('follower');
  });
});

describe('with no leader, a call', () => {
  const nobodyLeads = (why: string) =>
    new LockUnavailableError(
      `A call for the leader of "a" did not run, because there is no leader, and ${why}`,
    );

  it('fails after one lease', async () => {
    const { store, clock, ask, see } = await standing();
    const call = ask();
    await see(FREE);
    await clock.advance(9999);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await see(FREE);
    expect(call.error).toEqual(nobodyLeads('none was elected within 10000 ms'));
  });

  it('fails as soon as its replica stops standing', async () => {
    const { election, ask, see } = await standing();
    const call = ask();
    await see(FREE);
    track(election.stop());
    await see(FREE);
    expect(call.error).toEqual(
      nobodyLeads(
        'this replica is not a candidate: it is closing, or the election is stopped or disabled',
      ),
    );
  });
});

describe('a call that cannot wait', () => {
  it("knows that another leads only while the store's latest answer says so", async () => {
    const { election, store, attempt } = await standing();
    expect(election.termForCaller).toBeUndefined();
    await attempt.refuse();
    expect(election.termForCaller).toBeNull();
    store.wake();
    await (await store.next('attempt')).fail(new LockUnavailableError('down'));
    expect(election.termForCaller).toBeUndefined();
  });

  it.each(['stops', 'has had a term'])('does not know once its replica %s', async (how) => {
    const { election, store, attempt } = await standing();
    await attempt.refuse();
    if (how === 'has had a term') {
      store.wake();
      await (await store.next('attempt')).grant(7);
      track(election.resign());
    } else track(election.stop());
    expect(election.termForCaller).toBeUndefined();
  });
});

it('runs a call that waits for a leader as its term begins, without asking the store again', async () => {
  const { client, store } = setUp();
  const election = client.getLeaderElection('a') as Election;
  election.start();
  const attempt = await store.next('attempt');
  const call = track(
    election.whenDecided(
      async () => 'ran',
      () => 'follower',
    ),
  );
  await store.accept('inspect');
  await attempt.grant(7);
  expect([await store.pending(), call.value]).toEqual([[], 'ran']);
});
