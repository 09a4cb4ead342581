import type { LockHandle } from 'nestjs-rlock/core';
import { onTestFinished } from 'vitest';
import { range } from './promises.js';

/** With the clock stopped, nothing wakes such a client. An attempt in flight would stop a hand-off. */
export const NEVER_WOKEN = { wakeUp: 'poll' } as const;

/** No confirmation gets old, and no turn ends, however busy the machine is. Gives a way to restart. */
export function stopClock(): () => void {
  const stoppedAt = performance.now();
  performance.now = () => stoppedAt;
  const restart = () => void Reflect.deleteProperty(performance, 'now');
  onTestFinished(restart);
  return restart;
}

/**
 * Queues 30 callers, and gives the handle of the eleventh, which is in the first caller's turn if
 * the clock is stopped. `tokens` has the token of each caller that has entered so far.
 */
export async function untilMidTurn<Handle extends LockHandle>(lock: { lock(): Promise<Handle> }) {
  const tokens: number[] = [];
  const enter = async () => {
    const handle = await lock.lock();
    tokens.push(handle.fencingToken!);
    return handle;
  };
  const visit = async () => (await enter()).unlock();
  const earlier = Promise.all(range(10).map(visit));
  const held = enter();
  const later = Promise.allSettled(range(19).map(visit));
  await earlier;
  return { holder: await held, tokens, later };
}
