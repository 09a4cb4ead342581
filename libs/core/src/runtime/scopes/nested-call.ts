import { LockUsageError } from '../../model/errors.js';
import type { Primitive } from '../../model/store.js';
import { printable } from '../../model/support.js';
import { timerOf } from '../../time/deadline-queue.js';
import { childController } from '../abort.js';
import type { AcquireRequest } from '../acquirer.js';
import type { Acquisition } from '../leases/acquisition.js';
import type { Runtime } from '../runtime.js';
import { isAwaitedFrom, runOutsideScope, scopeHolding } from './lock-scope.js';
import { Reentrancy } from './reentrancy.js';

export const NOT_REENTERED =
  'The calling scope holds it, and a call re-enters only while the holder awaits it, one call ' +
  'at a time. If the holder awaits this call through a library that hides that, such as Knex or ' +
  'p-limit, give the call reentrant: true. Otherwise give it a waitTime, so that it waits its turn';

/** Nothing announces that a promise has been awaited, so a waiting call looks again and again. */
const FIRST_LOOK_MS = 2;
const MAX_LOOK_MS = 250;
const EXPLAIN_AFTER_MS = 1000;
const NOW_AWAITED = Symbol('the holder has begun to await the call');

/**
 * A call for a lock that its scope holds. The scope says only where the call came from. Unless the
 * holder is also waiting for it, the two would run side by side, so it is then an ordinary caller.
 */
export class NestedCall {
  constructor(
    private readonly runtime: Runtime,
    private readonly wanted: Primitive,
    private readonly request: AcquireRequest,
  ) {}

  async run(): Promise<Acquisition | null> {
    const { wanted, request } = this;
    if (wanted.rules.hasSeveralHolders) {
      // It needs the holder's place only if it would otherwise wait for the holder.
      if (request.options.reentrant === false && wanted.limit !== 1) return this.acquire(request);
      const own = await this.acquire({ ...request, deadline: 0 });
      if (own) return own;
    }
    for (let hasWaited = false; ;) {
      const outer = request.options.reentrant ? this.outer : await this.outerIfAwaiting();
      if (outer?.isOpen) return this.reenter(outer);
      if (hasWaited) return this.giveUp();
      const outcome = await this.waitAsOrdinaryCaller();
      if (outcome && outcome !== NOW_AWAITED) return outcome;
      hasWaited = outcome === null;
    }
  }

  /** The scope's innermost acquisition of the lock, unless that has been released by now. */
  private get outer(): Acquisition | undefined {
    return this.runtime.acquirer.heldIn(this.request.scope, this.wanted);
  }

  private async outerIfAwaiting(): Promise<Acquisition | undefined> {
    const { scope, isAwaitedBy } = this.request;
    const { outer } = this;
    if (!outer) return undefined;
    const isAwaited = await isAwaitedFrom(scopeHolding(scope, outer.handle)!, scope!, isAwaitedBy!);
    return isAwaited && outer.isOpen ? outer : undefined;
  }

  private reenter(outer: Acquisition): Promise<Acquisition | null> | null {
    const { runtime, wanted, request } = this;
    const { reentrant } = request.options;
    const isStillAwaited = async (): Promise<boolean> =>
      reentrant ?? (await this.outerIfAwaiting()) === outer;
    if (reentrant !== false)
      return new Reentrancy(runtime, outer, wanted, request, isStillAwaited).run();
    if (request.options.waitMs === 0) return null;
    throw new LockUsageError(
      `Lock ${JSON.stringify(wanted.name)} is held by the calling scope, so with reentrant: false it would wait for itself`,
    );
  }

  private async waitAsOrdinaryCaller(): Promise<Acquisition | null | typeof NOW_AWAITED> {
    const { runtime, request } = this;
    const { deadlines, clock } = runtime;
    const [waiting, unlink] = childController(request.signal);
    const look = async (): Promise<void> => {
      if (await this.outerIfAwaiting()) return waiting.abort(NOW_AWAITED);
      if (waiting.signal.aborted || !this.outer) return;
      const waitedMs = clock.now() - request.askedAt;
      if (waitedMs >= EXPLAIN_AFTER_MS) this.explain('is waiting for');
      deadlines.set(timer, clock.now() + Math.min(Math.max(waitedMs, FIRST_LOOK_MS), MAX_LOOK_MS));
    };
    const timer = timerOf(() => void look(), false);
    deadlines.set(timer, clock.now() + FIRST_LOOK_MS);
    try {
      return await this.acquire({ ...request, signal: waiting.signal });
    } catch (error) {
      if (error === NOW_AWAITED) return NOW_AWAITED;
      throw error;
    } finally {
      waiting.abort(NOW_AWAITED);
      deadlines.cancel(timer);
      unlink();
    }
  }

  /** `tryLock`, `onBusy` and an HTTP answer all hide the error that would explain it. */
  private giveUp(): null {
    const { askedAt, options } = this.request;
    const isLastTry = this.runtime.clock.now() >= askedAt + options.waitMs;
    if (isLastTry && this.outer) this.explain('did not get');
    return null;
  }

  private explain(outcome: string): void {
    const { call, options, callerContext } = this.request;
    if (options.reentrant === false) return;
    const caller = printable(call.label ?? 'A call');
    const message = `${caller} ${outcome} the lock ${JSON.stringify(this.wanted.name)}. ${NOT_REENTERED}.`;
    callerContext.runInAsyncScope(runOutsideScope, undefined, () =>
      this.runtime.throttledLog.warn(caller, message),
    );
  }

  private acquire(request: AcquireRequest): Promise<Acquisition | null> {
    return this.runtime.acquirer.acquireBy(this.wanted, this.wanted, request);
  }
}
