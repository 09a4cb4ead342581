import type { AsyncLocalStorage } from 'node:async_hooks';
import type { LockHandle } from '../../model/handle.js';
import type { Call } from '../call.js';
import type { Acquisition } from '../leases/acquisition.js';
import { scopeStorage } from './async-context.js';
import type { Frame, IsAwaitedBy } from './await-trace.js';

/** What a scope needs of its handle. */
export interface ScopeHandle extends LockHandle {
  readonly isReleased: boolean;
  readonly acquisitions: readonly Acquisition[];
  acquisitionOf(lockId: string): Acquisition | undefined;
}

/** The handles that the calling code runs inside, innermost first. */
export interface LockScope {
  readonly handle: ScopeHandle;
  outer: LockScope | undefined;
  /** The function that awaits the scope's work. Nothing if the work is a stream, which has none. */
  frame: Frame | undefined;
  /** The caller did not ask for this lock, so `currentLock` passes over it. */
  readonly isImplicit: boolean;
}

/** A call that is made inside a lock. */
export interface NestedCall extends Call {
  readonly scope: LockScope;
  readonly isAwaitedBy: IsAwaitedBy;
}

const storage = scopeStorage as AsyncLocalStorage<LockScope | undefined>;

export function currentScope(): LockScope | undefined {
  return skipReleased(storage.getStore());
}

/**
 * The handle of the innermost lock that the calling code runs inside, or `undefined` outside a lock.
 *
 * @example
 * ```ts
 * import { currentLock } from 'nestjs-rlock';
 *
 * await fetch('https://bank.example/pay', { signal: currentLock()?.signal ?? null });
 * ```
 */
export function currentLock(): LockHandle | undefined {
  let scope = currentScope();
  while (scope?.isImplicit) scope = skipReleased(scope.outer);
  return scope?.handle;
}

/** The handles that the calling code runs inside, innermost first. */
export function* currentHandles(): Generator<ScopeHandle> {
  for (let scope = currentScope(); scope; scope = skipReleased(scope.outer)) yield scope.handle;
}

/** A scope of `handle`, inside that of the calling code. */
export function openScope(handle: ScopeHandle, frame?: Frame, isImplicit = false): LockScope {
  const outer = currentScope();
  // A task that reschedules itself from inside a lock would otherwise grow the chain for ever.
  for (let scope = outer; scope; scope = scope.outer) scope.outer = skipReleased(scope.outer);
  return { handle, outer, frame, isImplicit };
}

export function runInScope<Argument, T>(
  scope: LockScope,
  work: (it: Argument) => T,
  argument?: Argument,
): T {
  return storage.run(scope, work, argument as Argument);
}

/** Runs one more part of the innermost scope's work, such as a step of a generator, and awaits it. */
export function awaitInScope<T>(work: () => Promise<T>): Promise<T> {
  const { handle, isImplicit } = storage.getStore()!;
  const frame = async (): Promise<T> =>
    await runInScope(openScope(handle, frame, isImplicit), work);
  return frame();
}

/**
 * The work of the innermost scope is an rxjs stream. Its operators wait for promises through
 * callbacks, of which the engine keeps no trace, so the scope's calls count as awaited.
 */
export function markScopeAsStream(): void {
  const scope = storage.getStore();
  if (scope) scope.frame = undefined;
}

/** The innermost scope of `handle`, from `innermost` outwards. */
export function scopeHolding(
  innermost: LockScope | undefined,
  handle: object | undefined,
): LockScope | undefined {
  let scope = innermost;
  while (scope && scope.handle !== handle) scope = scope.outer;
  return scope;
}

/** Whether the work of `holder` is waiting for this call. */
export async function isAwaitedFrom(
  holder: LockScope,
  { scope: innermost, isAwaitedBy }: NestedCall,
): Promise<boolean> {
  // A function that returns the call's promise begins to listen to it one microtask later.
  await Promise.resolve();
  // Inside a stream, the proof goes as far as the outermost scope that has a frame.
  let { frame } = innermost;
  for (let scope = innermost; scope !== holder && scope.outer; scope = scope.outer)
    frame = scope.outer.frame ?? frame;
  return !frame || isAwaitedBy(frame);
}

/** The innermost open acquisition of this lock that `matches`. */
export function findAcquisition(
  innermost: LockScope | undefined,
  lockId: string,
  matches: (acquisition: Acquisition) => boolean,
): Acquisition | undefined {
  for (let scope = skipReleased(innermost); scope; scope = skipReleased(scope.outer)) {
    const acquisition = scope.handle.acquisitionOf(lockId);
    if (acquisition && matches(acquisition)) return acquisition;
  }
  return undefined;
}

function skipReleased(innermost: LockScope | undefined): LockScope | undefined {
  let scope = innermost;
  while (scope?.handle.isReleased) scope = scope.outer;
  return scope;
}
