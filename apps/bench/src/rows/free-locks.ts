import {
  DECORATOR,
  FLOOR,
  HASH_FLOOR,
  NODE_PEERS,
  OBSERVED,
  PREVIOUS,
  REDIS_SEMAPHORE,
  REDISSON,
  RLOCK,
  UNCONFIRMED,
} from '../contenders.js';
import { figure, times } from '../report/figures.js';
import type { Findings } from '../report/section.js';
import { describePlan, type Plan, type Stage } from '../rig/stage.js';
import { anyNodePeer, Comparison, only, type Metric } from './comparison.js';
import { freeSlice, type FreeLoad, type FreeSample as Sample } from './free-slice.js';
import type { Row } from './row.js';
import { warmUp, warmUpOnFreeLocks } from './warm-up.js';

export const RATE: Metric<Sample> = { unit: 'Grants/s', better: 'higher', of: (s) => s.rate };
const COMMANDS: Metric<Sample> = {
  unit: 'Commands a grant',
  better: 'lower',
  of: (s) => s.commands,
};
const REDIS_CPU: Metric<Sample> = {
  unit: 'Redis CPU a grant, µs',
  better: 'lower',
  of: (s) => s.redisMicros,
};

const CROWD = { callers: 256 };
const CROWD_PLAN: Plan = { rounds: 5, sliceMs: 250 };
const PAIR_PLAN: Plan = { rounds: 13, sliceMs: 150 };
const NODE_FIELD = [RLOCK, PREVIOUS, ...NODE_PEERS, FLOOR];

/** Measures callers that each have a lock to themselves. */
export async function compare(
  stage: Stage,
  load: FreeLoad,
  usual: Plan,
): Promise<{ results: Comparison<Sample>; findings: Omit<Findings, 'targets'> }> {
  const slice = freeSlice(stage, load);
  const entrants = await stage.enter();
  if (load.callers === 1) await warmUpOnFreeLocks(entrants);
  await warmUp(entrants, slice);
  const plan = stage.plan(usual);
  const results = new Comparison(await stage.measure(entrants, plan, slice));
  // PostgreSQL does not report its CPU time.
  const cpu = stage.store === 'redis' ? [REDIS_CPU] : [];
  const findings = {
    method: describePlan(plan),
    table: results.table(
      ...results.pairedColumns(RATE),
      results.column(COMMANDS),
      ...cpu.map((metric) => results.column(metric)),
    ),
    headlines: [results.headline(RATE, '/s')],
    peerWins: results.peerWins(RATE, ...cpu),
  };
  return { results, findings };
}

export const oneCaller: Row = {
  id: 'single',
  title: 'One caller, free lock',
  contenders: [...NODE_FIELD, HASH_FLOOR],
  async run(stage) {
    const { results, findings } = await compare(
      stage,
      { callers: 1 },
      { rounds: 21, sliceMs: 100 },
    );
    const commands = results.median(COMMANDS);
    return {
      ...findings,
      targets: [
        // Once a second INFO travels with a grant, which is a command and no round trip.
        { goal: 'Two round trips', reached: figure(commands), met: commands < 2.005 },
        results.noSlowerThanBefore(RATE),
        results.target("At least 0.9× the fastest Node peer's rate", RATE, anyNodePeer, 0.9),
      ],
      panels: [results.panel(this.title, RATE)],
    };
  },
};

export const distinctKeys: Row = {
  id: 'distinct',
  title: '256 callers, distinct keys',
  contenders: [RLOCK, PREVIOUS, ...NODE_PEERS, REDISSON, FLOOR],
  async run(stage) {
    const { results, findings } = await compare(stage, CROWD, { rounds: 9, sliceMs: 250 });
    const fastest = results.strongest(RATE, anyNodePeer)?.contender;
    const semaphore = only(REDIS_SEMAPHORE);
    return {
      ...findings,
      targets: [
        results.target("At least 2.4× the fastest Node peer's rate", RATE, anyNodePeer, 2.4),
        results.target("At most 0.6× redis-semaphore's Redis CPU", REDIS_CPU, semaphore, 0.6),
        fastest &&
          results.target(
            "At most 0.6× the fastest Node peer's Redis CPU",
            REDIS_CPU,
            only(fastest),
            0.6,
          ),
        results.target('Ahead of Redisson', RATE, only(REDISSON), 1),
        results.noSlowerThanBefore(RATE),
      ],
      panels: [results.panel(this.title, RATE)],
    };
  },
};

