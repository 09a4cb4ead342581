import type { LockHandle } from '../../model/handle.js';
import type { JobRun } from '../../model/jobs.js';
import { currentHandles } from '../../runtime/scopes/lock-scope.js';

export const runsByHandle = new WeakMap<LockHandle, JobRun>();

/**
 * The run of the job that the calling code is part of, or `undefined` outside a job.
 *
 * @example
 * ```ts
 * import { currentJob } from 'nestjs-rlock';
 *
 * function describeRun(): string {
 *   const { tick, attempt } = currentJob()!;
 *   return `${tick.toISOString()}, attempt ${attempt}`;
 * }
 * ```
 */
export function currentJob(): JobRun | undefined {
  for (const handle of currentHandles()) {
    const run = runsByHandle.get(handle);
    if (run) return run;
  }
  return undefined;
}
