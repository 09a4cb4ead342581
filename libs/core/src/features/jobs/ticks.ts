/** The first tick strictly after a time, or nothing if there is none. Both are ms since 1970. */
export type NextTick = (time: number) => number | undefined;

export interface Ticks {
  readonly nextAfter: NextTick;
  /** The same on every replica that has these ticks. */
  readonly description: string;
}

/** The latest tick from `first` up to `time`. It bisects, since millions may lie between them. */
export function latestTick(nextAfter: NextTick, first: number, time: number): number {
  let latest = first;
  // No tick lies after `end` and up to `time`. The first probe is `first`, which is usually the answer.
  for (let probe = first, end = time; latest < end; probe = Math.floor((latest + end) / 2)) {
    const tick = nextAfter(probe);
    if (tick !== undefined && tick <= time) latest = tick;
    else end = probe;
  }
  return latest;
}
