import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
} from '@nestjs/common';
import type { Observable } from 'rxjs';
import { LockUsageError, type RLock } from '../../../core/src/index.js';
import { lockOfKind } from '../../../core/src/internal.js';
import { BackgroundTasks } from '../discovery/background-tasks.js';
import { goodArguments, goodRequest } from '../http/good-input.js';
import { isEventStream } from '../http/is-event-stream.js';
import { checkedNames } from '../keys/checked-names.js';
import { LockConnections } from '../module/connections.js';
import { ROOT_CONNECTIONS } from '../module/tokens.js';
import type { LockPlan } from './lock-plan.js';
import { LockedCall } from './locked-call.js';
import { isRouteLocked, lockRoute, routePlansOf } from './locked-route.js';

/**
 * Acquires the locks for `@DistributedLock` and `@LockRequest`. The decorators bind it themselves,
 * so an app need not. On a route with no `@LockRequest` it does nothing.
 */
@Injectable()
export class DistributedLockInterceptor implements NestInterceptor {
  /** @internal */
  readonly connections: LockConnections;
  /** @internal */
  readonly tasks: BackgroundTasks;

  /** @internal */
  constructor(
    @Inject(ROOT_CONNECTIONS) connections: LockConnections,
    @Inject(BackgroundTasks) tasks: BackgroundTasks,
  ) {
    this.connections = connections;
    this.tasks = tasks;
  }

  /** Runs the rest of the route under each of its `@LockRequest` locks. Nest calls this. */
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const handler = context.getHandler();
    const request: unknown = context.getArgByIndex(0);
    const plans = routePlansOf(handler).filter((plan) => !isRouteLocked(plan, request));
    const lockEach = ([plan, ...inner]: readonly LockPlan[]): Observable<unknown> => {
      if (!plan) return next.handle();
      if (context.getType() !== 'http') {
        throw new LockUsageError(
          `${plan.label}: @LockRequest is for HTTP routes. Use @DistributedLock on this handler`,
        );
      }
      return lockRoute(this.begin(plan, undefined, [request], handler), {
        request,
        isEventStream: isEventStream(handler),
        proceed: () => lockEach(inner),
      });
    };
    return lockEach(plans);
  }

  /**
   * Decides which lock one call needs. `route` is the handler, if the plan is a `@LockRequest`'s.
   * @internal
   */
  begin(plan: LockPlan, self: unknown, args: readonly unknown[], route?: object): LockedCall {
    const needed = plan.condition ? plan.condition(self, args) : true;
    // A forgotten `return` must not switch the lock off.
    if (typeof needed !== 'boolean') {
      throw new LockUsageError(`${plan.label}: condition must return true or false`);
    }
    const lock = needed ? this.lockFor(plan, self, args, route) : undefined;
    return new LockedCall(plan, lock, self, args);
  }

  private lockFor(plan: LockPlan, self: unknown, args: readonly unknown[], route?: object): RLock {
    const { kind, limit } = plan;
    const locks = this.connections.get(plan.connection, plan.label);
    const wanted = checkedNames(plan, self, args, () =>
      route ? [goodRequest(args[0], route)] : goodArguments(self as object, plan.label, args),
    );
    if (typeof wanted !== 'string') {
      return locks.getMultiLock(...wanted.map((name) => lockOfKind(locks, kind, name)));
    }
    return limit ? locks.getLimiter(wanted, limit(self, args)) : lockOfKind(locks, kind, wanted);
  }
}
