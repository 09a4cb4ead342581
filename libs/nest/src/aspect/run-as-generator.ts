import { AsyncResource } from 'node:async_hooks';
import type { LockLostError } from '../../../core/src/index.js';
import { awaitInScope, currentHandles, type ScopeHandle } from '../../../core/src/internal.js';
import { ignore, watchIdle } from '../../../core/src/internal.js';
import type { Invocation } from './invocation.js';

type Steps = AsyncGenerator<unknown, unknown, unknown>;
type Step = ReturnType<Steps['next']>;

/** A lock that stays held until `release` is called. */
interface Acquisition {
  readonly handle: ScopeHandle | undefined;
  readonly scope: AsyncResource;
  readonly release: () => void;
  /** Releases as work that threw does, so that `releaseOnError` applies. */
  readonly fail: (error: unknown) => void;
}

/** Holds the lock from the first `next()` until the generator ends or its consumer stops it. */
export async function* runAsGenerator(invocation: Invocation): Steps {
  const call = invocation.begin();
  let held!: Promise<void>;
  let acquisition: Acquisition;
  try {
    acquisition = await new Promise<Acquisition>((resolve, reject) => {
      held = call.withLock(
        () =>
          new Promise<void>((release, fail) => {
            const [handle] = call.hasLock ? currentHandles() : [];
            resolve({ handle, scope: new AsyncResource('DistributedLock'), release, fail });
          }),
      );
      // With `resolve` as its listener, a holder that awaits this call can be traced.
      held.then(resolve as () => void, reject);
    });
  } catch (error) {
    return yield* ((await call.recover(error)) ?? []) as Steps;
  }

  let failed = false;
  try {
    // Another decorator may have put the generator in a promise.
    const steps = await acquisition.scope.runInAsyncScope(() => invocation.proceed());
    return yield* new LockedSteps(steps as Steps, acquisition, call.plan.label);
  } catch (error) {
    failed = true;
    acquisition.fail(error);
    throw error;
  } finally {
    acquisition.release();
    // The method's own error takes precedence over a lost lock.
    await (failed ? held.catch(ignore) : held);
  }
}

/** A generator resumes in its consumer's context, so each step is put back into the lock's. */
class LockedSteps implements AsyncIterableIterator<unknown, unknown, unknown> {
  private stopWatching = ignore;
  private dropped: LockLostError | undefined;

  constructor(
    private readonly steps: Steps,
    private readonly acquisition: Acquisition,
    private readonly label: string,
  ) {}

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(value: unknown): Step {
    const { handle } = this.acquisition;
    if (this.dropped) throw this.dropped;
    if (handle && !handle.isHeld) {
      await this.return(undefined);
      handle.assertHeld();
    }
    return this.take(() => this.steps.next(value));
  }

  return(value: unknown): Step {
    return this.take(() => this.steps.return(value));
  }

  throw(error: unknown): Step {
    return this.take(() => this.steps.throw(error));
  }

  private async take(step: () => Step): Step {
    const { handle, scope } = this.acquisition;
    if (!handle) return scope.runInAsyncScope(step);
    this.stopWatching();
    const result = await scope.runInAsyncScope(() => awaitInScope(step));
    if (!result.done && !this.dropped)
      this.stopWatching = watchIdle(handle, this.label, (error) => this.onDropped(error));
    return result;
  }

  /** Its `finally` blocks run before the release. */
  private onDropped(error: LockLostError): void {
    this.dropped = error;
    void this.return(undefined).catch(ignore).then(this.acquisition.release);
  }
}
