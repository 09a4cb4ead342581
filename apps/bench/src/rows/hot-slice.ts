import { checkGuardedCounter, checkLimit, checkReads } from '../guarded-counter.js';
import { connect, type Slice, type Stage } from '../rig/stage.js';
import { lowest, sum } from '../stats.js';
import type { HotTally } from '../worker/load.js';

type Wait = Pick<HotTally, 'longestWaitMs' | 'cutShort'>;

export interface HotSample extends Wait {
  readonly rate: number;
  readonly commands: number;
  /** Each process's part of the grants. */
  readonly shares: readonly number[];
}

export function longest(waits: readonly Wait[]): Wait {
  return lowest(waits, ({ longestWaitMs }) => -longestWaitMs)!;
}

/** Callers contend for one name. The slice fails if the lock let in more of them than it may. */
export function hotSlice(stage: Stage, allCallers: number): Slice<HotSample> {
  return async (entrant, durationMs) => {
    const { contender, label, workers } = entrant;
    await connect(entrant);
    const { limit, readsPerWrite } = contender.kind ?? stage.kind;
    const callers = contender.takesNoLock ? (limit ?? 1) : allCallers / workers.length;
    const load = {
      name: stage.newName(),
      counter: stage.newName(),
      callers,
      limit,
      readsPerWrite,
      durationMs,
    };
    const tallies = await Promise.all(workers.map((worker) => worker.call('hot', load)));
    const total = (
      field: 'grants' | 'calls' | 'increments' | 'disturbedReads' | 'commands',
    ): number => sum(tallies.map((tally) => tally[field]));
    if (limit) {
      checkLimit(label, Math.max(...tallies.map(({ mostInside }) => mostInside)), limit);
    } else {
      const counter = await stage.servers.readCounter(load.counter);
      checkGuardedCounter(label, counter, total('increments'));
      checkReads(label, total('disturbedReads'));
    }
    return {
      ...longest(tallies),
      rate: (total('grants') * 1000) / durationMs,
      commands: total('commands') / total('calls'),
      shares: tallies.map(({ grants }) => grants / total('grants')),
    };
  };
}
