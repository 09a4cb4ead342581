import { describe, expect, it } from 'vitest';
import { withSpread } from '../../apps/bench/src/report/figures.js';
import { median, pairedRatio, shuffledRounds, summarise } from '../../apps/bench/src/stats.js';

describe('statistics', () => {
  it('orders by value, and interpolates between the middle two', () => {
    expect(median([100, 9, 10])).toBe(10);
    expect(median([100, 9, 10, 20])).toBe(15);
  });

  it('gives a spread that one outlier does not move', () => {
    const summary = summarise([90, 80, 100, 110, 9000]);
    expect(summary).toEqual({ lower: 90, median: 100, upper: 110 });
    expect(withSpread(summary)).toBe('100 ±10%');
  });

  it('divides within a round, and not one median by another', () => {
    // The medians are 20 and 20, yet the first is twice as fast in two rounds of three.
    expect(pairedRatio([10, 20, 100], [5, 20, 50]).median).toBe(2);
  });

  it('survives slices in which a rival granted nothing', () => {
    expect(pairedRatio([5, 5], [0, 0]).median).toBe(Infinity);
  });

  it('refuses samples that say nothing', () => {
    expect(() => median([])).toThrow('no values');
    expect(() => pairedRatio([1, 2], [1])).toThrow('do not pair up');
  });

  it('gives everyone one slice a round, in every order', async () => {
    const order: string[] = [];
    const subjects = [{ id: 'a' }, { id: 'b' }, { id: 'c' }];
    const series = await shuffledRounds(subjects, 200, async ({ id }) =>
      Math.floor((order.push(id) - 1) / 3),
    );
    const everyRound = Array.from({ length: 200 }, (_, round) => round);
    expect(series).toEqual(subjects.map(({ id }) => ({ id, samples: everyRound })));
    expect(new Set(order.join('').match(/.../g)).size).toBe(6);
  });
});
