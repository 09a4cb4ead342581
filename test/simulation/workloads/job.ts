import { type JobRun, LockLostError, LockUnavailableError } from '../../../libs/core/src/index.js';
import { JOB_KEY_PREFIX, scheduleJob } from '../../../libs/core/src/internal.js';
import { TickOutcomes } from '../checks/ticks.js';
import { Tokens } from '../checks/tokens.js';
import type { Caller } from '../world/caller.js';
import { show } from '../world/report.js';
import type { Workload, World } from '../world/world.js';

const PERIOD_MS = 150;
const TICKS = 6;
const ITEMS = ['item 1', 'item 2', 'item 3'];
/** Well after the last fault, run and reservation. */
const REPORTED_BY = 10_000;

const ticks = () => ({
  nextAfter: (time: number) => time - (time % PERIOD_MS) + PERIOD_MS,
  description: `every ${PERIOD_MS} ms`,
});

/** Every client schedules one job by its own skewed clock. Runs are quick, or long and may fail. */
export const job: Workload = (world) => runJob(world, false);

/** The same while every client is replaced. Each run locks several items in turn. */
export const jobInDeploy: Workload = (world) => runJob(world, true);

function runJob(world: World, isDeploy: boolean) {
  const { random, timeline, occupancy, report } = world;
  const options = {
    overlap: random.pick(['skip', 'queue', 'allow'] as const),
    attempts: random.pick([1, 1, 3]),
    catchUp: random.pick([true, false, undefined]),
    watchdogTimeout: random.pick([150, 300]),
  };
  const isQuick = random.chance(0.4);
  report.log?.('job', JSON.stringify({ ...options, isQuick }));
  const tokens = new Tokens(report);
  const startsAt = timeline.epochMs;
  const outcomes = new TickOutcomes(report, startsAt, PERIOD_MS);
  const hasLostReply = () => world.replicas.some((it) => it.connection.hasLostReply);
  const isUndisturbed = () => world.replicas.every((it) => world.isUndisturbed(it));
  /** By tick: its latest attempt. */
  const attempts = new Map<number, { number: number; hasSucceeded: boolean }>();

  function checkStart({ name }: Caller, tick: number, number: number) {
    const fail = (how: string) => report.fail('ticks', `${name} ran tick ${tick} ${how}`);
    const former = attempts.get(tick);
    if (number <= (former?.number ?? 0)) fail('twice');
    if (number > options.attempts) fail(`in attempt ${number}`);
    if (former?.hasSucceeded && isUndisturbed()) fail('again after it had succeeded');
    if (tick > timeline.now) fail('early');
  }

  /** The job does not exist until the store has heard of it. */
  function dueTicks(): number[] {
    const { since = startsAt } = world.server.record(`${JOB_KEY_PREFIX}x`).job ?? {};
    const all = Array.from({ length: TICKS }, (_, index) => (index + 1) * PERIOD_MS);
    return all.filter((tick) => world.isFaultless || tick > since - startsAt);
  }

  async function lockItems(caller: Caller, run: JobRun) {
    const { replica } = caller;
    for (const name of ITEMS) {
      try {
        run.signal.throwIfAborted();
        await replica.locks.getLock(name).withLock({ waitTime: Infinity }, async (handle) => {
          const entry = { caller, uses: [{ name }], handle };
          occupancy.enter(entry);
          await replica.process.sleep(random.integer(1, 40));
          occupancy.leave(entry);
        });
      } catch (error) {
        const isExpected = error instanceof LockLostError || error instanceof LockUnavailableError;
        if (!isExpected) report.fail('errors', `${caller.name} got ${show(error)}`);
        if (world.mustSeeWorkThrough(replica))
          report.fail('shutdown', `${caller.name} was cut short at ${name}`);
        throw error;
      }
    }
    if (replica.closesEarly) report.count('runs that finished their items in a shutdown');
  }

  async function work(caller: Caller, run: JobRun) {
    const tick = run.tick.getTime() - startsAt;
    const attempt = { number: run.attempt, hasSucceeded: false };
    checkStart(caller, tick, run.attempt);
    attempts.set(tick, attempt);
    outcomes.onStart(tick);
    const handle = {
      signal: run.signal,
      get isHeld() {
        return !run.signal.aborted;
      },
    };
    const mayOverlap = options.overlap === 'allow';
    const entry = { caller, uses: [{ name: mayOverlap ? `tick ${tick}` : 'x' }], handle };
    occupancy.enter(entry);
    if (!mayOverlap) tokens.check(run.fencingToken);
    try {
      if (isDeploy) await lockItems(caller, run);
      if (!isQuick) await caller.work();
    } finally {
      occupancy.leave(entry);
    }
    if (run.signal.aborted && world.mustSeeWorkThrough(caller.replica)) {
      report.fail('shutdown', `${caller.name} was told to stop before its time`);
    }
    if (!isQuick && random.chance(0.3)) throw new Error('The run fails');
    attempt.hasSucceeded = true;
  }

  async function schedule(caller: Caller) {
    const { locks, process } = caller.replica;
    const schedule = scheduleJob(locks, 'x', options, ticks, (run) => work(caller.branch(), run));
    locks.observe(outcomes);
    schedule.start();
    // Outside a deploy the first client stays up, so that no tick has a reason to be missed.
    if (caller.replica !== world.replicas[0] && random.chance(0.5)) {
      await caller.work();
      schedule.stop();
      await caller.work();
      schedule.start();
    }
    await process.sleep((TICKS + 1) * PERIOD_MS);
    // A dropped tick is reported only when a later one is taken.
    const isOwed = () => !hasLostReply() && !dueTicks().every((tick) => outcomes.isKnown(tick));
    while (isOwed() && timeline.now < REPORTED_BY) await process.sleep(PERIOD_MS);
    schedule.stop();
  }

  for (const replica of world.replicas) world.spawn(schedule, replica);
  if (isDeploy) world.deploy(schedule);

  return () => {
    const missed = dueTicks().find((tick) => !attempts.has(tick));
    if (missed && isQuick && isUndisturbed()) report.fail('ticks', `Nobody ran tick ${missed}`);
    if (!hasLostReply()) outcomes.check(dueTicks());
  };
}
