import type { AsyncResource } from 'node:async_hooks';
import type { LockCall } from '../model/events.js';
import type { ResolvedOptions } from '../model/settings.js';

/** One call for a lock, with its options turned into times by the client's clock. */
export interface Call extends LockCall {
  readonly options: ResolvedOptions;
  readonly askedAt: number;
  readonly deadline: number;
  readonly signal: AbortSignal | undefined;
  /** The first lease. */
  readonly leaseMs: number;
  /** The lease to renew with, or 0. */
  readonly renewMs: number;
  /** The caller's async context, in which its listeners and log lines run. */
  readonly context: AsyncResource;
  /** Whether it is made inside a lock, whose holder may go on while the client is closing. */
  readonly isInsideLock: boolean;
}
