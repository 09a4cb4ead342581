import { LockLostError } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { stopClock, untilMidTurn } from '../../support/hand-off.js';
import { expectRising } from '../../support/tokens.js';
import { until } from '../../support/until.js';
import { newName, type Arena } from '../support/arena.js';

export function fencingCases(arena: () => Arena) {
  function fencedLocks(name = newName()) {
    const ours = arena().node().getFencedLock(name);
    return { name, ours, theirs: arena().java().get('getFencedLock', name) };
  }

  it('draws both languages’ tokens from one sequence', async () => {
    const { ours, theirs } = fencedLocks();
    const tokens: number[] = [];
    for (let round = 0; round < 3; round++) {
      tokens.push(await theirs.call<number>('lockAndGetToken'));
      await theirs.call('unlock');
      tokens.push(await ours.withLock(({ fencingToken }) => fencingToken));
    }
    // Ours may jump ahead to the clock. Java's always add 1 to the one before.
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
    expect([tokens[0], tokens[2], tokens[4]]).toEqual([1, tokens[1]! + 1, tokens[3]! + 1]);
  });

  async function inMidTurn() {
    const { ours, theirs } = fencedLocks();
    const restartClock = stopClock();
    return { ours, theirs, restartClock, ...(await untilMidTurn(ours)) };
  }

  it("shows Java the holder's token while other callers of its process wait", async () => {
    const { theirs, holder, tokens, later } = await inMidTurn();
    expect(await theirs.call('getToken')).toBe(holder.fencingToken);
    await holder.unlock();
    await later;
    expect(await theirs.call('getToken')).toBe(tokens.at(-1));
    expect(await theirs.call('lockAndGetToken')).toBe(tokens.at(-1)! + 1);
    await theirs.call('unlock');
  });

  it('keeps tokens rising when Java forces open a lock in mid-turn', async () => {
    const { theirs, holder, tokens, later, restartClock } = await inMidTurn();
    restartClock();
    await theirs.call('forceUnlock');
    // Java and our waiters race for it. Either way, no token is drawn while Java holds.
    tokens.push(await theirs.call<number>('lockAndGetToken'));
    await expect(holder.unlock()).rejects.toThrow(LockLostError);
    await theirs.call('unlock');
    await later;
    expectRising(tokens, 31);
  });

  it('keeps tokens rising through waits, re-entry and force-unlock', async () => {
    const { name, ours, theirs } = fencedLocks();
    expect(await theirs.call('lockAndGetToken')).toBe(1);
    expect(await theirs.call('lockAndGetToken')).toBe(2);
    const ourTurn = ours.lock();
    await arena().untilNodeListens(name);
    await theirs.call('unlock');
    await theirs.call('unlock');

    const hold = await ourTurn;
    const reentered = await hold.run(() => ours.withLock(({ fencingToken }) => fencingToken));
    const token = hold.fencingToken;
    expect(token).toBeGreaterThan(2);
    expect([reentered, await theirs.call('getToken')]).toEqual([token, token]);

    // This call waits on a future, where `untilParked` cannot see it.
    const isAwaited = async () => (await arena().servers.channelsOf(name)).length > 0;
    await until(async () => !(await isAwaited()));
    const theirTurn = theirs.call('lockAndGetToken');
    await until(isAwaited);
    await ours.forceUnlock();
    expect(await theirTurn).toBe(token + 1);
    await theirs.call('unlock');
  });
}
