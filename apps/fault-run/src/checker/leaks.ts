import type { Leftover } from '../history/entries.js';
import type { Evidence, Finding } from './evidence.js';

/** Of the longest kind, which records that an unwanted grant of permits was given back. */
const RECEIPT_LIFE_MS = 90_000;
/** Of a list of replicas. A fencing counter lapses a little sooner. */
const RECORD_LIFE_MS = 25 * 3_600_000;

/** A row is kept a little longer than its record, and until a whole second. */
const ROW_ROUNDING_MS = 1200;

/** The fields of a row that show a holder or a waiter. */
const IN_USE = ['holders', 'places', 'reservation', 'waits'];

/** What a run may leave for good, beside its jobs' records. */
export interface Kept {
  /** The names of its semaphores and latches. */
  readonly counts: ReadonlySet<string>;
  /** Whether some client would start again from 1 if a fencing counter lapsed. */
  readonly addsOneToTokens: boolean;
}

/** Once the callers have stopped, there is no subscription, and no key or row but those meant to stay. */
export function* checkLeaks(evidence: Evidence): Generator<Finding> {
  const counts = new Set(evidence.all('created').map(({ name }) => name));
  const sweep = evidence.all('swept').at(-1);
  if (!sweep) {
    yield { message: 'the servers were never searched for leftovers', entries: [] };
    return;
  }
  const kept = { counts, addsOneToTokens: sweep.addsOneToTokens ?? false };
  for (const leftover of sweep.leftovers.filter((found) => isLeak(found, kept))) {
    yield {
      message: `the ${leftover.type} ${leftover.name} was left behind`,
      entries: [{ ...sweep, leftovers: [leftover] }],
    };
  }
}

export function isLeak(leftover: Leftover, { counts, addsOneToTokens }: Kept): boolean {
  const { type, name, ttlMs = -1, hasReplicas, fields = [] } = leftover;
  const outlives = (lifeMs: number): boolean => ttlMs < 0 || ttlMs > lifeMs;
  if (type === 'channel') return true;
  if (type === 'row') {
    if (fields.some((field) => IN_USE.includes(field))) return true;
    if (fields.includes('job') || (fields.includes('count') && counts.has(name))) return false;
    return outlives(fields.includes('token') ? RECORD_LIFE_MS : RECEIPT_LIFE_MS + ROW_ROUNDING_MS);
  }
  if (name.startsWith('rlock:receipt:')) return outlives(RECEIPT_LIFE_MS);
  if (/^rlock:replicas(:\d+)?$/.test(name)) return !hasReplicas || outlives(RECORD_LIFE_MS);
  if (name.startsWith('redisson_lock_token:')) return !addsOneToTokens && outlives(RECORD_LIFE_MS);
  return !name.startsWith('rlock:job:') && !counts.has(name);
}
