// Taken at load, so that fake timers do not stop the polling.
const { setTimeout } = globalThis;
const now = performance.now.bind(performance);

export interface UntilOptions {
  /** Default 20000. */
  readonly timeout?: number;
  /** Default 10. */
  readonly interval?: number;
  /** What is awaited, for the error. Default: the source of the condition. */
  readonly what?: string;
}

type Truthy<T> = Exclude<T, false | 0 | '' | null | undefined>;

/** Polls until `condition` gives a truthy value, and returns it. A throw counts as "not yet". */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeout = 20_000, interval = 10, what = String(condition) }: UntilOptions = {},
): Promise<Truthy<T>> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = now() + timeout;
  const expired = new Promise<void>((resolve) => (timer = setTimeout(resolve, timeout)));
  let cause: unknown;
  try {
    do {
      try {
        const value = await Promise.race([condition(), expired]);
        if (value) return value as Truthy<T>;
      } catch (error) {
        cause = error;
      }
      await new Promise((resolve) => setTimeout(resolve, interval));
    } while (now() < deadline);
  } finally {
    timer?.close();
  }
  // Also in the message, since a test report leaves the cause out.
  const lastError = cause instanceof Error ? ` (last error: ${cause.message})` : '';
  throw new Error(`Gave up after ${timeout} ms waiting for: ${what}${lastError}`, { cause });
}
