/** Two holders inside at once read the same value, so one of their increments disappears. */
export function checkGuardedCounter(contender: string, counter: number, increments: number): void {
  if (increments === 0) throw new Error(`${contender} granted nothing, so nothing was checked`);
  if (counter !== increments) {
    throw new Error(
      `${contender} did not exclude: the counter is ${counter} after ${increments} increments`,
    );
  }
}
