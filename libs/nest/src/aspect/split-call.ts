// A method whose lock has been put outermost has two wrappers, with other decorators between them.
// Those may change the arguments, call the method later or again, or stop waiting for it. So the
// inner wrapper still sees to it that the method never runs without its lock, or beside itself.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { LockBusyError, type LockHandle } from '../../../core/src/index.js';
import { currentHandles } from '../../../core/src/internal.js';
import { callLockOf, type WithLock } from './call-lock.js';
import type { LockPlan } from './lock-plan.js';
import type { CallLock } from './locked-call.js';

const STILL_RUNNING =
  'A decorator above the lock has called the method again, while its last run goes on';

interface OuterCall {
  readonly self: unknown;
  readonly handle: LockHandle;
  /** The runs of the method that have not ended. */
  readonly running: Set<Promise<void>>;
  hasRun: boolean;
}

/** Joins the two wrappers of one method. */
export class SplitCalls {
  /** The outer calls that hold their lock, by its name, oldest first. */
  private readonly open = new Map<string, Map<LockHandle, OuterCall>>();

  constructor(private readonly plan: Pick<LockPlan, 'kind'>) {}

  /** Keeps the lock for a method that runs on after its caller has been answered, as after a time-out. */
  readonly outer = (lock: CallLock, self: unknown): CallLock => {
    const { name } = lock;
    return callLockOf(
      name,
      (options, work) =>
        new Promise((resolve, reject) => {
          const held = lock.withLock(options, (handle) => {
            const call: OuterCall = { self, handle: handle!, running: new Set(), hasRun: false };
            const calls = this.open.get(name) ?? new Map<LockHandle, OuterCall>();
            this.open.set(name, calls.set(call.handle, call));
            const outcome = work(handle);
            return outcome.finally(async () => {
              if (call.running.size > 0) resolve(outcome);
              while (call.running.size > 0) await Promise.all(call.running);
              calls.delete(call.handle);
              if (calls.size === 0) this.open.delete(name);
            });
          });
          held.then(resolve, reject);
        }),
    );
  };

  /** Uses the lock of its outer call, if that has the same name and is still held. */
  readonly inner = (lock: CallLock, self: unknown): CallLock => {
    const { name } = lock;
    const withLock: WithLock = (options, work) => {
      const call = this.outerCallOf(name, self);
      if (!call) return lock.withLock(options, work);
      if (call.running.size === 0 || this.plan.kind === 'read') return runInside(call, work);
      // An Observable that has just been unsubscribed from needs a moment to end.
      return nextTurn().then(() => {
        if (call.running.size > 0) throw new LockBusyError(name, 0, STILL_RUNNING);
        return withLock(options, work);
      });
    };
    return callLockOf(name, withLock);
  };

  private outerCallOf(name: string, self: unknown): OuterCall | undefined {
    const calls = this.open.get(name);
    if (!calls) return undefined;
    const inScope = [...currentHandles()].map((handle) => calls.get(handle)).find(Boolean);
    if (inScope && !inScope.hasRun) return inScope;
    // A decorator that queues its calls starts them in the async context of another one.
    const own = [...calls.values()].filter((it) => it.self === self && it.handle.isHeld);
    return own.find((it) => !it.hasRun) ?? inScope ?? own[0];
  }
}

function runInside<T>(call: OuterCall, work: (handle?: LockHandle) => Promise<T>): Promise<T> {
  let onEnd!: () => void;
  const ended = new Promise<void>((resolve) => (onEnd = resolve));
  call.hasRun = true;
  call.running.add(ended);
  // The work is given no handle, since only the outer call may release the lock.
  const run = async (): Promise<T> => call.handle.run(() => work(undefined));
  return run().finally(() => (call.running.delete(ended), onEnd()));
}
