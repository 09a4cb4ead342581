import { newName, type Arena } from './arena.js';
import type { Side } from './owners.js';

interface Twin {
  call(method: string, ...args: number[]): Promise<unknown>;
  /** Waits until a pending call is asleep. */
  untilWaiting(): Promise<void>;
}

/** A new semaphore or latch as each language sees it. Their methods have the same names. */
export function twins(
  arena: Arena,
  getter: 'getSemaphore' | 'getCountDownLatch',
): Record<Side, Twin> {
  const name = newName();
  const theirs = arena.java().get(getter, name);
  const ours = arena.node()[getter](name);
  return {
    Java: { call: (...call) => theirs.call(...call), untilWaiting: () => theirs.untilParked() },
    Node: {
      call: (method, ...args) => Reflect.get(ours, method).apply(ours, args),
      untilWaiting: () => arena.untilNodeListens(name),
    },
  };
}
