import { AsyncLocalStorage, type AsyncResource } from 'node:async_hooks';

/** Has the calling code's `LockScope`. Only lock-scope.ts reads it. */
export const scopeStorage = new AsyncLocalStorage<object | undefined>();

/** For users' listeners, which must not re-enter the locks of the call that they hear about. */
export function runOutsideScope(work: () => void): void {
  scopeStorage.run(undefined, work);
}

/** For what a call's listeners and log lines need of its caller, such as a request id. */
export function runInContextOf({ context }: { context: AsyncResource }, work: () => void): void {
  context.runInAsyncScope(runOutsideScope, undefined, work);
}
