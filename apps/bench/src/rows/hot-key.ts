import {
  NO_LOCK,
  NODE_PEERS,
  PLAIN_LOCK,
  PREVIOUS,
  REDIS_SEMAPHORE,
  REDISSON,
  RLOCK,
  TOKEN_FLOOR,
  UNCONFIRMED,
} from '../contenders.js';
import { figure, percent, times } from '../report/figures.js';
import type { Findings, Headline, Panel, Target } from '../report/section.js';
import { describePlan, type Plan, type Series, type Stage } from '../rig/stage.js';
import { lowest, median } from '../stats.js';
import {
  anyNodePeer,
  anyPeer,
  Comparison,
  only,
  theFloor,
  type Column,
  type Metric,
} from './comparison.js';
import { hotSlice, longest, type HotSample as Sample } from './hot-slice.js';
import { withPollDelays } from './poll-delays.js';
import type { Row } from './row.js';
import { warmUp, warmUpOnFreeLocks } from './warm-up.js';

export const RATE: Metric<Sample> = { unit: 'Grants/s', better: 'higher', of: (s) => s.rate };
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
const LIMIT = 4;
/** No wait can be longer than its slice, so the rows that compare waits have long ones. */
export const LONG_SLICES: Plan = { rounds: 4, sliceMs: 1000 };
const SHORT_SLICES: Plan = { rounds: 5, sliceMs: 400 };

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
  return series.samples[0]!.shares.length > 1 ? shareRange(series).map(percent).join('–') : '';
}

/** Each lock's longest wait in any slice, at the setting that makes it shortest. */
function shortestWaits({ all }: Comparison<Sample>): Series<Sample>[] {
  const locks = new Set(
    all.map(({ contender }) => contender).filter((one) => !one.takesNoLock && one !== PREVIOUS),
  );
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

function nodePeerOfShortestWait({ all }: Comparison<Sample>): Series<Sample> | undefined {
  const peers = all.filter(({ contender }) => anyNodePeer(contender));
  return lowest(peers, worstMs);
}

export function waitHeadline(results: Comparison<Sample>): Headline {
  const theirs = nodePeerOfShortestWait(results);
  return {
    aspect: 'longest wait',
    ours: `${showWait(results.ours)} ms`,
    bestPeer: theirs && `${theirs.contender.label}, ${showWait(theirs)} ms`,
    toPeer: theirs && times(worstMs(results.ours) / worstMs(theirs)),
  };
}

function waitTarget(results: Comparison<Sample>, factor: number): Target | undefined {
  const theirs = nodePeerOfShortestWait(results);
  if (!theirs) return undefined;
  const ratio = worstMs(theirs) / worstMs(results.ours);
  return {
    goal: `Longest wait ${factor}× shorter than any Node peer's`,
    reached: `${figure(ratio)}× shorter than ${theirs.label}`,
    met: ratio >= factor,
  };
}

/** A caller that is never served waits for a whole slice, so the bound is well below that. */
export function starvationTarget({ ours }: Comparison<Sample>, { sliceMs }: Plan): Target {
  return {
    goal: `No caller waits for half a slice, ${figure(sliceMs / 2)} ms`,
    reached: `${showWait(ours)} ms`,
    met: worstMs(ours) < sliceMs / 2,
  };
}

export function shareTarget({ ours }: Comparison<Sample>): Target {
  const [least, most] = shareRange(ours);
  return {
    goal: 'Each process gets 20% to 30%',
    reached: showShares(ours),
    met: least >= 0.2 && most <= 0.3,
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
    .filter(({ contender }) => anyPeer(contender))
    // A wait that was still open when its slice ended could have had any length.
    .filter(({ samples }) => !longest(samples).cutShort)
    .filter((theirs) => worstMs(theirs) < worstMs(results.ours))
    .map((theirs) => `${theirs.label} at ${showWait(theirs)} against ${showWait(results.ours)}`);
  return winners.length > 0 ? [`${WAIT.unit}: ${winners.join('; ')}`] : [];
}

export async function compare(
  stage: Stage,
  title: string,
  usual: Plan,
  processes = 1,
): Promise<{ results: Comparison<Sample>; findings: Omit<Findings, 'targets'> }> {
  const slice = hotSlice(stage, CALLERS);
  const entrants = await stage.enter((contender) => (contender.takesNoLock ? 1 : processes));
  await warmUpOnFreeLocks(entrants);
  await warmUp(entrants, slice);
  const field = await withPollDelays(entrants, slice, RATE);
  const plan = stage.plan(usual);
  const results = new Comparison(await stage.measure(field, plan, slice));

  const shares: Column<Sample> = { header: 'Share of a process', cell: showShares };
  const checked = stage.kind.limit ? 'The limit was kept' : 'The guarded counter was right';
  const findings = {
    method: `${describePlan(plan)} ${checked} in every slice.`,
    table: results.table(
      ...results.pairedColumns(RATE),
      {
        header: WAIT.unit,
        cell: (series) => (series.contender.takesNoLock ? '' : showWait(series)),
      },
      results.column(COMMANDS),
      ...(processes > 1 ? [shares] : []),
    ),
    peerWins: [...results.peerWins(RATE), ...waitWins(results)],
    headlines: [results.headline(RATE, '/s')],
    panels: [results.panel(title, RATE)],
  };
  return { results, findings };
}

export const hotKey: Row = {
  id: 'hot',
  title: 'Hot key, 64 callers in one process',
  contenders: [RLOCK, PREVIOUS, ...NODE_PEERS, REDISSON, NO_LOCK],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, LONG_SLICES);
    const targets = [
      results.target("At least 0.9× the floor's rate", RATE, theFloor, 0.9),
      results.target("At least 1.6× the fastest Node peer's rate", RATE, anyNodePeer, 1.6),
      waitTarget(results, 10),
      results.target('Ahead of Redisson', RATE, only(REDISSON), 1),
      results.noSlowerThanBefore(RATE),
    ];
    return { ...findings, targets, panels: [...findings.panels!, waitPanel(this.title, results)] };
  },
};

