// Behind `npm run ticks`. docs/contributing.md describes it.
import { availableParallelism, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { messageOf, readCount, readDuration } from '../../../libs/core/src/internal.js';
import { stopEverything } from '../../support/cleanup.js';
import type { Check } from './check.js';
import { crowd } from './crowd.js';
import { longRun } from './long-run.js';

function run(): Promise<Check[]> {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { ticks: text, lease: text, crowd: text } });
  const ticks = readCount('--ticks', values.ticks, { min: 1, max: 86_400 });
  const leaseMs = readDuration('--lease', values.lease, { min: 1000, max: 60_000 });
  const jobs = readCount('--crowd', values.crowd, { min: 1, max: 50_000 });
  if (jobs !== undefined) return crowd(jobs, ticks ?? 3, leaseMs ?? 3000);
  return longRun(ticks ?? 1000, leaseMs ?? 10_000);
}

try {
  const checks = await run();
  for (const { text, holds } of checks) console.log(`${holds ? 'ok    ' : 'FAILED'} ${text}`);
  // The times say little without it.
  console.log(`Load average: ${loadavg()[0]!.toFixed(1)} on ${availableParallelism()} cores.`);
  process.exitCode = checks.every(({ holds }) => holds) ? 0 : 1;
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 2;
} finally {
  await stopEverything();
}
