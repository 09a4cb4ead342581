import type { Entrant, Slice } from '../rig/stage.js';
import type { Worker } from '../rig/worker.js';

/** For each process, since they share the cores and the grants. V8 needs thousands to settle. */
const NODE_MS = 2500;
/** A crowd on free locks gives every process enough grants in this time, however many there are. */
const FREE_LOCKS_MS = 4000;
/** The JVM's optimising compiler needs about 15 s of CPU for Redisson and Netty. */
const JAVA_COLD_MS = 25_000;
/** In a later row, only the code of that row's kind of lock is new to it. */
const JAVA_WARM_MS = 4000;
const JAVA_MS = 4000;

const warmJvms = new WeakSet<Worker>();

function freeLocks(callers: number): Slice<unknown> {
  return ({ contender, workers }, durationMs) =>
    Promise.all(
      workers.map((worker, n) =>
        worker.call('distinct', { name: `warm-up-${contender.id}-${n}`, callers, durationMs }),
      ),
    );
}

/** Runs a step that is not measured for each entrant. Two run at a time, to shorten the run. */
export async function twoAtATime(
  entrants: readonly Entrant[],
  step: (entrant: Entrant) => Promise<unknown>,
): Promise<void> {
  const remaining = entrants.values();
  const lane = async (): Promise<void> => {
    for (const entrant of remaining) await step(entrant);
  };
  await Promise.all([lane(), lane()]);
}

/** In two halves, because the end of a slice is code to compile too. */
async function inHalves(entrant: Entrant, slice: Slice<unknown>, totalMs: number): Promise<void> {
  await slice(entrant, totalMs / 2);
  await slice(entrant, totalMs / 2);
}

function onNode({ contender }: Entrant): boolean {
  return contender.role !== 'java';
}

/** Runs slices that do not count. */
export async function warmUp(entrants: readonly Entrant[], slice: Slice<unknown>): Promise<void> {
  await twoAtATime(entrants.filter(onNode), (entrant) =>
    inHalves(entrant, slice, NODE_MS * entrant.workers.length),
  );
  const java = entrants.find((entrant) => !onNode(entrant));
  if (!java) return;
  const [jvm] = java.workers;
  // With many threads the compiler gets no core, and Redisson stays at half its speed.
  await freeLocks(2)(java, warmJvms.has(jvm) ? JAVA_WARM_MS : JAVA_COLD_MS);
  warmJvms.add(jvm);
  await inHalves(java, slice, JAVA_MS);
}

/** One caller or one hot key grants too seldom to warm the code, so a crowd on free locks does. */
export function warmUpOnFreeLocks(entrants: readonly Entrant[]): Promise<void> {
  const locks = entrants.filter((entrant) => onNode(entrant) && !entrant.contender.takesNoLock);
  return twoAtATime(locks, (entrant) =>
    inHalves(entrant, freeLocks(16), Math.min(FREE_LOCKS_MS, NODE_MS * entrant.workers.length)),
  );
}
