import { NO_LOCK, NODE_PEERS, REDIS_SEMAPHORE, REDISSON, RLOCK } from '../contenders.js';
import { checkGuardedCounter } from '../guarded-counter.js';
import { figure, percent } from '../report/figures.js';
import type { Findings, Panel, Target } from '../report/section.js';
import { connect, describePlan, type Series, type Slice, type Stage } from '../rig/stage.js';
import { lowest, median, sum } from '../stats.js';
import type { HotTally } from '../worker/load.js';
import { anyNodePeer, Comparison, only, type Column, type Metric } from './comparison.js';
import { withPollDelays } from './poll-delays.js';
import type { Row } from './row.js';
import { warmUp, warmUpOnFreeLocks } from './warm-up.js';

type Wait = Pick<HotTally, 'longestWaitMs' | 'cutShort'>;

interface Sample extends Wait {
  readonly rate: number;
  readonly commands: number;
  /** Each process's part of the grants. */
  readonly shares: readonly number[];
}

const RATE: Metric<Sample> = { unit: 'Grants/s', better: 'higher', of: (s) => s.rate };
const COMMANDS: Metric<Sample> = {
  unit: 'Commands a grant',
  better: 'lower',
  of: (s) => s.commands,
};
const WAIT: Metric<Sample> = {
  unit: 'Longest wait, ms',
  better: 'lower',
  of: (s) => s.longestWaitMs,
};

const CALLERS = 64;

function longest(waits: readonly Wait[]): Wait {
  return lowest(waits, ({ longestWaitMs }) => -longestWaitMs)!;
}

function showWait({ samples }: Series<Sample>): string {
  const { longestWaitMs, cutShort } = longest(samples);
  return `${cutShort ? '≥ ' : ''}${figure(longestWaitMs)}`;
}

/** The smallest and the largest share of a process, each as a median over the slices. */
function shareRange({ samples }: Series<Sample>): [number, number] {
  return [
    median(samples.map(({ shares }) => Math.min(...shares))),
    median(samples.map(({ shares }) => Math.max(...shares))),
  ];
}

function showShares(series: Series<Sample>): string {
  return series.workers.length > 1 ? shareRange(series).map(percent).join('–') : '';
}

function sliceOn(stage: Stage): Slice<Sample> {
  return async (entrant, durationMs) => {
    const { contender, label, workers } = entrant;
    await connect(entrant);
    const callers = contender === NO_LOCK ? 1 : CALLERS / workers.length;
    const load = { name: stage.newName(), counter: stage.newName(), callers, durationMs };
    const tallies = await Promise.all(workers.map((worker) => worker.call('hot', load)));
    const total = (field: 'grants' | 'calls' | 'increments' | 'commands'): number =>
      sum(tallies.map((tally) => tally[field]));
    checkGuardedCounter(label, await stage.servers.readCounter(load.counter), total('increments'));
    return {
      ...longest(tallies),
      rate: (total('grants') * 1000) / durationMs,
      commands: total('commands') / total('calls'),
      shares: tallies.map(({ grants }) => grants / total('grants')),
    };
  };
}

/** Each lock's longest wait in any slice, at the setting that makes it shortest. */
function shortestWaits({ all }: Comparison<Sample>): Series<Sample>[] {
  const locks = new Set(all.map(({ contender }) => contender).filter((one) => one !== NO_LOCK));
  return [...locks].map((lock) =>
    lowest(
      all.filter(({ contender }) => contender === lock),
      worstMs,
    )!,
  );
}

function worstMs({ samples }: Series<Sample>): number {
  return longest(samples).longestWaitMs;
}

function waitTarget(results: Comparison<Sample>, factor: number): Target | undefined {
  const theirs = lowest(
    results.all.filter(({ contender }) => anyNodePeer(contender)),
    worstMs,
  );
  if (!theirs) return undefined;
  const ratio = worstMs(theirs) / worstMs(results.ours);
  return {
    goal: `Longest wait ${factor}× shorter than any Node peer's`,
    reached: `${figure(ratio)}× shorter than ${theirs.label}`,
    met: ratio >= factor,
  };
}

function waitPanel(title: string, results: Comparison<Sample>): Panel {
  const bars = shortestWaits(results).map((series) => {
    const { label, role } = series.contender;
    return { label, role, value: worstMs(series), text: showWait(series) };
  });
  return { title, unit: WAIT.unit, better: WAIT.better, bars };
}

function waitWins(results: Comparison<Sample>): string[] {
  const winners = shortestWaits(results)
    .filter((theirs) => worstMs(theirs) < worstMs(results.ours))
    .map((theirs) => `${theirs.label} at ${showWait(theirs)} against ${showWait(results.ours)}`);
  return winners.length > 0 ? [`${WAIT.unit}: ${winners.join('; ')}`] : [];
}

async function compare(
  stage: Stage,
  title: string,
  processes: number,
): Promise<{ results: Comparison<Sample>; findings: Omit<Findings, 'targets'> }> {
  const slice = sliceOn(stage);
  const entrants = await stage.enter((contender) => (contender === NO_LOCK ? 1 : processes));
  await warmUpOnFreeLocks(entrants);
  await warmUp(entrants, slice);
  const field = await withPollDelays(entrants, slice, RATE);
  const plan = stage.plan({ rounds: 4, sliceMs: 1000 });
  const results = new Comparison(await stage.measure(field, plan, slice));

  const shares: Column<Sample> = { header: 'Share of a process', cell: showShares };
  const findings = {
    method: `${describePlan(plan)} The guarded counter was right in every slice.`,
    table: results.table(
      ...results.pairedColumns(RATE),
      {
        header: WAIT.unit,
        cell: (series) => (series.contender === NO_LOCK ? '' : showWait(series)),
      },
      results.column(COMMANDS),
      ...(processes > 1 ? [shares] : []),
    ),
    peerWins: [...results.peerWins(RATE), ...waitWins(results)],
    panels: [results.panel(title, RATE), waitPanel(title, results)],
  };
  return { results, findings };
}

export const hotKey: Row = {
  id: 'hot',
  title: 'Hot key, 64 callers in one process',
  contenders: [RLOCK, ...NODE_PEERS, REDISSON, NO_LOCK],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, 1);
    const targets = [
      results.target("At least 1.3× redis-semaphore's rate", RATE, only(REDIS_SEMAPHORE), 1.3),
      results.target('Ahead of every Node peer', RATE, anyNodePeer, 1),
      waitTarget(results, 10),
      results.target('Ahead of Redisson', RATE, only(REDISSON), 1),
    ];
    return { ...findings, targets };
  },
};

export const sharedHotKey: Row = {
  id: 'hot-shared',
  title: 'Hot key, 4 processes of 16',
  // Four JVMs take minutes to warm on a small machine, and a cold Redisson is no fair rival.
  contenders: [RLOCK, ...NODE_PEERS, NO_LOCK],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, 4);
    const [least, most] = shareRange(results.ours);
    const commands = results.median(COMMANDS);
    const targets = [
      results.target("At least the fastest Node peer's rate", RATE, anyNodePeer, 1),
      waitTarget(results, 5),
      {
        goal: 'Each process gets 20% to 30%',
        reached: showShares(results.ours),
        met: least >= 0.2 && most <= 0.3,
      },
      { goal: 'At most 1.3 commands a grant', reached: figure(commands), met: commands <= 1.3 },
    ];
    return { ...findings, targets };
  },
};
