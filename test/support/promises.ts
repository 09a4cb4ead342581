import { once } from 'node:events';

/** A promise that a test settles by hand. */
export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}

/** The error of a promise that must reject. It may be awaited late with no unhandled rejection. */
export function failureOf(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    (value) => ({ didNotFail: value }),
    (error: unknown) => error,
  );
}

/** Says at any time whether `promise` has settled. */
export function watched<T>(promise: Promise<T>): Promise<T> & { isSettled: boolean } {
  const it = Object.assign(promise, { isSettled: false });
  const settle = () => (it.isSettled = true);
  promise.then(settle, settle);
  return it;
}

export async function aborted(signal: AbortSignal): Promise<unknown> {
  if (!signal.aborted) await once(signal, 'abort');
  return signal.reason;
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
