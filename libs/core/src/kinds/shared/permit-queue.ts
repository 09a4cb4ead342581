// Whose request for permits is served, in both semaphores.

import type { Claim, Refused, WaitMode } from '../../model/claim.js';
import { clientOf } from '../../model/owner.js';
import { add, countOf } from './counter.js';
import { isNext, joinQueue, leaveQueue, withoutLeftovers } from './fair-queue.js';
import { findPlace, keepPlace, leavePlace, offerTo, type PlaceId, placesOf } from './places.js';
import { isAwaited, type LockRecord, type Outcome } from './record.js';
import { RECHECK_MS, RESERVATION_MS } from './timing.js';

export interface PermitRequest {
  readonly claim: Claim;
  readonly mode: WaitMode;
  readonly isFair: boolean;
}

/** Takes the claim's permits from the count, or else answers with a refusal. */
export function takePermits(
  record: LockRecord,
  request: PermitRequest,
  now: number,
): Outcome<Refused | undefined> {
  const admit = request.isFair ? admitInOrder : admitInTurn;
  const [queued, retryInMs, wakes] = admit(record, request, now);
  if (retryInMs === undefined) return [add(queued, -request.claim.permits)[0], undefined, wakes];
  return [queued, { granted: false, retryInMs, hasNoCount: !record.count }, wakes];
}

/** Gives up a place, and wakes those that it held back. */
export function withdraw(
  record: LockRecord,
  request: Omit<PermitRequest, 'mode'>,
  now: number,
): Outcome<void> {
  const { claim, isFair } = request;
  const left = isFair ? leaveQueue(record, claim.owner, now) : leavePlace(record, placeOf(claim));
  const heldBack = isFair ? record.queue[0] === claim.owner : left !== record;
  return [left, undefined, heldBack && countOf(left) > 0 && isAwaited(left)];
}

/**
 * Processes take turns, and any request that fits is served. Permits that would serve an earlier
 * place are kept for it, for a short time.
 */
function admitInTurn(
  before: LockRecord,
  { claim, mode }: PermitRequest,
  now: number,
): Outcome<number | undefined> {
  const id = placeOf(claim);
  const others = placesOf(leavePlace(before, id), 'permits');
  const order = findPlace(before, id)?.order ?? (others.at(-1)?.order ?? 0) + 1;
  let [record, left, retryInMs] = [before, countOf(before), RECHECK_MS];
  for (const other of others) {
    if (other.order >= order || other.permits! > left) continue;
    [record, left, retryInMs] = [
      offerTo(record, other, now),
      left - other.permits!,
      RESERVATION_MS,
    ];
  }
  if (left >= claim.permits) return [leavePlace(record, id), undefined];
  return [
    mode === 'none' ? leavePlace(record, id) : keepPlace(record, { ...id, order }, now),
    retryInMs,
  ];
}

/** Only the first in the queue is served. */
function admitInOrder(
  before: LockRecord,
  { claim, mode }: PermitRequest,
  now: number,
): Outcome<number | undefined> {
  const { owner, permits } = claim;
  const count = countOf(before);
  const tidied = mode === 'none' ? before : withoutLeftovers(before, owner, now);
  const isServed = isNext(tidied, owner) && count >= permits;
  const record = (isServed || mode === 'none' ? leaveQueue : joinQueue)(tidied, owner, now);
  const [first = owner] = record.queue;
  const nextMayFit =
    first !== owner && first !== before.queue[0] && count > (isServed ? permits : 0);
  return [record, isServed ? undefined : RECHECK_MS, nextMayFit];
}

function placeOf({ owner, permits }: Claim): PlaceId {
  return { kind: 'permits', client: clientOf(owner), permits };
}
