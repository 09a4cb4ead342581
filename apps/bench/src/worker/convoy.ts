import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from './client.js';

export interface Convoy {
  readonly name: string;
  readonly names: number;
  readonly callers: number;
  readonly holdMs: number;
  readonly durationMs: number;
}

export interface ConvoyTally {
  readonly grantsPerSecond: number;
  readonly longestWaitMs: number;
}

function twoDistinctIndexes(count: number): number[] {
  const first = Math.floor(Math.random() * count);
  return [first, (first + 1 + Math.floor(Math.random() * (count - 1))) % count];
}

/** Each caller takes two random names at a time. A second holder of a name fails the row. */
export async function runConvoy(
  client: Client,
  { name, names, callers, holdMs, durationMs }: Convoy,
): Promise<ConvoyTally> {
  const held = new Set<string>();
  let grants = 0;
  let longestWaitMs = 0;
  const start = performance.now();
  const call = (pair: string[], askedAt: number): Promise<unknown> =>
    client.lockAll!(pair)(async () => {
      longestWaitMs = Math.max(longestWaitMs, performance.now() - askedAt);
      grants++;
      for (const one of pair) {
        if (held.has(one)) throw new Error(`${one} has two holders`);
        held.add(one);
      }
      await sleep(holdMs);
      for (const one of pair) held.delete(one);
    });
  await Promise.all(
    Array.from({ length: callers }, async () => {
      while (performance.now() < start + durationMs) {
        const pair = twoDistinctIndexes(names).map((n) => `${name}-${n}`);
        await call(pair, performance.now());
      }
    }),
  );
  return { grantsPerSecond: (grants * 1000) / (performance.now() - start), longestWaitMs };
}
