// Permits with no owner. Only the receipt of an acquisition ties them to its claim.

import { GRANTED, NOT_HELD, RELEASED } from '../model/claim.js';
import type { Attempt, Claim, Release } from '../model/claim.js';
import { add, countOf, withReceipt } from './shared/counter.js';
import { type PermitRequest, takePermits } from './shared/permit-queue.js';
import type { LockRecord, Outcome } from './shared/record.js';
import { RECHECK_MS, undoLifeOf } from './shared/timing.js';

/** Marks the receipt that stops an attempt from running late, and its permits from returning twice. */
export const UNDONE = 'undone ';

export function attempt(
  record: LockRecord,
  request: PermitRequest & { receiptLifeMs: number },
  now: number,
): Outcome<Attempt> {
  const { owner } = request.claim;
  if (hasReceipt(record, UNDONE + owner))
    return [record, { granted: false, retryInMs: RECHECK_MS }];
  const [taken, refusal, wakes] = hasReceipt(record, owner)
    ? [record]
    : takePermits(record, request, now);
  if (refusal) return [taken, refusal, wakes];
  return [withReceipt(taken, owner, 1, now + request.receiptLifeMs), GRANTED, wakes];
}

/** Gives back what an attempt took, if its receipt or `wasGranted` says that it did. */
export function undo(
  record: LockRecord,
  {
    claim,
    wasGranted,
    receiptLifeMs,
  }: { claim: Claim; wasGranted: boolean; receiptLifeMs: number },
  now: number,
): Outcome<Release> {
  const { owner, permits } = claim;
  const marked = withReceipt(record, UNDONE + owner, 0, now + undoLifeOf(receiptLifeMs));
  const isTaken = !hasReceipt(record, UNDONE + owner) && (wasGranted || hasReceipt(record, owner));
  if (!isTaken) return [marked, NOT_HELD];
  const [returned, , wakes] = add(marked, permits);
  return [returned, RELEASED, wakes];
}

/** Takes every available permit, and says how many. */
export function drain(record: LockRecord): Outcome<number> {
  const count = countOf(record);
  return count > 0 ? [add(record, -count)[0], count] : [record, 0];
}

function hasReceipt({ receipts }: LockRecord, id: string): boolean {
  return receipts.some((it) => it.id === id);
}
