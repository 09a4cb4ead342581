import { AsyncLocalStorage } from 'node:async_hooks';
import { isObservable, Observable, of, ReplaySubject } from 'rxjs';
import { type LockHandle, LockUsageError } from '../../../core/src/index.js';
import { markScopeAsStream } from '../../../core/src/internal.js';
import type { LockPlan } from './lock-plan.js';
import { type CallPlan, type LockedCall, refuseGenerator } from './locked-call.js';
import { lockForSubscriber, relay } from './run-as-observable.js';

/** The async context of one request under one `@LockRequest`. */
interface RouteScope {
  readonly plan: CallPlan;
  /** Nothing if the route's `condition` said that it needs no lock. */
  readonly handle: LockHandle | undefined;
  readonly request: unknown;
  readonly parent: RouteScope | undefined;
  /** The promises of the route's method, which the release waits for. */
  readonly handlers: unknown[];
  /** Whether the method may still start. */
  active: boolean;
}

const ROUTE_PLANS = Symbol('LockRequest');
const routeScopes = new AsyncLocalStorage<RouteScope>();

/** Records that `handler` wraps `method` under `plan`. The topmost decorator's lock comes first. */
export function addRoutePlan(plan: LockPlan, method: object, handler: object): void {
  Reflect.defineMetadata(ROUTE_PLANS, [plan, ...routePlansOf(method)], handler);
}

export function routePlansOf(handler: object): readonly LockPlan[] {
  return (Reflect.getMetadata(ROUTE_PLANS, handler) as LockPlan[] | undefined) ?? [];
}

/** The interceptor may be bound to a route several times, and must lock it once. */
export function isRouteLocked(plan: LockPlan, request: unknown): boolean {
  const scope = scopeOf(plan);
  return scope !== undefined && scope.request === request;
}

/**
 * Runs the rest of a route under the lock. A time-out or a disconnect does not stop a handler,
 * so the lock is held until the handler ends. An event stream ends when its client disconnects.
 */
export function lockRoute(
  call: LockedCall,
  route: { request: unknown; isEventStream: boolean; proceed: () => Observable<unknown> },
): Observable<unknown> {
  return new Observable((subscriber) => {
    const { plan } = call;
    const { request } = route;
    const parent = routeScopes.getStore();
    const toResponse = (body: unknown): Observable<unknown> =>
      isObservable(body) ? body : of(body);

    lockForSubscriber(call, subscriber, toResponse, async (handle) => {
      const scope: RouteScope = { plan, handle, request, parent, handlers: [], active: true };
      const stop = new ReplaySubject<void>(1);
      if (route.isEventStream) subscriber.add(() => stop.next());
      // With `onLost: 'return'`, a loss must not cut off the handler's response.
      const watched = plan.options.onLost === 'return' && !route.isEventStream ? undefined : handle;
      try {
        await routeScopes.run(scope, () => relay(route.proceed(), subscriber, watched, stop));
      } finally {
        scope.active = false;
        // An interceptor inside ours may have given up on a handler that still runs.
        await Promise.allSettled(scope.handlers);
      }
    });
  });
}

/** Runs a route's method, and only if the interceptor holds its lock. */
export function runHandler(plan: LockPlan, proceed: () => unknown): unknown {
  const scope = scopeOf(plan);
  if (!scope?.active) {
    throw new LockUsageError(
      `${plan.label} has @LockRequest, and was called outside its route's lock. Use ` +
        '@DistributedLock on a method that code calls, and put @LockRequest above any decorator ' +
        'that wraps the method without copying its metadata',
    );
  }
  const { handle } = scope;
  const run = async (): Promise<unknown> => {
    const result = refuseGenerator(await proceed(), plan.label);
    if (handle && isObservable(result)) markScopeAsStream();
    return result;
  };
  // In a scope of its own, where only the calls that it awaits re-enter.
  const handler = handle ? handle.run(run) : run();
  scope.handlers.push(handler);
  return handler;
}

function scopeOf(plan: LockPlan): RouteScope | undefined {
  let scope = routeScopes.getStore();
  while (scope && scope.plan !== plan) scope = scope.parent;
  return scope;
}
