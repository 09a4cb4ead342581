import type { DeadlockCycle } from './deadlocks.js';
import type { LockLostError } from './errors.js';
import type { LockKind } from './inspection.js';
import type { JobRunner } from './jobs.js';

/** What every event says of the call that it belongs to. */
export interface LockCall {
  /** The same in every event of one call, and unique within the client. */
  readonly id: number;
  /** The name of the lock or job. An election's lock is `rlock:leader:<name>`. */
  readonly name: string;
  /** A `'job'` is one attempt at a tick, and a `'leader'` is one term. */
  readonly kind: LockKind | 'multi' | 'permit' | 'job' | 'leader';
  /** `Class.method` of a decorated call, the `label` option, or the name of a job or election. */
  readonly label: string | undefined;
}

/**
 * One step of a call. Its wait ends with `acquired`, `busy` or `failed`. After `acquired` comes
 * `released` or `lost`, never both. `deadlock` can come during a wait, and `renewalFailed` while the
 * lock is held. A `released` event has `detached` if the lock was passed to a ticket.
 *
 * `ticksDropped` and `runLost` belong to a job and to no call. Each is emitted on one replica.
 */
export type LockEvent = LockCall &
  (
    | { readonly type: 'acquired'; readonly waitedMs: number; readonly reentered: boolean }
    | { readonly type: 'busy'; readonly waitedMs: number }
    | { readonly type: 'failed'; readonly waitedMs: number; readonly error: unknown }
    | { readonly type: 'released'; readonly heldMs: number; readonly detached?: boolean }
    | { readonly type: 'lost'; readonly heldMs: number; readonly error: LockLostError }
    | { readonly type: 'renewalFailed'; readonly error: unknown }
    | { readonly type: 'deadlock'; readonly cycle: DeadlockCycle }
    | {
        readonly type: 'ticksDropped';
        readonly reason: 'overlap' | 'missed';
        /** The first of them. */
        readonly tick: Date;
        /** 1,000 stands for that many or more. */
        readonly count: number;
      }
    | { readonly type: 'runLost'; readonly run: JobRunner }
  );

/** Gets the events of every call, in the caller's async context where there is one. */
export interface LockObserver {
  /** An error thrown here is logged, and never reaches a locked call. */
  onEvent(event: LockEvent): void;
  /**
   * Surrounds the work of a locked call, so that a tracer can make its span the active one.
   * @internal
   */
  around?<T>(call: LockCall, work: () => T): T;
}
