import { expect, it } from 'vitest';
import { until } from '../../support/until.js';
import { newName, type Arena } from '../support/arena.js';

export function fencingCases(arena: () => Arena) {
  function fencedLocks(name = newName()) {
    const ours = arena().node().getFencedLock(name);
    return { name, ours, theirs: arena().java().get('getFencedLock', name) };
  }

  it('draws both languages’ tokens from one sequence', async () => {
    const { ours, theirs } = fencedLocks();
    const tokens = [];
    for (let round = 0; round < 3; round++) {
      tokens.push(await theirs.call('lockAndGetToken'));
      await theirs.call('unlock');
      tokens.push(await ours.withLock(({ fencingToken }) => fencingToken));
    }
    expect(tokens).toEqual([1, 2, 3, 4, 5, 6]);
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
    expect([hold.fencingToken, reentered, await theirs.call('getToken')]).toEqual([3, 3, 3]);

    // This call waits on a future, where `untilParked` cannot see it.
    const isAwaited = async () => (await arena().servers.channelsOf(name)).length > 0;
    await until(async () => !(await isAwaited()));
    const theirTurn = theirs.call('lockAndGetToken');
    await until(isAwaited);
    await ours.forceUnlock();
    expect(await theirTurn).toBe(4);
    await theirs.call('unlock');
  });
}
