import { requestAspect } from '../aspect/wiring.js';
import { keepOutermost } from '../decorators/outermost.js';
import { returnKindOf, withReturnKind } from '../decorators/return-kind.js';
import { type Method, wrapMethod } from '../decorators/wrap-method.js';
import { annotate } from '../discovery/annotations.js';
import { type LeaderOptions, planElection } from './election-plan.js';
import { LeaderCall } from './leader-call.js';

/**
 * Runs the method only on the replica that leads the election, which the app joins at start-up.
 * If another replica leads, the call is skipped. It then gives `undefined`, or an empty stream if
 * the method is a generator or is declared to return an Observable. If nobody leads, it waits.
 *
 * The next leader waits for the call to end. For work that must stop when the term ends, use
 * `@WhileLeader`. For work that must not miss a tick, use `@DistributedCron`.
 *
 * @param election - The election's name. All methods with this name run on the same replica.
 * @throws `LockUsageError` at start-up, for a bad option, or if the method is also a job.
 * @throws `LockUnavailableError` from a call, if Redis did not answer or nobody was elected.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { LeaderOnly } from 'nestjs-rlock';
 *
 * @Injectable()
 * export class Outbox {
 *   @LeaderOnly('outbox')
 *   async compact() {}
 * }
 * ```
 */
export function LeaderOnly(election: string, options: LeaderOptions = {}): MethodDecorator {
  return (target, property, descriptor) => {
    wrapMethod('@LeaderOnly', [target, property, descriptor], (method, label) => {
      const plan = planElection(election, options, label);
      const returnKind = returnKindOf(target, property, method);
      requestAspect(target);
      annotate(target, property, { label, connection: plan.connection, election: plan });

      const wrapAgain = (inner: Method): Method =>
        withReturnKind(returnKind, function leaderOnly(...args) {
          return new LeaderCall(plan, this, () => inner.apply(this, args)).run(returnKind);
        });
      const wrapper = wrapAgain(method);
      keepOutermost(target, property, { wrapper, wrapAgain });
      return wrapper;
    });
  };
}
