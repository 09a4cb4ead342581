import { setImmediate } from 'node:timers/promises';
import { checkLeftovers } from './checks/leftovers.js';
import { WORKLOADS } from './workloads/index.js';
import { type Cases, type Failure, show } from './world/report.js';
import { type Workload, World } from './world/world.js';

/** Far beyond what any run needs. They end one that would go on for ever. */
const MAX_TIME_MS = 60_000;
/** A client repeats some releases for a minute after its last call. */
const MAX_TIDYING_MS = 65_000;
const MAX_EVENTS = 50_000;

export interface Result {
  readonly seed: number;
  readonly workload: string;
  readonly failure: Failure | undefined;
  readonly trace: readonly string[];
  readonly cases: Cases;
}

interface Search {
  readonly workload?: string | undefined;
  /** Is tried on `<check>: <message>`. */
  readonly matching?: RegExp;
  /** The cases of every run are added to it. */
  readonly cases?: Cases;
}

/** Runs one seed. It replaces `Math.random` meanwhile, so runs must not overlap. */
export async function simulate(seed: number, { isTraced = false } = {}): Promise<Result> {
  const name = workloadOf(seed);
  const world = new World(seed, isTraced);
  const { report } = world;
  const onUncaught = (error: unknown) => report.fail('errors', `Nobody caught ${show(error)}`);
  const random = Reflect.get(Math, 'random');
  const { stackTraceLimit } = Error;
  Math.random = world.random.next;
  // Expected errors are many, and their stacks would take much of the time.
  Error.stackTraceLimit = 0;
  process.on('unhandledRejection', onUncaught);
  try {
    await play(world, WORKLOADS[name]!).catch(onUncaught);
    // Node reports unhandled rejections only now.
    await setImmediate();
  } finally {
    process.off('unhandledRejection', onUncaught);
    Error.stackTraceLimit = stackTraceLimit;
    Math.random = random;
  }
  return {
    seed,
    workload: name,
    failure: report.failure,
    trace: report.trace,
    cases: report.cases,
  };
}

/** Runs seeds in order, and gives the first that fails. */
export async function firstFailure(
  from: number,
  seeds: number,
  { workload, matching = /./, cases = {} }: Search = {},
): Promise<Result | undefined> {
  for (let seed = from; seed < from + seeds; seed++) {
    if (workload && workloadOf(seed) !== workload) continue;
    const result = await simulate(seed);
    for (const [label, count] of Object.entries(result.cases))
      cases[label] = (cases[label] ?? 0) + count;
    const { failure } = result;
    if (failure && matching.test(`${failure.check}: ${failure.message}`)) return result;
  }
  return undefined;
}

export function summary({ seed, workload, failure }: Result): string {
  if (!failure) return `Seed ${seed} (${workload}) passed.`;
  return (
    `Seed ${seed} (${workload}) failed the check of ${failure.check}: ${failure.message}.\n` +
    `Replay it with: npm run simulate -- --seed ${seed}`
  );
}

function workloadOf(seed: number): string {
  const names = Object.keys(WORKLOADS);
  return names[seed % names.length]!;
}

async function play(world: World, workload: Workload): Promise<void> {
  const checkWorkload = workload(world);
  await runUntilIdle(world);
  checkWorkload?.();
  for (const replica of world.replicas) checkLeftovers(world, replica);
  for (const replica of world.replicas) world.close(replica);
  await runUntilIdle(world);
  if (world.replicas.every(({ connection }) => connection.isClosed)) return;
  world.report.fail('leftovers', 'A client closed, and left its store open');
}

async function runUntilIdle({ timeline, report, wakeUps, callers }: World): Promise<void> {
  let events = 0;
  let isEndless = false;
  let endsAt = timeline.now + MAX_TIME_MS;
  let isTidying = false;
  await timeline.run((time) => {
    wakeUps.check(time);
    if (!isTidying && callers.size === 0) [isTidying, endsAt] = [true, time + MAX_TIDYING_MS];
    isEndless = time > endsAt || ++events > MAX_EVENTS;
    return !isEndless && !report.failure;
  });
  const [caller] = callers;
  if (caller) report.fail('settling', `${caller.name} never finished`);
  if (isEndless) report.fail('leftovers', 'Something still runs after every caller has finished');
}