/** A setting that is harder on batching than callers in lock-step on loopback. */
function batchingRow(
  row: Pick<Row, 'id' | 'title' | 'topology'>,
  describe: (stage: Stage) => Promise<string> | string,
  { staggered = false, lead = 1, contenders = NODE_FIELD } = {},
): Row {
  return {
    ...row,
    contenders,
    async run(stage) {
      const setting = await describe(stage);
      const { results, findings } = await compare(stage, { ...CROWD, staggered }, CROWD_PLAN);
      return {
        ...findings,
        method: `256 callers on distinct keys. ${setting} ${findings.method}`,
        targets: [
          results.target(`At least ${lead}× the fastest Node peer's rate`, RATE, anyNodePeer, lead),
          results.noSlowerThanBefore(RATE),
        ],
      };
    },
  };
}

export const staggeredArrivals = batchingRow(
  { id: 'staggered', title: 'Staggered arrivals' },
  () => 'Each pauses for 0 to 2 ms at random before a call, and again inside it.',
  { staggered: true },
);

export const slowLink = batchingRow(
  { id: 'link', title: 'Distinct keys, 1 ms of delay to Redis', topology: 'slow-link' },
  async ({ servers }) =>
    `A proxy holds each reply back, so that a PING takes ${figure(await servers.pingMs())} ms.`,
);

export const cluster = batchingRow(
  { id: 'cluster', title: 'Cluster, distinct keys', topology: 'cluster' },
  () => 'The keys spread over the slots of three primaries, whose CPU is added up.',
  { lead: 1.2, contenders: [...NODE_FIELD, HASH_FLOOR] },
);

function replicatedRow(id: string, title: string, callers: number, plan: Plan, least: number): Row {
  return {
    id,
    title,
    topology: 'replicated',
    contenders: [RLOCK, UNCONFIRMED],
    async run(stage) {
      const { results, findings } = await compare(stage, { callers }, plan);
      return { ...findings, ...results.costOfConfirming(RATE, least) };
    },
  };
}

export const oneConfirmedCaller = replicatedRow(
  'replica-single',
  'One caller, with a replica',
  1,
  { rounds: 21, sliceMs: 100 },
  0.65,
);

export const confirmedDistinctKeys = replicatedRow(
  'replica-distinct',
  '256 distinct keys, with a replica',
  CROWD.callers,
  PAIR_PLAN,
  0.8,
);

export const decorator: Row = {
  id: 'decorator',
  title: 'The decorator',
  contenders: [DECORATOR, RLOCK, REDIS_SEMAPHORE],
  async run(stage) {
    const { results, findings } = await compare(stage, CROWD, PAIR_PLAN);
    const setting = 'A decorated method with a key template, in a Nest app, beside `withLock`.';
    const method = `256 callers on distinct keys. ${setting} ${findings.method}`;
    const ratio = results.ratio(RATE, results.strongest(RATE, only(RLOCK))!).median;
    // Only one peer runs here, so the summary names none as the best.
    const { ours } = results.headline(RATE, '/s');
    return {
      ...findings,
      method,
      targets: [results.target('At least 0.93× the rate of withLock', RATE, only(RLOCK), 0.93)],
      headlines: [{ ours, toFloor: `${times(ratio)} \`withLock\`` }],
    };
  },
};

export const telemetry: Row = {
  id: 'telemetry',
  title: 'The cost of telemetry',
  contenders: [RLOCK, OBSERVED],
  async run(stage) {
    const { findings } = await compare(stage, CROWD, PAIR_PLAN);
    const method = `256 callers on distinct keys, with no observer and with one. ${findings.method}`;
    return { ...findings, method, targets: [], headlines: [] };
  },
};
