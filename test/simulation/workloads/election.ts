import { currentLock, type LeaderTerm } from '../../../libs/core/src/index.js';
import { LEADER_KEY_PREFIX } from '../../../libs/core/src/internal.js';
import type { Entry } from '../checks/occupancy.js';
import { Tokens } from '../checks/tokens.js';
import type { Caller } from '../world/caller.js';
import type { Workload, World } from '../world/world.js';

const NAME = `${LEADER_KEY_PREFIX}x`;

/** Every client stands in one election. Leaders resign, stop and start again, and their tasks fail. */
export const election: Workload = (world) => runElection(world, false);

/** The same while every client is replaced. */
export const electionInDeploy: Workload = (world) => runElection(world, true);

function runElection(world: World, isDeploy: boolean) {
  const { random, occupancy, server, report, timeline } = world;
  const tokens = new Tokens(report);

  /** A task keeps the next leader's out to its own end, unless its lease is lost. */
  function beginWork(caller: Caller): Entry {
    const lock = currentLock()!;
    /** A client that gives up on a task must leave its lease to expire. */
    let leasedUntil = 0;
    lock.signal.addEventListener('abort', () => {
      if (world.mustSeeWorkThrough(caller.replica)) {
        report.fail('shutdown', `${caller.name} lost its lease before its time`);
      }
      if (world.isFaultless) leasedUntil = server.leasedUntil(NAME);
    });
    const handle = {
      get isHeld() {
        // Not `lock.isHeld`, which a release that comes too soon would turn off.
        return !lock.signal.aborted || timeline.now < leasedUntil;
      },
    };
    const entry = { caller, uses: [{ name: "the leader's work" }], handle };
    occupancy.enter(entry);
    return entry;
  }

  async function stand(caller: Caller) {
    const { locks, process, connection } = caller.replica;
    const election = locks.getLeaderElection('x', {
      watchdogTimeout: random.pick([150, 300, 600]),
    });
    connection.waitsThroughOutages = true;
    let entry: Entry | undefined;
    /** It neither waits for a task to end, nor backs off after one has failed. */
    let isWaiting = true;
    let isGivingUp = false;

    election.onChange((isLeader) => {
      if (entry) occupancy.leave(entry);
      const { term } = election;
      if (!isLeader && !isGivingUp && world.isUndisturbed(caller.replica)) {
        report.fail('renewal', `${caller.name} lost its term with no fault to cause it`);
      }
      if (!term) return void (entry = undefined);
      const handle = {
        signal: term.signal,
        get isHeld() {
          return election.isLeader;
        },
      };
      occupancy.enter((entry = { caller, uses: [{ name: NAME }], handle }));
      tokens.check(term.fencingToken);
    });

    election.whileLeader(async ({ signal }: LeaderTerm) => {
      isWaiting = false;
      const work = beginWork(caller.branch());
      try {
        if (random.chance(0.15)) {
          await caller.work();
          if (signal.aborted) return;
          isGivingUp = true;
          throw new Error('The task fails');
        }
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        // The longest is longer than any `shutdownTimeout`.
        await process.sleep(random.pick([0, 20, 20, 300, 1200]));
        isWaiting = true;
        if (caller.replica.closesEarly) report.count("leaders' tasks that went on in a shutdown");
      } finally {
        occupancy.leave(work);
      }
    });

    const freeAt = () => (isWaiting && election.isCandidate ? server.leasedUntil(NAME) : Infinity);
    const stopWatching = world.wakeUps.watch(caller, [NAME], freeAt);
    election.start();
    for (let left = random.integer(1, 3); left > 0; left--) {
      await process.sleep(random.pick([1, random.integer(1, 700)]));
      const action = left === 1 ? 'stop' : random.pick(['resign', 'stop'] as const);
      caller.log?.(`calls ${action}()`);
      isGivingUp = true;
      const ended = election[action]();
      isGivingUp = false;
      if (left === 1 || random.chance(0.5)) await ended;
      if (left > 1) election.start();
    }
    stopWatching();
  }

  for (const replica of world.replicas) world.spawn(stand, replica);
  if (isDeploy) world.deploy(stand);
}
