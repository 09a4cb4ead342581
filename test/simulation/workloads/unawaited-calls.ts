import type { Entry } from '../checks/occupancy.js';
import type { Caller } from '../world/caller.js';
import type { Workload } from '../world/world.js';
import { FAMILIES, single } from './kinds.js';
import { type Visit, visit } from './visit.js';

/**
 * A holder makes calls for its own lock and works on. It awaits some of them later, and the others
 * only after its release. Until a call is awaited, it is a stranger to the holder.
 */
export const unawaitedCalls: Workload = (world) => {
  const { random, report } = world;
  const kinds = random.pick([...FAMILIES, ['limiter'] as const]);
  const capacity = random.integer(1, 2);
  if (kinds[0] === 'limiter') world.server.limit = capacity;

  function lockOf(caller: Caller, kind: (typeof kinds)[number]): Visit {
    if (kind !== 'limiter') return single(caller, kind, 'x');
    const uses = [{ name: 'x', share: { permits: 1, capacity } }];
    return { kind, lock: caller.replica.locks.getLimiter('x', capacity), uses };
  }

  async function hold(caller: Caller) {
    const kind = random.pick(kinds);
    const calls: Promise<void>[] = [];

    /** Gives the function that begins to await it. */
    function start(holder: Entry): () => Promise<void> {
      let parent: Entry | undefined;
      const branch = caller.branch();
      const inside = (entry: Entry) => {
        if (!entry.parent) report.count('calls served without being awaited');
        else if (holder.handle!.isHeld) report.count('calls that entered once they were awaited');
        return branch.work();
      };
      const inner = kind === 'write' && random.chance(0.4) ? 'read' : kind;
      const call = visit(branch, { ...lockOf(branch, inner), parent: () => parent, inside });
      calls.push(call);
      return () => {
        branch.log?.('is awaited');
        parent = holder;
        return call;
      };
    }

    const inside = async (entry: Entry) => {
      const started = Array.from({ length: random.integer(1, 2) }, () => start(entry));
      for (const join of started) {
        await caller.replica.process.sleep(random.pick([1, 5, random.integer(1, 300), 1500]));
        if (random.chance(0.4)) await join();
      }
      await caller.work();
    };
    await visit(caller, { ...lockOf(caller, kind), inside });
    await Promise.all(calls);
  }

  world.spawn(hold);
  world.spawn(random.chance(0.5) ? hold : (it) => visit(it, lockOf(it, random.pick(kinds))));
};
