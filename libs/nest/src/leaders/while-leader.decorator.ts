import type { LeaderTerm } from '../../../core/src/index.js';
import type { DecoratorOf } from '../decorators/wrap-method.js';
import { annotate } from '../discovery/annotations.js';
import { checkBackgroundMethod } from '../discovery/background-method.js';
import { type LeaderOptions, planElection } from './election-plan.js';

/**
 * Calls the method each time this replica is elected leader. The method gets the term, and must
 * return soon after `term.signal` aborts, since the next leader waits for that. If it returns an
 * Observable, that is unsubscribed then.
 *
 * If the method throws, the error is logged, the replica resigns, and it waits before it rejoins
 * the election: up to 1 s at first, and up to 30 s after repeated failures. If the method returns,
 * the replica stays the leader. The provider must be a singleton, and not in a lazy module.
 *
 * @param election - The election's name. All methods with this name run on the same replica.
 * @throws `LockUsageError` at start-up, for a bad option or a provider that is not a singleton.
 *
 * @example
 * ```ts
 * import { Injectable } from '@nestjs/common';
 * import { type LeaderTerm, WhileLeader } from 'nestjs-rlock';
 *
 * declare function publishNextBatch(fencingToken: number): Promise<void>;
 *
 * @Injectable()
 * export class Outbox {
 *   @WhileLeader('outbox')
 *   async relay({ signal, fencingToken }: LeaderTerm) {
 *     while (!signal.aborted) await publishNextBatch(fencingToken);
 *   }
 * }
 * ```
 */
export function WhileLeader<Method extends (term: LeaderTerm) => unknown>(
  election: string,
  options: LeaderOptions = {},
): DecoratorOf<Method, object> {
  return (target: object, property: string | symbol, descriptor: PropertyDescriptor) => {
    const label = checkBackgroundMethod('@WhileLeader', [target, property, descriptor]);
    const plan = planElection(election, options, label);
    annotate(target, property, {
      label,
      connection: plan.connection,
      election: plan,
      // Not sooner, since a `@LeaderOnly` call can begin a term while the app is still starting.
      createTask: ({ locks, invoke }) => ({
        start: () =>
          void locks.getLeaderElection(plan.name).whileLeader((term) => invoke(term.signal, term)),
      }),
    });
  };
}
