import { AsyncLocalStorage } from 'node:async_hooks';
import { isObservable, Observable, of, ReplaySubject } from 'rxjs';
import { LockUsageError } from '../../../core/src/index.js';
import type { LockPlan } from './lock-plan.js';
import { type LockedCall, refuseGenerator } from './locked-call.js';
import { holdForSubscriber, relay } from './run-as-observable.js';

/** One request's stay inside one `@LockRequest`. */
interface Visit {
  readonly plan: LockPlan;
  readonly request: unknown;
  readonly outer: Visit | undefined;
  readonly handlers: unknown[];
  open: boolean;
}

const ROUTE_PLANS = Symbol('LockRequest');
const visits = new AsyncLocalStorage<Visit>();

/** Records that `handler` wraps `method` under `plan`. The topmost decorator's lock comes first. */
export function addRoutePlan(plan: LockPlan, method: object, handler: object): void {
  Reflect.defineMetadata(ROUTE_PLANS, [plan, ...routePlansOf(method)], handler);
}

export function routePlansOf(handler: object): readonly LockPlan[] {
  return (Reflect.getMetadata(ROUTE_PLANS, handler) as LockPlan[] | undefined) ?? [];
}

/** The interceptor may be bound to a route several times, and must lock it once. */
export function isInside(plan: LockPlan, request: unknown): boolean {
  const visit = visitOf(plan);
  return visit !== undefined && visit.request === request;
}

/**
 * Runs the rest of a route under the lock. A time-out or a disconnect stops no promise, so the
 * route is followed to its end, unless it is an event stream, which has no other.
 */
export function lockRoute(
  call: LockedCall,
  route: { request: unknown; isEventStream: boolean; proceed: () => Observable<unknown> },
): Observable<unknown> {
  return new Observable((subscriber) => {
    const { plan } = call;
    const { request } = route;
    const visit: Visit = { plan, request, outer: visits.getStore(), handlers: [], open: true };
    const toResponse = (body: unknown): Observable<unknown> =>
      isObservable(body) ? body : of(body);

    holdForSubscriber(call, subscriber, toResponse, async (handle) => {
      const stop = new ReplaySubject<void>(1);
      if (route.isEventStream) subscriber.add(() => stop.next());
      try {
        await visits.run(visit, () => relay(route.proceed(), subscriber, handle, stop));
      } finally {
        visit.open = false;
        // An interceptor inside ours may have given up on a handler that still runs.
        await Promise.allSettled(visit.handlers);
      }
    });
  });
}

/** Runs a route's method, and only if the interceptor holds its lock. */
export function runHandler(plan: LockPlan, proceed: () => unknown): unknown {
  const visit = visitOf(plan);
  if (!visit?.open) {
    throw new LockUsageError(
      `${plan.label} has @LockRequest, and was called outside its route's lock. Use ` +
        '@DistributedLock on a method that code calls, and put @LockRequest above any decorator ' +
        'that wraps the method without copying its metadata',
    );
  }
  const handler = Promise.resolve(proceed()).then((result) => refuseGenerator(result, plan.label));
  visit.handlers.push(handler);
  return handler;
}

function visitOf(plan: LockPlan): Visit | undefined {
  let visit = visits.getStore();
  while (visit && visit.plan !== plan) visit = visit.outer;
  return visit;
}
