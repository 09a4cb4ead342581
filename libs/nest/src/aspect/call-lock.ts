import type { LockHandle, WithLockOptions } from '../../../core/src/index.js';
import { isLazyResult, type KeepLock } from '../../../core/src/internal.js';
import type { CallLock, Work } from './locked-call.js';

export type WithLock = <T>(
  options: WithLockOptions,
  work: (handle?: LockHandle) => Promise<T>,
) => Promise<T>;

/**
 * For what is not one of the client's own locks, and so knows no `keepLock`. Here the work lasts as
 * long as its stream, and the caller is answered early.
 */
export function callLockOf(name: string, withLock: WithLock): CallLock {
  return {
    name,
    withLock: <T>(options: WithLockOptions, work: Work<T>, keepLock?: KeepLock) =>
      new Promise<T>((resolve, reject) => {
        const held: Promise<unknown> = withLock(options, async (handle) => {
          const result = await work(handle);
          if (!keepLock || !isLazyResult(result)) return result;
          let stream: Promise<void> | undefined;
          resolve(keepLock(result, handle, (rest) => ((stream = rest), held)) as T);
          return stream;
        });
        (held as Promise<T>).then(resolve, reject);
      }),
  };
}
