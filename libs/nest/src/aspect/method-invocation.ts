import type { Method } from '../decorators/wrap-method.js';
import type { Invocation } from './invocation.js';
import type { LockPlan } from './lock-plan.js';
import type { CallLock, LockedCall } from './locked-call.js';
import { aspectOf } from './wiring.js';

/** How one of a method's two wrappers takes its lock. See `SplitCalls`. */
export type Adapter = (lock: CallLock, self: unknown) => CallLock;

/** A class, so that a call allocates one object and no closure. */
export class MethodInvocation implements Invocation {
  constructor(
    private readonly plan: LockPlan,
    private readonly adapt: Adapter | undefined,
    private readonly method: Method,
    private readonly self: unknown,
    private readonly args: unknown[],
  ) {}

  begin(): LockedCall {
    const call = aspectOf(this.self, this.plan.label).begin(this.plan, this.self, this.args);
    return this.adapt ? call.through(this.adapt) : call;
  }

  proceed(): unknown {
    return this.method.apply(this.self, this.args);
  }
}
