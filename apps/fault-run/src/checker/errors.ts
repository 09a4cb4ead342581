import type { Evidence, Finding } from './evidence.js';

/** `LockUsageError` is not among them, because the workers make no call that deserves it. */
const EXPECTED = new Set(['LockBusyError', 'LockLostError', 'LockUnavailableError']);

/** Nothing goes unhandled, and a call fails only as busy, lost or unavailable. */
export function* checkErrors(evidence: Evidence): Generator<Finding> {
  for (const entry of evidence.all('unhandled')) {
    yield { message: `${entry.by} had an unhandled error`, entries: [entry] };
  }
  for (const entry of evidence.all('rejected')) {
    if (EXPECTED.has(entry.error)) continue;
    yield { message: `${entry.by} ${entry.caller} failed with ${entry.error}`, entries: [entry] };
  }
}
