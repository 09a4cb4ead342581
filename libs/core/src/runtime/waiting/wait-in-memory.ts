import { type DeadlineQueue, timerOf } from '../../time/deadline-queue.js';
import { onAbort } from '../abort.js';
import type { Call } from '../call.js';

/**
 * Waits for something in this process, and says whether that came before the deadline.
 * `join` is given the function to call when it has, and gives the way to take that back.
 */
export function waitInMemory(
  deadlines: DeadlineQueue,
  { deadline, signal }: Pick<Call, 'deadline' | 'signal'>,
  join: (admit: () => void) => () => void,
): Promise<boolean> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    if (deadline <= deadlines.clock.now()) return resolve(false);
    const end = (): void => {
      leave();
      deadlines.cancel(timer);
      stopWatchingSignal?.();
    };
    const timer = timerOf(() => (end(), resolve(false)), true);
    const stopWatchingSignal = signal && onAbort(signal, () => (end(), reject(signal.reason)));
    const leave = join(() => (end(), resolve(true)));
    deadlines.set(timer, deadline);
  });
}
