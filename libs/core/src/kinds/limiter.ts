// The limiter. Each process that waits is queued by the arrival of its earliest caller.

import { type Attempt, type Contention, GRANTED, NOT_HELD } from '../model/claim.js';
import { type Release, RELEASED } from '../model/claim.js';
import { clientOf } from '../model/owner.js';
import { MAX_CLOCK_DRIFT } from '../time/lease-times.js';
import { checkShape, endLeaseAt, holderOf, prolong, renewPassed } from './shared/holders.js';
import { untilNextEnd, withHolder, withoutHolder } from './shared/holders.js';
import type { AttemptRequest, LockRequest, ReleaseRequest } from './shared/holders.js';
import { findPlace, keepPlace, leavePlace, offerTo, placesOf } from './shared/places.js';
import type { LockRecord, Outcome, Place } from './shared/record.js';
import { HEARTBEAT_MS, RESERVATION_MS } from './shared/timing.js';

/** Grants if there is room for this caller, and for those of every process that came earlier. */
export function attempt(
  before: LockRecord,
  request: AttemptRequest,
  now: number,
): Outcome<Attempt> {
  const { claim, mode, limit, backlog } = request;
  const own = holderOf(before, claim);
  // The first run may have kept the process's place.
  const again = mode === 'none' ? GRANTED : { ...GRANTED, nextRetryInMs: 0 };
  if (own) return [prolong(before, own, now + claim.leaseMs), again];
  // It must not overtake an earlier caller of its own process, which has just been refused.
  if (backlog.previousOwner && !before.holders.some((it) => it.owner === backlog.previousOwner))
    return [before, { granted: false, retryInMs: 0 }];
  checkShape(before, 'a limiter');

  const id = { kind: 'limiter', client: clientOf(claim.owner) } as const;
  const others = placesOf(leavePlace(before, id), 'limiter');
  const arrival = arrivalOf(now, backlog.waitedMs, findPlace(before, id)?.order);
  const isGranted = before.holders.length + callersBefore(others, arrival) < limit;
  let record = isGranted
    ? { ...withHolder(before, claim, { kind: 'limiter' }, now), limit }
    : before;

  // After a grant, the place stands for the process's next caller.
  const nextArrival = backlog.nextWaitedMs === undefined ? undefined : now - backlog.nextWaitedMs;
  const order = mode === 'none' ? undefined : isGranted ? nextArrival : arrival;
  const callers = Math.max(backlog.count - (isGranted ? 1 : 0), 1);
  record =
    order === undefined
      ? leavePlace(record, id)
      : keepPlace(record, { ...id, order, limit, callers }, now);

  const ahead = callersBefore(others, order ?? Infinity);
  const [offered, , wasOffered] = offer(record, ahead > 0 ? others[0] : undefined, now);
  // The others sleep by the leases that they have seen, and this one may end before they look again.
  const wakes = wasOffered || (isGranted && others.length > 0 && claim.leaseMs < HEARTBEAT_MS);
  const held = record.holders.length;
  const pauseMs = held < limit ? RESERVATION_MS : HEARTBEAT_MS;
  const retryInMs = Math.min(pauseMs, Math.max(untilNextEnd(record, now), 1));
  if (!isGranted) return [offered, { granted: false, retryInMs }, wakes];
  if (order === undefined) return [offered, GRANTED, wakes];
  const nextRetryInMs = held + ahead < limit ? 0 : retryInMs;
  return [
    offered,
    { granted: true, nextRetryInMs, allowsLocalHandoff: others.length === 0 },
    wakes,
  ];
}

export function release(
  record: LockRecord,
  request: ReleaseRequest,
  now: number,
): Outcome<Release> {
  const { claim, handoff, delayMs } = request;
  const holder = holderOf(record, claim);
  if (!holder) return [record, NOT_HELD];
  if (delayMs > 0) return endLeaseAt(record, holder, now + delayMs);
  const left = withoutHolder(record, holder);
  // The process's next attempt is right behind. It wakes whoever is earlier, and says when to try next.
  if (handoff === 'local') return [left, { held: true, retryInMs: Infinity }];
  const [offered, , wakes] = offer(left, placesOf(left, 'limiter')[0], now);
  return [offered, RELEASED, wakes];
}

/** It offers even if it had no place: a release may have left that to an attempt that was never sent. */
export function withdraw(record: LockRecord, { claim }: LockRequest, now: number): Outcome<void> {
  const left = leavePlace(record, { kind: 'limiter', client: clientOf(claim.owner) });
  return offer(left, placesOf(left, 'limiter')[0], now);
}

/** Renews a claim that passes between local callers, and says whether that may go on. */
export function confirm(
  record: LockRecord,
  { claim, limit }: LockRequest,
  now: number,
): Outcome<Contention | undefined> {
  const renewed = renewPassed(record, claim, now);
  if (!renewed) return [record, undefined];
  const isAlone = placesOf(record, 'limiter').every((it) => it.client === clientOf(claim.owner));
  return [renewed, isAlone && record.holders.length <= limit ? 'nobody' : 'outsiders'];
}

/** Wakes the process if there is room for it. */
function offer(record: LockRecord, place: Place | undefined, now: number): Outcome<void> {
  const offered =
    place && record.holders.length < place.limit! ? offerTo(record, place, now) : record;
  return [offered, undefined, offered !== record];
}

function callersBefore(places: readonly Place[], arrival: number): number {
  return places.reduce((sum, it) => sum + (it.order < arrival ? it.callers! : 0), 0);
}

/** On slow clocks, two callers that came together would each find the other earlier, for ever. */
function arrivalOf(now: number, waitedMs: number, recorded = Infinity): number {
  const arrival = now - waitedMs;
  return arrival - recorded <= waitedMs * MAX_CLOCK_DRIFT ? Math.min(arrival, recorded) : arrival;
}
