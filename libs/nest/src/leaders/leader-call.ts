import { isObservable } from 'rxjs';
import { LockBusyError, LockUnavailableError } from '../../../core/src/index.js';
import { type Election, messageOf } from '../../../core/src/internal.js';
import { callLockOf } from '../aspect/call-lock.js';
import type { Invocation } from '../aspect/invocation.js';
import { runnerFor } from '../aspect/lock-method.js';
import { LockedCall } from '../aspect/locked-call.js';
import { runAsObservable } from '../aspect/run-as-observable.js';
import { runAsPromiseOrObservable } from '../aspect/run-as-promise.js';
import { aspectOf } from '../aspect/wiring.js';
import type { ReturnKind } from '../decorators/return-kind.js';
import type { ElectionPlan } from './election-plan.js';

/** One call of a `@LeaderOnly` method. The term is its lock, which is busy if another replica leads. */
export class LeaderCall implements Invocation {
  constructor(
    private readonly plan: ElectionPlan,
    private readonly self: unknown,
    readonly proceed: () => unknown,
  ) {}

  run(kind: ReturnKind): unknown {
    const isAsync = kind === 'promise' || kind === 'observable' || kind === 'asyncGenerator';
    if (isAsync) return runnerFor(kind, this.plan.label)(this);
    const term = this.join().termForCaller;
    if (term) return this.following(term.include(this.proceed));
    if (term === null) return kind === 'generator' ? (function* () {})() : undefined;
    if (kind === 'unknown') return this.runLater();
    throw new LockUnavailableError(
      `${this.plan.label} did not run, because it is not yet known who leads, and it cannot wait for that. Declare it as "async"`,
    );
  }

  begin(): LockedCall {
    const { label, name } = this.plan;
    const election = this.join();
    const lock = callLockOf(name, (_options, work) =>
      election.whenDecided(work, () => {
        throw new LockBusyError(name, 0);
      }),
    );
    const plan = { label, options: {}, signal: undefined, fallback: () => undefined };
    return new LockedCall(plan, lock, this.self, []);
  }

  private join(): Election {
    return aspectOf(this.self, this.plan.label).tasks.joinNow(this.plan);
  }

  /** An Observable does its work only when it is subscribed to, which may be in another term. */
  private following(result: unknown): unknown {
    if (!isObservable(result)) return result;
    return runAsObservable(new LeaderCall(this.plan, this.self, () => result));
  }

  /** The caller may not expect a promise, and a rejection that nobody handles would end the process. */
  private runLater(): Promise<unknown> {
    const { warn } = aspectOf(this.self, this.plan.label).connections;
    const promise = runAsPromiseOrObservable(this);
    promise.catch((error: unknown) => warn(`${this.plan.label} failed: ${messageOf(error)}`));
    return promise;
  }
}
