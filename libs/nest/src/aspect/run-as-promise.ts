import { AsyncResource } from 'node:async_hooks';
import { defer, isObservable, mergeMap, Observable, observable, of } from 'rxjs';
import type { LockHandle } from '../../../core/src/index.js';
import { type Invocation, type LockedCall, refuseGenerator } from './locked-call.js';
import { relayUntilUnsubscribed, runAsObservable, toObservable } from './run-as-observable.js';

/** Holds the lock until the method's promise settles, or past that if it gives an Observable. */
export function runAsPromise(invocation: Invocation): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const call = invocation.begin();
    let entered = false;
    const held: Promise<unknown> = call.hold((handle) => {
      entered = true;
      return Promise.resolve(invocation.proceed()).then((result) => {
        if (!handle) return result;
        if (!isObservable(result)) return refuseGenerator(result, call.plan.label);
        return new Promise((release) => resolve(handOver(result, { call, handle, held, release })));
      });
    });
    held.then(resolve, (error: unknown) =>
      entered ? reject(error) : resolve(call.recover(error)),
    );
  });
}

interface OpenHold {
  readonly call: LockedCall;
  readonly handle: LockHandle;
  /** Settles after the release. */
  readonly held: Promise<unknown>;
  readonly release: (after?: Promise<void>) => void;
}

/**
 * Keeps the method's hold for a subscriber that comes in this turn of the event loop, so that
 * nobody enters between the method and its stream. It cannot wait longer for one that may never
 * come, so any other subscriber acquires anew.
 */
function handOver(source: Observable<unknown>, hold: OpenHold): Observable<unknown> {
  const { call, handle, held, release } = hold;
  const scope = new AsyncResource('DistributedLock');
  let kept = true;
  const lapse = setImmediate(() => {
    kept = false;
    release();
  });
  return new Observable((subscriber) => {
    if (!kept) {
      return runAsObservable({ begin: () => call, proceed: () => source }).subscribe(subscriber);
    }
    kept = false;
    clearImmediate(lapse);
    release(scope.runInAsyncScope(() => relayUntilUnsubscribed(source, subscriber, handle)));
    held.then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
    return undefined;
  });
}

/**
 * For a method that does not declare what it returns: a promise that can also be subscribed to.
 * The first subscriber follows the call that has started, and each later one makes its own.
 */
export function runAsEither(invocation: Invocation): Promise<unknown> {
  const promise = runAsPromise(invocation);
  let followed = false;
  const asObservable = (): Observable<unknown> => {
    // A plain promise, whose failure is now the subscriber's to hear.
    const outcome = promise.then();
    outcome.catch(() => undefined);
    return defer(() => {
      if (followed) return runAsObservable(invocation);
      followed = true;
      return defer(() => outcome).pipe(mergeMap(toObservable));
    });
  };
  const delegate =
    (name: 'pipe' | 'subscribe' | 'forEach' | 'toPromise') =>
    (...args: unknown[]): unknown => {
      const stream = asObservable();
      return Reflect.apply(stream[name], stream, args);
    };
  return Object.assign(promise, {
    pipe: delegate('pipe'),
    subscribe: delegate('subscribe'),
    forEach: delegate('forEach'),
    toPromise: delegate('toPromise'),
    // `from()` takes promises too, and then must not run the method again for a second subscriber.
    [observable]: () =>
      defer(() => promise.then()).pipe(
        mergeMap((result) => (isObservable(result) ? result : of(result))),
      ),
  });
}
