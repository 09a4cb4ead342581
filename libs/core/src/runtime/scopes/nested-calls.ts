import { LockUsageError } from '../../model/errors.js';
import { hasSeveralSlots } from '../../model/kind-rules.js';
import type { Primitive } from '../../model/store.js';
import { printable } from '../../model/support.js';
import { timerOf } from '../../time/deadline-queue.js';
import { childController } from '../abort.js';
import type { Acquisition } from '../leases/acquisition.js';
import type { ThrottledLog } from '../throttled-log.js';
import { runInContextOf } from './async-context.js';
import { isAwaitedFrom, type NestedCall, scopeHolding } from './lock-scope.js';
import { Reentrancy, type ReentrancyServices, START_AGAIN } from './reentrancy.js';

export const NOT_REENTERED =
  'The calling scope holds it, and a call re-enters only while the holder awaits it, one call ' +
  'at a time. If the holder awaits this call through a library that hides that, such as Knex or ' +
  'p-limit, give the call reentrant: true. Otherwise give it a waitTime, so that it waits its turn';

/** Nothing announces that a promise has been awaited, so a waiting call looks again and again. */
const FIRST_LOOK_MS = 2;
const MAX_LOOK_MS = 250;
const EXPLAIN_AFTER_MS = 1000;
const NOW_AWAITED = Symbol('the holder has begun to await the call');

interface Dependencies extends ReentrancyServices {
  readonly throttledLog: ThrottledLog;
}

/**
 * Calls that are made inside a lock. The scope says only where a call came from. Unless the holder
 * is also waiting for it, the two would run side by side, so it is then an ordinary caller.
 */
export class NestedCalls {
  constructor(private readonly dependencies: Dependencies) {}

  /** Gives `null` if it stayed busy. */
  acquire(wanted: Primitive, call: NestedCall): Promise<Acquisition | null> {
    if (this.outerOf(wanted, call)) return this.acquireHeld(wanted, call);
    return this.dependencies.acquirer.acquire(wanted, call);
  }

  private async acquireHeld(wanted: Primitive, call: NestedCall): Promise<Acquisition | null> {
    const { acquirer } = this.dependencies;
    const { reentrant } = call.options;
    if (hasSeveralSlots(wanted.rules)) {
      // It needs the holder's slot only if it would otherwise wait for the holder.
      if (reentrant === false && wanted.limit !== 1) return acquirer.acquire(wanted, call);
      const own = await acquirer.acquire(wanted, { ...call, deadline: 0 });
      if (own) return own;
    }
    for (let hasWaited = false; ;) {
      const outer = reentrant
        ? this.outerOf(wanted, call)
        : await this.outerIfAwaiting(wanted, call);
      if (outer?.isOpen) return this.reenter(outer, wanted, call);
      if (hasWaited) return this.giveUp(wanted, call);
      const outcome = await this.waitAsOrdinaryCaller(wanted, call);
      if (outcome && outcome !== NOW_AWAITED) return outcome;
      hasWaited = outcome === null;
    }
  }

  /** The scope's innermost acquisition of the lock, unless that has been released by now. */
  private outerOf(wanted: Primitive, { scope }: NestedCall): Acquisition | undefined {
    return this.dependencies.acquirer.heldIn(scope, wanted);
  }

  private async outerIfAwaiting(
    wanted: Primitive,
    call: NestedCall,
  ): Promise<Acquisition | undefined> {
    const outer = this.outerOf(wanted, call);
    if (!outer) return undefined;
    const isAwaited = await isAwaitedFrom(scopeHolding(call.scope, outer.handle)!, call);
    return isAwaited && outer.isOpen ? outer : undefined;
  }

  private async reenter(
    outer: Acquisition,
    wanted: Primitive,
    call: NestedCall,
  ): Promise<Acquisition | null> {
    const { reentrant, waitMs } = call.options;
    if (reentrant === false) {
      if (waitMs === 0) return null;
      throw new LockUsageError(
        `Lock ${JSON.stringify(wanted.name)} is held by the calling scope, so with reentrant: false it would wait for itself`,
      );
    }
    const isStillAwaited = async (): Promise<boolean> =>
      reentrant ?? (await this.outerIfAwaiting(wanted, call)) === outer;
    const outcome = await new Reentrancy(this.dependencies, outer, wanted, call).run(
      isStillAwaited,
    );
    return outcome === START_AGAIN ? this.acquire(wanted, call) : outcome;
  }

  private async waitAsOrdinaryCaller(
    wanted: Primitive,
    call: NestedCall,
  ): Promise<Acquisition | null | typeof NOW_AWAITED> {
    const { acquirer, deadlines } = this.dependencies;
    const { clock } = deadlines;
    const [waiting, unlink] = childController(call.signal);
    const look = async (): Promise<void> => {
      if (await this.outerIfAwaiting(wanted, call)) return waiting.abort(NOW_AWAITED);
      if (waiting.signal.aborted || !this.outerOf(wanted, call)) return;
      const waitedMs = clock.now() - call.askedAt;
      if (waitedMs >= EXPLAIN_AFTER_MS) this.explain('is waiting for', wanted, call);
      deadlines.set(timer, clock.now() + Math.min(Math.max(waitedMs, FIRST_LOOK_MS), MAX_LOOK_MS));
    };
    const timer = timerOf(() => void look(), false);
    deadlines.set(timer, clock.now() + FIRST_LOOK_MS);
    try {
      return await acquirer.acquire(wanted, { ...call, signal: waiting.signal });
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
  private giveUp(wanted: Primitive, call: NestedCall): null {
    const isLastTry = this.dependencies.deadlines.clock.now() >= call.askedAt + call.options.waitMs;
    if (isLastTry && this.outerOf(wanted, call)) this.explain('did not get', wanted, call);
    return null;
  }

  private explain(outcome: string, { name }: Primitive, call: NestedCall): void {
    if (call.options.reentrant === false) return;
    const caller = printable(call.label ?? 'A call');
    const message = `${caller} ${outcome} the lock ${JSON.stringify(name)}. ${NOT_REENTERED}.`;
    runInContextOf(call, () => this.dependencies.throttledLog.warn(caller, message));
  }
}
