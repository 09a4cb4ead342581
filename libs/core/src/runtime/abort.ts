import { ignore } from '../model/support.js';

// Many waiters often share one signal. A listener for each would cost quadratic time and raise
// Node's leak warning, so each signal gets a single listener.
const reactions = new WeakMap<AbortSignal, Set<() => void>>();

function react(this: AbortSignal): void {
  for (const reaction of reactions.get(this) ?? []) reaction();
}

/** Calls `reaction` when `signal` aborts, and gives the way to take that back. */
export function onAbort(signal: AbortSignal, reaction: () => void): () => void {
  const waiting = reactions.get(signal) ?? new Set();
  reactions.set(signal, waiting.add(reaction));
  signal.addEventListener('abort', react);
  return () => {
    if (waiting.delete(reaction) && waiting.size === 0) signal.removeEventListener('abort', react);
  };
}

/** Settles like `promise`, or rejects with the signal's reason if that comes first. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(signal.reason));
    void promise.then(resolve, reject).finally(stop);
    signal.throwIfAborted();
  });
}

/**
 * A controller that also aborts when `parent` does, and the way to end that. `AbortSignal.any`
 * leaks on Node 20 into a signal that outlives the call.
 */
export function childController(parent: AbortSignal | undefined): [AbortController, () => void] {
  const child = new AbortController();
  if (parent?.aborted) child.abort(parent.reason);
  return [child, parent ? onAbort(parent, () => child.abort(parent.reason)) : ignore];
}
