// The times that waiters keep to, in every store.

import { MAX_LATENESS_MS } from '../../model/claim.js';

/** A waiter that is queued in the store tries this often, to prove that it is alive. */
export const HEARTBEAT_MS = 1000;
/** A queued waiter that has been silent for this long is dropped. */
export const WAITER_LIFE_MS = 4500;
/** How often to look at what has no lease to wait for, in case a wake-up was lost. */
export const RECHECK_MS = 1000;
/** How long a released lock is kept for the process whose turn it is. Above the slowest poll. */
export const RESERVATION_MS = 250;

/** With `fencing: 'clock'`, the last token only has to outlast a step back of the clock. */
export const CLOCK_TOKEN_LIFE_MS = 86_400_000;

/** How long a receipt is kept: far longer than a change can be sent again. */
export function receiptLifeOf(commandTimeoutMs: number): number {
  return Math.max(30_000, 10 * commandTimeoutMs);
}

/** The release of plain permits is repeated while their attempt may arrive, so its receipt lasts longer. */
export function undoLifeOf(receiptLifeMs: number): number {
  return receiptLifeMs + MAX_LATENESS_MS;
}
