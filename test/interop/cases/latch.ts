import { describe, expect, it } from 'vitest';
import type { Arena } from '../support/arena.js';
import { wakeByMessagesOnly } from '../support/messages-only.js';
import { DIRECTIONS } from '../support/owners.js';
import { twins } from '../support/twins.js';

export function latchCases(arena: () => Arena) {
  describe.each(DIRECTIONS)('$first sets it', ({ first, second }) => {
    it('keeps one count', async () => {
      const { [first]: one, [second]: other } = twins(arena(), 'getCountDownLatch');
      expect(await one.call('trySetCount', 3)).toBe(true);
      expect(await other.call('trySetCount', 9)).toBe(false);
      await one.call('countDown');
      await other.call('countDown');
      expect([await one.call('getCount'), await other.call('getCount')]).toEqual([1, 1]);
      await other.call('countDown');
      expect(await one.call('getCount')).toBe(0);
    });

    it('wakes the other at zero, each time that it is set', async () => {
      wakeByMessagesOnly();
      const { [first]: one, [second]: other } = twins(arena(), 'getCountDownLatch');
      for (let round = 0; round < 2; round++) {
        expect(await one.call('trySetCount', 2)).toBe(true);
        const countOnWaking = other.call('await').then(() => other.call('getCount'));
        await other.untilWaiting();
        await one.call('countDown');
        await one.call('countDown');
        expect(await countOnWaking).toBe(0);
      }
    });
  });

  it('wakes a Java waiter when Node deletes the latch', async () => {
    const { Java: theirs, Node: ours } = twins(arena(), 'getCountDownLatch');
    await theirs.call('trySetCount', 2);
    const opened = theirs.call('await');
    await theirs.untilWaiting();
    expect(await ours.call('delete')).toBe(true);
    await opened;
  });
}
