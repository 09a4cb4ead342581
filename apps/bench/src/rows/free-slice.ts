import { REDISSON } from '../contenders.js';
import { connect, type Slice, type Stage } from '../rig/stage.js';
import type { DistinctLoad } from '../worker/load.js';

export interface FreeLoad extends Pick<DistinctLoad, 'callers' | 'staggered'> {
  /** Set where a slice has too few waves to count. The rate is then of all calls, to the last. */
  readonly slow?: boolean;
}

export interface FreeSample {
  readonly rate: number;
  readonly commands: number;
  readonly redisMicros: number;
}

/** Callers each have a lock to themselves. */
export function freeSlice(stage: Stage, { slow, ...load }: FreeLoad): Slice<FreeSample> {
  const prefix = stage.newName();
  return async (entrant, durationMs) => {
    const { contender, workers } = entrant;
    await connect(entrant);
    // Callers in lock-step finish in waves. A slice that began with a wave would lose half a wave
    // on average, and more of its rate the slower the lock, so it begins at a random moment.
    const leadInMs = Math.round((contender === REDISSON ? 80 : 15) * (1 + Math.random()));
    const input = { ...load, name: `${prefix}-${contender.id}`, leadInMs, durationMs };
    const cpuBefore = await stage.servers.cpuMicros();
    const start = performance.now();
    const tally = await workers[0].call('distinct', input);
    const perMs = slow ? tally.calls / (performance.now() - start) : tally.grants / durationMs;
    return {
      rate: perMs * 1000,
      commands: tally.commands / tally.calls,
      redisMicros: ((await stage.servers.cpuMicros()) - cpuBefore) / tally.calls,
    };
  };
}
