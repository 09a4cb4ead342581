/** By how much of its time a process's clock may differ from the store's. */
export const MAX_CLOCK_DRIFT = 0.01;

/**
 * Until when a lease that was sent at `sentAt` can be trusted. The drift allowance of 1% and 2 ms
 * covers clocks that run at different rates, Redis's rounding and a timer that fires a little late.
 */
export function trustedUntil(sentAt: number, leaseMs: number): number {
  return sentAt + leaseMs * (1 - MAX_CLOCK_DRIFT) - Math.min(2, leaseMs / 10);
}

/** A third of the way through, rounded down to a grid so that renewals share a command. */
export function renewalTime(startedAt: number, leaseMs: number): number {
  const step = leaseMs / 12;
  return (Math.floor(startedAt / step) + 4) * step;
}

/** When to ask whether the store still has a lease, however long that is: within 10 s. */
export function checkTime(askedAt: number): number {
  return renewalTime(askedAt, 30_000);
}
