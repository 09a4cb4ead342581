import type { Entrant, Slice } from '../rig/stage.js';
import { lowest, median, shuffledRounds } from '../stats.js';
import type { Metric } from './comparison.js';

/** The shortest that a timer allows. It gives a poller's waiters the most chances. */
const SHORTEST_MS = 1;
const CANDIDATES_MS = [SHORTEST_MS, 10, 50, 250];
const TRIAL_ROUNDS = 3;
const TRIAL_MS = 150;

function pollingEvery(entrant: Entrant, retryDelayMs: number, remarks: string[] = []): Entrant {
  return {
    ...entrant,
    label: `${entrant.label} (${[`${retryDelayMs} ms`, ...remarks].join(', ')})`,
    settings: { ...entrant.settings, retryDelayMs },
  };
}

/** Enters each poller at its default delay, at the best one of a short trial, and at the shortest. */
export async function withPollDelays<Sample>(
  entrants: readonly Entrant[],
  slice: Slice<Sample>,
  metric: Metric<Sample>,
): Promise<Entrant[]> {
  const field: Entrant[] = [];
  for (const entrant of entrants) {
    const usual = entrant.contender.defaultDelayMs;
    if (usual === undefined) {
      field.push(entrant);
      continue;
    }
    const candidates = CANDIDATES_MS.map((delayMs) => ({ delayMs }));
    const trials = await shuffledRounds(candidates, TRIAL_ROUNDS, async ({ delayMs }) =>
      metric.of(await slice(pollingEvery(entrant, delayMs), TRIAL_MS)),
    );
    const sign = metric.better === 'higher' ? -1 : 1;
    const best = lowest(trials, ({ samples }) => sign * median(samples))!.delayMs;
    for (const delayMs of new Set([usual, best, SHORTEST_MS])) {
      const remarks = [delayMs === usual && 'default', delayMs === best && 'best'];
      field.push(
        pollingEvery(
          entrant,
          delayMs,
          remarks.filter((remark) => remark !== false),
        ),
      );
    }
  }
  return field;
}
