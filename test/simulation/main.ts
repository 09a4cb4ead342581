// Behind `npm run simulate`. docs/simulation.md describes it.
import { parseArgs } from 'node:util';
import { messageOf, readCount } from '../../libs/core/src/internal.js';
import { firstFailure, simulate, summary } from './simulate.js';
import type { Cases } from './world/report.js';

async function main(): Promise<boolean> {
  const { values } = parseArgs({
    options: { seed: { type: 'string' }, seeds: { type: 'string' }, from: { type: 'string' } },
  });
  const seed = readCount('--seed', values.seed, { min: 0 });
  if (seed !== undefined) {
    const result = await simulate(seed, { isTraced: true });
    console.log([...result.trace, summary(result)].join('\n'));
    return !result.failure;
  }
  const from = readCount('--from', values.from, { min: 0 }) ?? 0;
  const seeds = readCount('--seeds', values.seeds, { min: 1 }) ?? 10_000;
  const startedAt = performance.now();
  const cases: Cases = {};
  const failed = await firstFailure(from, seeds, { cases });
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  for (const label of Object.keys(cases).sort()) console.log(`${label}: ${cases[label]}`);
  console.log(failed ? summary(failed) : `${seeds} seeds from ${from} passed in ${seconds} s.`);
  return !failed;
}

try {
  process.exitCode = (await main()) ? 0 : 1;
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 2;
}
