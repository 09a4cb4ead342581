import {
  isObservable,
  Observable,
  of,
  ReplaySubject,
  type Subscriber,
  takeUntil,
  EMPTY,
} from 'rxjs';
import type { LockHandle } from '../../../core/src/index.js';
import type { Invocation } from './invocation.js';
import { type LockedCall, refuseGenerator } from './locked-call.js';

/** Each subscription acquires, runs the method, follows what it returns, and releases. */
export function runAsObservable(invocation: Invocation): Observable<unknown> {
  return new Observable((subscriber) => {
    const call = invocation.begin();
    lockForSubscriber(call, subscriber, toObservable, async (handle) => {
      const result = refuseGenerator(await invocation.proceed(), call.plan.label);
      await relayUntilUnsubscribed(toObservable(result), subscriber, handle);
    });
  });
}

/**
 * Runs `work` under the lock, and tells the subscriber how it ended only after the release, so
 * that `retry` and `concat` find the lock free. Unsubscribing cancels the wait.
 */
export function lockForSubscriber(
  call: LockedCall,
  subscriber: Subscriber<unknown>,
  fallbackToObservable: (fallback: unknown) => Observable<unknown>,
  work: (handle?: LockHandle) => Promise<void>,
): void {
  const cancel = new AbortController();
  let started = false;
  subscriber.add(() => {
    if (!started) cancel.abort();
  });
  call
    .withLock(async (handle) => {
      started = true;
      call.markAsStream();
      if (!subscriber.closed) await work(handle);
    }, cancel)
    .then(
      () => subscriber.complete(),
      async (error: unknown) => {
        if (started || subscriber.closed) throw error;
        fallbackToObservable(await call.recover(error)).subscribe(subscriber);
      },
    )
    .catch((error: unknown) => subscriber.error(error));
}

/** Passes values on until `source` ends, `stop` emits, or the lock is lost, which rejects. */
export function relay(
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  handle: LockHandle | undefined,
  stop = new ReplaySubject<void>(1),
): Promise<void> {
  return new Promise((resolve, reject) => {
    handle?.assertHeld();
    handle?.signal.addEventListener('abort', () => {
      reject(handle.signal.reason);
      stop.next();
    });
    source
      .pipe(takeUntil(stop))
      .subscribe({ next: (value) => subscriber.next(value), error: reject, complete: resolve });
  });
}

export function relayUntilUnsubscribed(
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  handle: LockHandle | undefined,
): Promise<void> {
  const stop = new ReplaySubject<void>(1);
  subscriber.add(() => {
    stop.next();
    // Release at once: after `firstValueFrom`, the caller may ask for the lock again in the next
    // microtask. There is no subscriber left to report a lost lock to, and the client logs it.
    handle?.[Symbol.asyncDispose]().then(undefined, () => undefined);
  });
  return relay(source, subscriber, handle, stop);
}

export function toObservable(result: unknown): Observable<unknown> {
  if (isObservable(result)) return result;
  return result === undefined ? EMPTY : of(result);
}
