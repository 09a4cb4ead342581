import { describe, expect, it } from 'vitest';
import { RLOCK } from '../../apps/bench/src/contenders.js';
import { readFlags } from '../../apps/bench/src/flags.js';
import { withSummary, type Run } from '../../apps/bench/src/report/document.js';
import { postgresVersion } from '../../apps/bench/src/rig/postgres.js';
import { Comparison } from '../../apps/bench/src/rows/comparison.js';
import { shareTarget, starvationTarget } from '../../apps/bench/src/rows/hot-key.js';
import type { HotSample } from '../../apps/bench/src/rows/hot-slice.js';

const TARGET_ROWS = ['pg-single', 'pg-distinct', 'pg-hot', 'pg-hot-shared'];

function resultsOf(...slices: Partial<HotSample>[]): Comparison<HotSample> {
  const usual: HotSample = { rate: 1, commands: 1, shares: [1], longestWaitMs: 1, cutShort: false };
  const samples = slices.map((slice) => ({ ...usual, ...slice }));
  return new Comparison([{ contender: RLOCK, label: RLOCK.label, samples }]);
}

describe('the rows on PostgreSQL', () => {
  it('runs those with targets by default, and the others on request', () => {
    expect(readFlags(['--store', 'postgres']).rows).toEqual(TARGET_ROWS);
    expect(readFlags([]).rows).toEqual([...readFlags(['--store', 'redis']).rows, ...TARGET_ROWS]);
    expect(readFlags(['--store', 'postgres', '--all', '--write']).rows).toEqual([
      ...TARGET_ROWS,
      ...readFlags(['--only', 'pg-further']).rows,
    ]);
  });

  it('refuses an unknown store, and a choice that leaves no row', () => {
    expect(() => readFlags(['--store', 'mysql'])).toThrow('--store does not know "mysql"');
    expect(() => readFlags(['--store', 'postgres', '--only', 'hot'])).toThrow('None of the chosen');
  });

  it('has a server whose commits are durable', async () => {
    expect(await postgresVersion()).toContain('(fsync on, synchronous_commit on)');
  });

  it('misses its target if one caller starves in one slice', () => {
    const plan = { rounds: 3, sliceMs: 1000 };
    const starved = { longestWaitMs: 999, cutShort: true };
    expect(starvationTarget(resultsOf({}, {}, { longestWaitMs: 499 }), plan).met).toBe(true);
    expect(starvationTarget(resultsOf({}, starved, {}), plan)).toMatchObject({
      reached: '≥ 999 ms',
      met: false,
    });
  });

  it('misses its target if one process gets too few of the grants', () => {
    expect(shareTarget(resultsOf({ shares: [0.22, 0.25, 0.25, 0.28] })).met).toBe(true);
    expect(shareTarget(resultsOf({ shares: [0.1, 0.3, 0.3, 0.3] })).met).toBe(false);
  });

  it.each([
    ['redis', 'old Redis', 'old PostgreSQL'],
    ['postgres', 'old PostgreSQL', 'old Redis'],
  ] as const)("writes the summary of %s, and keeps the other store's", (store, replaced, kept) => {
    const page = [
      '<!-- results:start -->old Redis<!-- results:end -->',
      '<!-- postgres-results:start -->old PostgreSQL<!-- postgres-results:end -->',
    ].join('\n');
    const run: Run = { store, command: 'it', machine: 'this', versions: '', sections: [] };
    const written = withSummary(page, run);
    expect(written).toContain('Measured by `it` on this.');
    expect(written).toContain(kept);
    expect(written).not.toContain(replaced);
  });
});
