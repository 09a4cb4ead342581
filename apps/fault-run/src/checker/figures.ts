import { isValid, namesOf, type Evidence } from './evidence.js';
import { holdsAfterLoss } from './losses.js';
import { tasksInShutdowns } from './shutdowns.js';
import { lateWrites } from './updates.js';

export type Tally = Readonly<Record<string, number>>;

/** What a run did, counted from its history. */
export interface Figures {
  readonly seconds: number;
  /** By kind. Only those seen valid count, and a re-entry is not one. */
  readonly grants: Tally;
  readonly reentries: number;
  /** Calls that a holder made for its own lock and did not await at once. By how they entered. */
  readonly unawaitedCalls: Tally;
  /** Runs of jobs and leaders' tasks that did all their work although their worker was closing. */
  readonly finishedInShutdown: Tally;
  /** Grants that passed from caller to caller in memory. By the name of their hot lock. */
  readonly passes: Tally;
  /** Holds that went on, or began, after their lock had been forced open. By the workers' condition. */
  readonly holdsAfterLoss: Tally;
  readonly adoptions: number;
  /** Runs of a job that were not the first attempt at their tick. */
  readonly repeatedTicks: number;
  readonly countDowns: number;
  readonly updates: number;
  readonly lateWrites: number;
  readonly faults: Tally;
  /** By error. */
  readonly rejections: Tally;
}

export function figuresOf(evidence: Evidence): Figures {
  const valid = [...evidence.holds.values()].filter(isValid);
  const outermost = valid.filter((hold) => !hold.parent);
  const changes = evidence.all('changeDone').filter(({ applied }) => applied);
  const unawaited = valid.filter(({ grant }) => grant.startedBy);
  const finished = [...tasksInShutdowns(evidence)].filter(
    ({ end, cut }) => end && !end.error && !cut,
  );
  return {
    seconds: Math.round((evidence.history.entries.at(-1)?.at ?? 0) / 1000),
    grants: tally(outermost.map(({ grant }) => kindOf(grant.caller))),
    reentries: valid.length - outermost.length,
    unawaitedCalls: tally(
      unawaited.map(({ parent }) => (parent ? 'awaited late' : 'served afterwards')),
    ),
    finishedInShutdown: tally(finished.map(({ grant }) => grant.task!)),
    passes: tally(valid.filter(({ grant }) => grant.passed).flatMap(namesOf)),
    holdsAfterLoss: tally(Array.from(holdsAfterLoss(evidence), ({ forced }) => forced.workers)),
    adoptions: valid.filter(({ grant }) => grant.adopted).length,
    repeatedTicks: valid.filter(({ grant }) => (grant.run?.attempt ?? 1) > 1).length,
    countDowns: changes.filter(({ caller }) => kindOf(caller) === 'latch').length,
    updates: valid.filter((hold) => hold.updated).length,
    lateWrites: lateWrites(evidence),
    faults: tally(evidence.all('struck').map(({ fault }) => fault)),
    rejections: tally(evidence.all('rejected').map(({ error }) => error)),
  };
}

export function total(counts: Tally): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** A caller's name starts with its kind, as in `fair:0/1`. */
function kindOf(caller: string): string {
  return caller.split(':', 1)[0]!;
}

function tally(labels: readonly string[]): Tally {
  const counts: Record<string, number> = {};
  for (const label of labels) counts[label] = (counts[label] ?? 0) + 1;
  return counts;
}
