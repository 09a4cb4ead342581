import { AsyncResource } from 'node:async_hooks';
import { defer, isObservable, mergeMap, Observable, observable, of } from 'rxjs';
import type { LockHandle } from '../../../core/src/index.js';
import type { Invocation } from './invocation.js';
import { type LockedCall, refuseGenerator } from './locked-call.js';
import { relayUntilUnsubscribed, runAsObservable, toObservable } from './run-as-observable.js';

/**
 * Holds the lock until the method's promise settles, or longer if it resolves to an Observable.
 *
 * It avoids `async`, which would create more promises. Each one is a measurable cost while
 * `AsyncLocalStorage` is in use.
 */
export function runAsPromise(invocation: Invocation): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const call = invocation.begin();
    let started = false;
    const held: Promise<unknown> = call.withLock((handle) => {
      started = true;
      return Promise.resolve(invocation.proceed()).then((result) => {
        if (!call.hasLock || result === undefined) return result;
        if (!isObservable(result)) return refuseGenerator(result, call.plan.label);
        call.markAsStream();
        return new Promise((release) =>
          resolve(keepLockForSubscriber(result, { call, handle, held, release })),
        );
      });
    });
    if (!call.plan.fallback) held.then(resolve, reject);
    else held.then(resolve, (error) => (started ? reject(error) : resolve(call.recover(error))));
  });
}

interface Acquisition {
  readonly call: LockedCall;
  readonly handle: LockHandle | undefined;
  /** Settles after the release. */
  readonly held: Promise<unknown>;
  readonly release: (after?: Promise<void>) => void;
}

/**
 * Keeps the method's lock for the first subscriber in this turn of the event loop, so that nobody
 * enters between the method and its stream. The lock is then released, because nobody may ever
 * subscribe. Any other subscriber acquires it again.
 */
function keepLockForSubscriber(
  source: Observable<unknown>,
  acquisition: Acquisition,
): Observable<unknown> {
  const { call, handle, held, release } = acquisition;
  const scope = new AsyncResource('DistributedLock');
  let reserved = true;
  const releaseIfUnused = setImmediate(() => {
    reserved = false;
    release();
  });
  return new Observable((subscriber) => {
    if (!reserved) {
      return runAsObservable({ begin: () => call, proceed: () => source }).subscribe(subscriber);
    }
    reserved = false;
    clearImmediate(releaseIfUnused);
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
export function runAsPromiseOrObservable(invocation: Invocation): Promise<unknown> {
  const promise = runAsPromise(invocation);
  let subscribed = false;
  const asObservable = (): Observable<unknown> => {
    // A plain promise, whose failure is now reported to the subscriber.
    const outcome = promise.then();
    outcome.catch(() => undefined);
    return defer(() => {
      if (subscribed) return runAsObservable(invocation);
      subscribed = true;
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
