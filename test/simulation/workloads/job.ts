import type { JobRun } from '../../../libs/core/src/index.js';
import { scheduleJob } from '../../../libs/core/src/internal.js';
import { Tokens } from '../checks/tokens.js';
import type { Caller } from '../world/caller.js';
import type { Workload } from '../world/world.js';

const PERIOD_MS = 150;
const TICKS = 6;

const ticks = () => ({
  nextAfter: (time: number) => time - (time % PERIOD_MS) + PERIOD_MS,
  description: `every ${PERIOD_MS} ms`,
});

/** Every client schedules one job by its own skewed clock. Runs are quick, or long and may fail. */
export const job: Workload = (world) => {
  const { random, timeline, occupancy, report } = world;
  const options = {
    overlap: random.pick(['skip', 'queue', 'allow'] as const),
    attempts: random.pick([1, 1, 3]),
    catchUp: random.chance(0.5),
    watchdogTimeout: random.pick([150, 300]),
  };
  const isQuick = random.chance(0.4);
  report.log?.('job', JSON.stringify({ ...options, isQuick }));
  const tokens = new Tokens(report);
  const startsAt = timeline.epochMs;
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

  async function work(caller: Caller, run: JobRun) {
    const tick = run.tick.getTime() - startsAt;
    const attempt = { number: run.attempt, hasSucceeded: false };
    checkStart(caller, tick, run.attempt);
    attempts.set(tick, attempt);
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
    if (!isQuick) await caller.work();
    occupancy.leave(entry);
    if (!isQuick && random.chance(0.3)) throw new Error('The run fails');
    attempt.hasSucceeded = true;
  }

  async function schedule(caller: Caller) {
    const { locks, process } = caller.replica;
    const schedule = scheduleJob(locks, 'x', options, ticks, (run) => work(caller.branch(), run));
    schedule.start();
    // The first client stays up, so that no tick has a reason to be missed.
    if (caller.replica !== world.replicas[0] && random.chance(0.5)) {
      await caller.work();
      schedule.stop();
      await caller.work();
      schedule.start();
    }
    await process.sleep((TICKS + 1) * PERIOD_MS);
    schedule.stop();
  }

  for (const replica of world.replicas) world.spawn(schedule, replica);

  return () => {
    if (!isQuick || !isUndisturbed()) return;
    for (let tick = PERIOD_MS; tick <= TICKS * PERIOD_MS; tick += PERIOD_MS) {
      if (!attempts.has(tick)) report.fail('ticks', `Nobody ran tick ${tick}`);
    }
  };
};
