/**
 * Until when a lease that was sent at `sentAt` can be trusted. The allowance of 1% and 2 ms covers
 * clocks that run at different rates, Redis's rounding and a timer that rings a little late.
 */
export function trustedUntil(sentAt: number, leaseMs: number): number {
  return sentAt + leaseMs * 0.99 - Math.min(2, leaseMs / 10);
}

/** A third of the way through, rounded down to a grid so that renewals fall together. */
export function renewalTime(sentAt: number, leaseMs: number): number {
  const step = leaseMs / 12;
  return (Math.floor(sentAt / step) + 4) * step;
}
