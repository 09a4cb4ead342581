import type { Entry, RunEntry } from './fleet.js';

/** The ticks for which one attempt was started more than once. */
export function repeatedTicks(runs: readonly RunEntry[]): number[] {
  const ids = runs.map(({ tick, attempt }) => `${tick} ${attempt}`);
  return runs.filter((_, at) => ids.indexOf(ids[at]!) !== at).map(({ tick }) => tick);
}

/** The whole seconds from `first` to `last` for which no run was started. */
export function missedTicks(runs: readonly RunEntry[], first: number, last: number): number[] {
  const ran = new Set(runs.map(({ tick }) => tick));
  return secondsBetween(first, last).filter((tick) => !ran.has(tick));
}

/**
 * `finished`: it ran to its end. `dropped` and `lost`: it did not, and that was reported once.
 * `wrong`: anything else, such as a run that stopped halfway in a process that was not killed.
 */
export type Fate = 'finished' | 'dropped' | 'lost' | 'wrong';

/** What became of each tick of `job`, for the whole seconds from `first` to `last`. */
export function fatesOf(history: readonly Entry[], job: string, first: number, last: number) {
  const killed = new Set(history.filter(({ type }) => type === 'killed').map(({ pid }) => pid));
  const byTick = new Map(secondsBetween(first, last).map((tick) => [tick, [] as RunEntry[]]));
  for (const it of history) if ('job' in it && it.job === job) byTick.get(it.tick)?.push(it);
  return new Map([...byTick].map(([tick, entries]) => [tick, fateOf(entries, killed)]));
}

function fateOf(entries: readonly RunEntry[], killed: ReadonlySet<number>): Fate {
  if (entries.some(({ type }) => type === 'dropped'))
    return entries.length === 1 ? 'dropped' : 'wrong';
  let fate: Fate = 'wrong';
  const attempts = Math.max(0, ...entries.map(({ attempt }) => attempt));
  for (let attempt = 1; attempt <= attempts; attempt++) {
    const of = (type: RunEntry['type']) =>
      entries.filter((it) => it.type === type && it.attempt === attempt);
    const [started, ended, lost] = [of('started'), of('ended'), of('lost')];
    if (started.length > 1 || lost.length > 1) return 'wrong';
    // A kill may also come just before the work begins, or just after it has ended.
    if (lost.length === 1 && started.every(({ pid }) => killed.has(pid))) fate = 'lost';
    else if (lost.length === 0 && ended.length === 1 && attempt === attempts) fate = 'finished';
    else return 'wrong';
  }
  return fate;
}

/** How many runs ended after their replica had begun to close. */
export function runsEndedWhileClosing(history: readonly Entry[]): number {
  const closing = new Set<number>();
  let count = 0;
  // The messages of one process arrive in order.
  for (const { type, pid } of history) {
    if (type === 'closing') closing.add(pid);
    if (type === 'ended' && closing.has(pid)) count++;
  }
  return count;
}

function secondsBetween(first: number, last: number): number[] {
  return Array.from({ length: (last - first) / 1000 + 1 }, (_, at) => first + at * 1000);
}

/** How often a run of `job` began while another was going on. */
export function overlappingRuns(history: readonly Entry[], job: string): number {
  const entries = history.filter((it) => !('job' in it) || it.job === job);
  return overlaps(entries, 'started', 'ended');
}

/** How often a term began while another was going on. */
export function overlappingTerms(history: readonly Entry[]): number {
  return overlaps(history, 'elected', 'deposed');
}

/** The most calls that were inside the limited method at one time. */
export function mostInside(history: readonly Entry[]): number {
  let [inside, most] = [0, 0];
  for (const { type } of history.toSorted((a, b) => a.at - b.at)) {
    if (type === 'left') inside--;
    if (type === 'entered') most = Math.max(most, ++inside);
  }
  return most;
}

function overlaps(history: readonly Entry[], begin: Entry['type'], end: Entry['type']): number {
  const inside = new Set<number>();
  let count = 0;
  for (const { type, pid } of history.toSorted((a, b) => a.at - b.at)) {
    if (type === end || type === 'killed') inside.delete(pid);
    if (type !== begin) continue;
    if (inside.size > 0) count++;
    inside.add(pid);
  }
  return count;
}
