import { LockLostError } from '../model/errors.js';
import { ignore } from '../model/support.js';
import type { ScopeHandle } from '../runtime/scopes/lock-scope.js';

/** Nothing tells a generator that its consumer has dropped it. This many idle leases stand for that. */
const MAX_IDLE_LEASES = 10;

/**
 * For a locked generator that has yielded. Logs and calls `onDropped` if it is not resumed for very
 * long, unless the returned function is called first. A fixed lease ends by itself.
 */
export function watchIdle(
  handle: ScopeHandle,
  label: string,
  onDropped: (error: LockLostError) => void,
): () => void {
  const { lease, renewMs } = handle.acquisitions[0]!;
  const { deadlines, settings } = lease.services;
  const maxIdleMs = renewMs * MAX_IDLE_LEASES;
  if (maxIdleMs === 0) return ignore;
  const timer = deadlines.after(maxIdleMs, () => {
    const error = new LockLostError(
      handle.name,
      `${label} was not asked for its next value for ${maxIdleMs} ms. Call return() on a generator that you do not finish, or raise watchdogTimeout`,
    );
    settings.logger.warn(error.message);
    onDropped(error);
  });
  return () => deadlines.cancel(timer);
}
