import { AsyncResource } from 'node:async_hooks';
import { defer, isObservable, mergeMap, Observable, observable, of } from 'rxjs';
import type { LockHandle } from '../../../core/src/index.js';
import { ignore, type KeepLock } from '../../../core/src/internal.js';
import type { Invocation } from './invocation.js';
import { type LockedCall, refuseGenerator } from './locked-call.js';
import { relayUntilUnsubscribed, runAsObservable, toObservable } from './run-as-observable.js';

/**
 * Holds the lock until the method's promise settles, or longer if it resolves to an Observable.
 *
 * It makes no promise of its own unless it must. Each one is a measurable cost while
 * `AsyncLocalStorage` is in use.
 */
export function runAsPromise(invocation: Invocation): Promise<unknown> {
  try {
    const call = invocation.begin();
    let started = false;
    const work = (): unknown => {
      started = true;
      return invocation.proceed();
    };
    const held = call.withLock(work, undefined, (result, handle, releaseAfter) => {
      if (!isObservable(result)) refuseGenerator(result, call.plan.label);
      call.markAsStream();
      return keepLockForSubscriber(result as Observable<unknown>, call, handle, releaseAfter);
    });
    if (!call.plan.fallback) return held;
    return held.catch((error: unknown) => (started ? Promise.reject(error) : call.recover(error)));
  } catch (error) {
    return Promise.reject(error);
  }
}

/**
 * Keeps the method's lock for the first subscriber in this turn of the event loop, so that nobody
 * enters between the method and its stream. The lock is then released, because nobody may ever
 * subscribe. Any other subscriber acquires it again.
 */
function keepLockForSubscriber(
  source: Observable<unknown>,
  call: LockedCall,
  handle: LockHandle | undefined,
  releaseAfter: Parameters<KeepLock>[2],
): Observable<unknown> {
  let release!: (after?: Promise<void>) => void;
  const held = releaseAfter(new Promise((resolve) => (release = resolve)));
  // Only a subscriber can be told of a failure.
  held.catch(ignore);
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
