import type { Entry, History } from '../history/entries.js';
import { readUpdates } from '../history/guarded-store.js';
import { readJournals } from '../history/journal.js';
import { checkClients } from './clients.js';
import { checkCounts } from './counts.js';
import { checkErrors } from './errors.js';
import { Evidence, type Finding } from './evidence.js';
import { checkExclusion } from './exclusion.js';
import { figuresOf, type Figures } from './figures.js';
import { checkLeaks } from './leaks.js';
import { checkLosses } from './losses.js';
import { checkOutages } from './outages.js';
import { checkProgress } from './progress.js';
import { checkShutdowns } from './shutdowns.js';
import { checkTickets } from './tickets.js';
import { checkTicks } from './ticks.js';
import { checkTokens } from './tokens.js';
import { checkUpdates } from './updates.js';

const CHECKS = {
  exclusion: checkExclusion,
  tokens: checkTokens,
  updates: checkUpdates,
  counts: checkCounts,
  ticks: checkTicks,
  tickets: checkTickets,
  losses: checkLosses,
  shutdowns: checkShutdowns,
  progress: checkProgress,
  clients: checkClients,
  outages: checkOutages,
  leaks: checkLeaks,
  errors: checkErrors,
};

export type CheckName = keyof typeof CHECKS;

export interface Violation extends Finding {
  readonly check: CheckName;
}

export interface Verdict {
  readonly violations: readonly Violation[];
  readonly figures: Figures;
}

export function readHistory(directory: string): History {
  // Journals first, so that in a run that is still going no recorded update seems to be missing.
  return { entries: readJournals(directory), updates: readUpdates(directory) };
}

export function check(history: History): Verdict {
  const evidence = new Evidence(history);
  const violations = (Object.keys(CHECKS) as CheckName[]).flatMap((name) =>
    Array.from(CHECKS[name](evidence), ({ message, entries }) => ({
      check: name,
      message,
      entries: withFaults(entries, evidence),
    })),
  );
  return { violations, figures: figuresOf(evidence) };
}

/** Adds the round of faults that came last before the entries ended. */
function withFaults(entries: readonly Entry[], evidence: Evidence): Entry[] {
  const end = Math.max(...entries.map(({ at }) => at));
  const faults = evidence.all('struck').filter(({ at }) => at <= end);
  const lastFaultAt = faults.at(-1)?.at ?? 0;
  const roundStart = evidence.all('calm').findLast(({ at }) => at < lastFaultAt)?.at ?? -Infinity;
  return [...faults.filter(({ at }) => at > roundStart), ...entries].sort((a, b) => a.at - b.at);
}
