import type { Method } from '../decorators/wrap-method.js';
import type { LockPlan } from './lock-plan.js';
import type { LockedCall } from './locked-call.js';
import { asInnerCall, asOuterCall } from './split-call.js';
import { aspectOf } from './wiring.js';

/** A call that has been made and has not started. */
export interface Invocation {
  /** Derives the key. Throws if there can be no lock. */
  begin(): LockedCall;
  /** Runs the method. */
  proceed(): unknown;
}

/** A method has an inner and an outer wrapper if another decorator stands between them. */
export type Position = 'only' | 'inner' | 'outer';

/** A class, so that a call allocates one object and no closure. */
export class MethodInvocation implements Invocation {
  constructor(
    private readonly plan: LockPlan,
    private readonly position: Position,
    private readonly method: Method,
    private readonly self: unknown,
    private readonly args: unknown[],
  ) {}

  begin(): LockedCall {
    const call = aspectOf(this.self, this.plan.label).begin(this.plan, this.self, this.args);
    if (this.position === 'only') return call;
    return call.through(this.position === 'outer' ? asOuterCall : asInnerCall);
  }

  proceed(): unknown {
    return this.method.apply(this.self, this.args);
  }
}
