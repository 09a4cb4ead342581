import type { Entry } from '../history/entries.js';
import { groupBy } from './evidence.js';
import type { Evidence, Finding } from './evidence.js';

/**
 * After each round of faults every caller of every living worker is served, in time and before
 * the next fault could come to its rescue. At the end each worker stops, and exits unaided.
 */
export function* checkProgress(evidence: Evidence): Generator<Finding> {
  const services = groupBy(evidence.history.entries, callersServed);
  for (const calm of evidence.all('calm')) {
    const deadline = evidence.endOf(calm);
    for (const { by, callers } of evidence.workersAliveAt(calm.at)) {
      for (const caller of callers.map((name) => `${by} ${name}`)) {
        const served = services.get(caller) ?? [];
        const next = served.find((entry) => entry.at > calm.at);
        if (next && next.at <= deadline) continue;
        const last = served.findLast((entry) => entry.at <= calm.at);
        yield {
          message: `${caller} was not served in the ${Math.round(deadline - calm.at)} ms after the faults were healed`,
          entries: last ? [last, calm] : [calm],
        };
      }
    }
  }

  for (const start of evidence.workersAliveAt(Infinity)) {
    if (!evidence.all('stopped').some(({ by }) => by === start.by)) {
      yield { message: `${start.by} has a call that never settled`, entries: [start] };
    } else if (!evidence.hasExitedCleanly(start.by)) {
      yield { message: `${start.by} did not exit cleanly after closing`, entries: [start] };
    }
  }
}

function callersServed(entry: Entry): string[] {
  const served =
    entry.type === 'granted' ||
    entry.type === 'read' ||
    (entry.type === 'changeDone' && entry.applied);
  return served ? [`${entry.by} ${entry.caller}`] : [];
}
