// Permits under a lease, which return to their semaphore when it ends.

import { GRANTED, NOT_HELD, RELEASED } from '../model/claim.js';
import type { Attempt, Claim, Release } from '../model/claim.js';
import { add, countOf } from './shared/counter.js';
import { holderOf, prolong, untilNextEnd, withHolder, withoutHolder } from './shared/holders.js';
import { type PermitRequest, takePermits } from './shared/permit-queue.js';
import type { LockRecord, Outcome } from './shared/record.js';

export function attempt(record: LockRecord, request: PermitRequest, now: number): Outcome<Attempt> {
  const { claim } = request;
  const own = holderOf(record, claim);
  if (own) return [prolong(record, own, now + claim.leaseMs), GRANTED];
  const [taken, refusal, wakes] = takePermits(record, request, now);
  if (!refusal)
    return [
      withHolder(taken, claim, { kind: 'permit', permits: claim.permits }, now),
      GRANTED,
      wakes,
    ];
  const retryInMs = Math.max(1, Math.min(refusal.retryInMs, untilNextEnd(record, now)));
  return [taken, { ...refusal, retryInMs }, wakes];
}

export function release(record: LockRecord, claim: Claim): Outcome<Release> {
  const holder = holderOf(record, claim);
  if (!holder) return [record, NOT_HELD];
  const [returned, , wakes] = add(withoutHolder(record, holder), holder.permits!);
  return [returned, RELEASED, wakes];
}

export function acquiredIn(record: LockRecord): number {
  countOf(record);
  return record.holders.reduce((sum, { permits }) => sum + permits!, 0);
}

export function totalOf(record: LockRecord): number {
  return countOf(record) + acquiredIn(record);
}

export function setTotal(record: LockRecord, total: number): Outcome<number> {
  return add(record, total - totalOf(record));
}
