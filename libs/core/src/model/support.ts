/** Monotonic milliseconds. The global is read at each call, so that fake timers apply. */
export function now(): number {
  return performance.now();
}

/** Between half of `ms` and `ms`, so that rivals do not retry in step. */
export function jittered(ms: number): number {
  return (ms * (1 + Math.random())) / 2;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function ignore(): void {}
