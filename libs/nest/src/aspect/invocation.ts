import type { LockedCall } from './locked-call.js';

/** A call that has been made and has not started. */
export interface Invocation {
  /** Derives the key. Throws if there can be no lock. */
  begin(): LockedCall;
  /** Runs the method. */
  proceed(): unknown;
}
