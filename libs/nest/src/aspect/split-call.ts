// A method whose lock has been put outermost has two wrappers, with other decorators between them.
// Those may change the arguments, call the method later, or stop waiting for it. So the inner
// wrapper still sees to it that the method never runs without its lock.

import type { LockHandle } from '../../../core/src/index.js';
import { currentHandles } from '../../../core/src/internal.js';
import type { CallLock, CallPlan } from './locked-call.js';

interface OuterCall {
  readonly plan: CallPlan;
  /** The runs of the method that have not ended. */
  readonly running: Set<Promise<unknown>>;
}

const outerCalls = new WeakMap<LockHandle, OuterCall>();

/** Keeps the lock for a method that runs on after its caller has been answered, as after a time-out. */
export function asOuterCall(lock: CallLock, plan: CallPlan): CallLock {
  return {
    name: lock.name,
    withLock: (options, work) =>
      new Promise((resolve, reject) => {
        const held = lock.withLock(options, (handle) => {
          const running = new Set<Promise<unknown>>();
          outerCalls.set(handle!, { plan, running });
          const outcome = work(handle);
          return outcome.finally(async () => {
            if (running.size > 0) resolve(outcome);
            while (running.size > 0) await Promise.allSettled(running);
            outerCalls.delete(handle!);
          });
        });
        held.then(resolve, reject);
      }),
  };
}

/** Uses the lock of its outer call, if that has the same name and is still held. */
export function asInnerCall(lock: CallLock, plan: CallPlan): CallLock {
  return {
    name: lock.name,
    withLock(options, work) {
      const handle = [...currentHandles()].find((it) => outerCalls.get(it)?.plan === plan);
      if (handle?.name !== lock.name) return lock.withLock(options, work);
      const { running } = outerCalls.get(handle)!;
      let onEnd!: () => void;
      const ended = new Promise<void>((resolve) => (onEnd = resolve));
      running.add(ended);
      // The work is given no handle, since only the outer call may release the lock.
      const run = async (): ReturnType<typeof work> => handle.run(() => work(undefined));
      return run().finally(() => (running.delete(ended), onEnd()));
    },
  };
}
