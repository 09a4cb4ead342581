// The count-down latch. One that is at 0 has no count, and passing it takes nothing.

import { type Attempt, GRANTED, type WaitMode } from '../model/claim.js';
import { add, countOf, remove } from './shared/counter.js';
import type { LockRecord, Outcome } from './shared/record.js';
import { RECHECK_MS } from './shared/timing.js';

export function attempt(record: LockRecord, mode: WaitMode): Outcome<Attempt> {
  if (countOf(record) <= 0) return [record, GRANTED];
  const watched = mode === 'none' ? record : ({ ...record, isWatched: true } as const);
  return [watched, { granted: false, retryInMs: RECHECK_MS }];
}

export function countDown(record: LockRecord): Outcome<number> {
  return countOf(record) > 1 ? add(record, -1) : remove(record);
}
