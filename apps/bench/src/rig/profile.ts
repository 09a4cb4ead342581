import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { basename } from 'node:path';
import { sum } from '../stats.js';

const SHOWN = 25;

/** The functions in which a saved profile spent the most time of their own, idle time aside. */
export function summariseProfile(path: string): string {
  const { nodes }: Profiler.Profile = JSON.parse(readFileSync(path, 'utf8'));
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    const place = url && ` ${basename(url)}:${lineNumber + 1}`;
    const name = `${functionName || '(anonymous)'}${place}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  hits.delete('(idle)');
  const busy = sum([...hits.values()]);
  return [...hits]
    .toSorted(([, a], [, b]) => b - a)
    .slice(0, SHOWN)
    .map(([name, count]) => `${((100 * count) / busy).toFixed(1).padStart(6)}%  ${name}`)
    .join('\n');
}
