import { AsyncResource } from 'node:async_hooks';
import type { LockHandle } from '../../../core/src/index.js';
import type { Invocation } from './locked-call.js';

type Steps = AsyncGenerator<unknown, unknown, unknown>;

interface Entry {
  readonly handle: LockHandle | undefined;
  readonly scope: AsyncResource;
  readonly leave: () => void;
}

/** Holds the lock from the first `next()` until the generator ends or its consumer stops it. */
export async function* runAsGenerator(invocation: Invocation): Steps {
  const call = invocation.begin();
  let held!: Promise<void>;
  let entry: Entry;
  try {
    entry = await new Promise<Entry>((enter, fail) => {
      held = call.hold(
        (handle) =>
          new Promise((leave) => {
            enter({ handle, scope: new AsyncResource('DistributedLock'), leave });
          }),
      );
      held.catch(fail);
    });
  } catch (error) {
    return yield* ((await call.recover(error)) ?? []) as Steps;
  }

  let failed = false;
  try {
    return yield* inScope(entry, entry.scope.runInAsyncScope(() => invocation.proceed()) as Steps);
  } catch (error) {
    failed = true;
    throw error;
  } finally {
    entry.leave();
    // The method's own error comes before a loss.
    await (failed ? held.catch(() => undefined) : held);
  }
}

/** A generator resumes in its consumer's context, so each step is put back into the hold's. */
function inScope({ handle, scope }: Entry, steps: Steps): AsyncIterable<unknown, unknown> {
  const iterator: AsyncIterator<unknown, unknown, unknown> = {
    async next(value) {
      if (handle && !handle.isHeld) {
        await iterator.return?.();
        handle.assertHeld();
      }
      return scope.runInAsyncScope(() => steps.next(value));
    },
    return: (value) => scope.runInAsyncScope(() => steps.return(value)),
    throw: (error) => scope.runInAsyncScope(() => steps.throw(error)),
  };
  return { [Symbol.asyncIterator]: () => iterator };
}
