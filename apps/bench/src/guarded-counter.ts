/** Two holders inside at once read the same value, so one of their increments disappears. */
export function checkGuardedCounter(contender: string, counter: number, increments: number): void {
  if (increments === 0) throw new Error(`${contender} granted nothing, so nothing was checked`);
  if (counter !== increments) {
    throw new Error(
      `${contender} did not exclude: the counter is ${counter} after ${increments} increments`,
    );
  }
}

/** A limiter must keep to its limit. One that never lets two callers in at once is a mere lock. */
export function checkLimit(contender: string, mostInside: number, limit: number): void {
  if (mostInside > limit || mostInside < Math.min(2, limit)) {
    throw new Error(`${contender} let in ${mostInside} callers at once, with a limit of ${limit}`);
  }
}

/** A reader reads the counter twice. It differs only if a writer was inside at the same time. */
export function checkReads(contender: string, disturbedReads: number): void {
  if (disturbedReads > 0) {
    throw new Error(`${contender} let a writer in during ${disturbedReads} reads`);
  }
}
