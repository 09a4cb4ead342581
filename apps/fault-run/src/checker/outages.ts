import { TIMER_ROUNDING_MS, type Evidence, type Finding } from './evidence.js';
import { ENDED_BY_CLOSING } from './shutdowns.js';

/** Redis answered these calls, but too slowly for their lease. That is no outage. */
const LEASE_TOO_SHORT = /than its lease of|could not keep .* on a lease of/;

/** With `outageTimeout`, no wait fails as unavailable before that or its `waitTime` has passed. */
export function* checkOutages(evidence: Evidence): Generator<Finding> {
  const timeouts = new Map(
    evidence.all('started').map((start) => [start.by, start.outageTimeoutMs]),
  );
  for (const failure of evidence.all('waitFailed')) {
    const { by, caller, at, askedAt, waitTimeMs = Infinity } = failure;
    const leftMs = askedAt + Math.min(waitTimeMs, timeouts.get(by) ?? 0) - at;
    if (leftMs <= TIMER_ROUNDING_MS || LEASE_TOO_SHORT.test(failure.message)) continue;
    const isClosing = (evidence.closingOf(by)?.at ?? Infinity) <= at;
    if (isClosing && ENDED_BY_CLOSING.test(failure.message)) continue;
    yield {
      message: `${by} ${caller} failed as unavailable with ${Math.round(leftMs)} ms left to wait`,
      entries: [failure],
    };
  }
}
