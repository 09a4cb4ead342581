import { AsyncLocalStorage } from 'node:async_hooks';
import type { LockHandle } from '../model/handle.js';
import type { Entry } from './entry.js';

export interface Scoped extends LockHandle {
  readonly entries: readonly Entry[];
  readonly isReleased: boolean;
}

/** The handles that the calling code runs inside, innermost first. */
export interface Scope {
  readonly handle: Scoped;
  outer: Scope | undefined;
}

const storage = new AsyncLocalStorage<Scope | undefined>();

export function currentScope(): Scope | undefined {
  return live(storage.getStore());
}

/** The innermost handle of the calling scope, if it is inside a lock that is not yet released. */
export function currentLock(): LockHandle | undefined {
  return currentScope()?.handle;
}

export function runInScope<Handle extends Scoped, T>(
  handle: Handle,
  work: (handle: Handle) => T,
): T {
  const outer = currentScope();
  // A task that reschedules itself from inside a lock would otherwise grow the chain for ever.
  for (let scope = outer; scope; scope = scope.outer) scope.outer = live(scope.outer);
  return storage.run({ handle, outer }, work, handle);
}

/** For users' listeners, which our timers call from whichever scope happened to start them. */
export function runOutsideScope(work: () => void): void {
  storage.run(undefined, work);
}

/** The innermost open entry of `scope` that `matches`. */
export function findEntry(
  innermost: Scope | undefined,
  matches: (entry: Entry) => boolean,
): Entry | undefined {
  for (let scope = live(innermost); scope; scope = live(scope.outer)) {
    const entry = scope.handle.entries.find(matches);
    if (entry) return entry;
  }
  return undefined;
}

function live(innermost: Scope | undefined): Scope | undefined {
  let scope = innermost;
  while (scope?.handle.isReleased) scope = scope.outer;
  return scope;
}
