// The fair lock. It shares its name with the reentrant lock, so the two exclude each other.

import { type Attempt, GRANTED, NOT_HELD, type Release, RELEASED } from '../model/claim.js';
import { clientOf } from '../model/owner.js';
import { takenUntil, withTurn } from './reentrant.js';
import { isNext, joinQueue, leaveQueue, withoutLeftovers } from './shared/fair-queue.js';
import { checkShape, endLeaseAt, free, holderOf, prolong, withHolder } from './shared/holders.js';
import type { AttemptRequest, LockRequest, ReleaseRequest } from './shared/holders.js';
import { findPlace } from './shared/places.js';
import { isAwaited, type LockRecord, type Outcome } from './shared/record.js';
import { HEARTBEAT_MS } from './shared/timing.js';

/** Grants the lock if it is free and nobody is ahead. Only a caller that waits stays in the queue. */
export function attempt(
  before: LockRecord,
  { claim, mode }: AttemptRequest,
  now: number,
): Outcome<Attempt> {
  const { owner } = claim;
  const own = holderOf(before, claim);
  if (own) return [prolong(before, own, now + claim.leaseMs), GRANTED];
  checkShape(before, 'an exclusive lock');
  let record = mode === 'none' ? before : withoutLeftovers(before, owner, now);
  const freeAt = takenUntil(record, owner);
  if (!freeAt && (record.reservation || isNext(record, owner))) {
    const taken = { ...leaveQueue(record, owner, now), reservation: undefined };
    return [withHolder(taken, claim, { kind: 'fair' }, now), GRANTED];
  }
  // Callers that use this name as a reentrant lock take turns, and give the head of the queue one.
  if (freeAt && record.holders[0]?.kind !== 'fair' && isNext(record, owner))
    record = withTurn(record, owner, mode);
  record = (mode === 'none' ? leaveQueue : joinQueue)(record, owner, now);
  const [first] = record.queue;
  const until = freeAt ?? findPlace(record, { kind: 'fair', client: clientOf(first!) })!.expiresAt;
  const retryInMs = Math.min(until - now, HEARTBEAT_MS);
  return [record, { granted: false, retryInMs }, hasNewHead(before, record)];
}

/** Ends the owner's hold or wait. */
export function release(
  record: LockRecord,
  { claim, delayMs }: ReleaseRequest,
  now: number,
): Outcome<Release> {
  const holder = holderOf(record, claim);
  if (holder && delayMs > 0) return endLeaseAt(record, holder, now + delayMs);
  const left = leaveQueue(record, claim.owner, now);
  if (holder || record.reservation?.client === claim.owner)
    return [free(left), holder ? RELEASED : NOT_HELD, isAwaited(left)];
  return [withTurn(left, claim.owner, 'none'), NOT_HELD, hasNewHead(record, left)];
}

export function withdraw(
  record: LockRecord,
  { claim }: LockRequest,
  now: number,
): Outcome<unknown> {
  return release(record, { claim, handoff: 'none', delayMs: 0 }, now);
}

/** The new head must look even while the lock is held, since its lease may have been cut short. */
function hasNewHead(before: LockRecord, after: LockRecord): boolean {
  return before.queue.length > 0 && after.queue.length > 0 && before.queue[0] !== after.queue[0];
}