export const sharedHotKey: Row = {
  id: 'hot-shared',
  title: 'Hot key, 4 processes of 16',
  // Four JVMs take minutes to warm on a small machine, and a cold Redisson is no fair rival.
  contenders: [RLOCK, PREVIOUS, ...NODE_PEERS, NO_LOCK],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, LONG_SLICES, 4);
    const commands = results.median(COMMANDS);
    const targets = [
      results.target("At least 0.8× the floor's rate", RATE, theFloor, 0.8),
      results.target("At least 1.3× the fastest Node peer's rate", RATE, anyNodePeer, 1.3),
      waitTarget(results, 5),
      results.noSlowerThanBefore(RATE),
      shareTarget(results),
      { goal: 'At most 1.3 commands a grant', reached: figure(commands), met: commands <= 1.3 },
    ];
    return {
      ...findings,
      targets,
      headlines: [...findings.headlines!, waitHeadline(results)],
      panels: [...findings.panels!, waitPanel(this.title, results)],
    };
  },
};

export const distantHotKey: Row = {
  id: 'hot-link',
  title: 'Hot key, 1 ms of delay to Redis',
  topology: 'slow-link',
  contenders: [RLOCK, PREVIOUS, ...NODE_PEERS, NO_LOCK],
  async run(stage) {
    const setting =
      `64 callers in one process. A proxy holds back each reply to the lock client, so that a ` +
      `PING takes ${figure(await stage.servers.pingMs())} ms. The guarded work has no delay.`;
    const { results, findings } = await compare(stage, this.title, { ...SHORT_SLICES, rounds: 4 });
    return {
      ...findings,
      method: `${setting} ${findings.method}`,
      targets: [
        results.target("At least 5× the fastest Node peer's rate", RATE, anyNodePeer, 5),
        results.noSlowerThanBefore(RATE),
      ],
    };
  },
};

export const confirmedHotKey: Row = {
  id: 'replica-hot',
  title: 'Hot key, with a replica',
  topology: 'replicated',
  contenders: [RLOCK, UNCONFIRMED],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, { rounds: 9, sliceMs: 400 });
    return {
      ...findings,
      ...results.costOfConfirming(RATE, 0.8),
      method: `64 callers in one process. ${findings.method}`,
      panels: [],
    };
  },
};

export const hotFencedLock: Row = {
  id: 'hot-fenced',
  title: 'Hot fenced lock',
  kind: { type: 'fenced' },
  // None of the Node peers has fencing tokens.
  contenders: [RLOCK, PLAIN_LOCK, PREVIOUS, REDISSON, NO_LOCK, TOKEN_FLOOR],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, SHORT_SLICES);
    return {
      ...findings,
      method: `64 callers in one process. ${findings.method} Our tokens rose with every entry.`,
      targets: [
        results.target("At least 0.9× our plain lock's rate", RATE, only(PLAIN_LOCK), 0.9),
        results.target('Ahead of Redisson', RATE, only(REDISSON), 1),
        results.noSlowerThanBefore(RATE),
      ],
    };
  },
};

export const hotLimiter: Row = {
  id: 'hot-limiter',
  title: `Hot limiter of ${LIMIT}`,
  kind: { type: 'limiter', limit: LIMIT },
  contenders: [RLOCK, PREVIOUS, REDIS_SEMAPHORE, REDISSON, NO_LOCK],
  async run(stage) {
    const { results, findings } = await compare(stage, this.title, SHORT_SLICES);
    const setting =
      "64 callers in one process, on `getLimiter`, redis-semaphore's `Semaphore` and Redisson's " +
      `permit-expirable semaphore. The floor is ${LIMIT} callers with no lock.`;
    return {
      ...findings,
      method: `${setting} ${findings.method}`,
      targets: [
        results.target("At least 1.5× redis-semaphore's rate", RATE, only(REDIS_SEMAPHORE), 1.5),
        results.target('Ahead of Redisson', RATE, only(REDISSON), 1),
        results.noSlowerThanBefore(RATE),
      ],
    };
  },
};
