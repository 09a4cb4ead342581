import { NO_LOCK } from '../contenders.js';
import type { Entrant, Slice } from '../rig/stage.js';

/** For each process, since they share the cores and the grants. V8 needs thousands to settle. */
const NODE_MS = 2500;
/** The JVM's optimising compiler needs about 15 s of CPU for Redisson and Netty. */
const JAVA_COMPILING_MS = 25_000;
const JAVA_MS = 4000;

function freeLocks(callers: number): Slice<unknown> {
  return ({ workers }, durationMs) =>
    Promise.all(
      workers.map((worker, n) =>
        worker.call('distinct', { name: `warm-up-${n}`, callers, durationMs }),
      ),
    );
}

/** Runs slices that do not count, in two halves, because ending a slice is code to compile too. */
export async function warmUp(entrants: readonly Entrant[], slice: Slice<unknown>): Promise<void> {
  for (const entrant of entrants) {
    const java = entrant.contender.role === 'java';
    // With many threads the compiler gets no core, and Redisson stays at half its speed.
    if (java) await freeLocks(2)(entrant, JAVA_COMPILING_MS);
    const halfMs = (java ? JAVA_MS : NODE_MS * entrant.workers.length) / 2;
    await slice(entrant, halfMs);
    await slice(entrant, halfMs);
  }
}

/** One caller or one hot key grants too seldom to heat the code, so a crowd on free locks does. */
export function warmUpOnFreeLocks(entrants: readonly Entrant[]): Promise<void> {
  const onNode = entrants.filter(
    ({ contender }) => contender.role !== 'java' && contender !== NO_LOCK,
  );
  return warmUp(onNode, freeLocks(16));
}
