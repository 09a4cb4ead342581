// The read-write lock. A process has one place for its readers and one for its writers.

import { type Attempt, GRANTED, NOT_HELD, type Release, RELEASED } from '../model/claim.js';
import { clientOf } from '../model/owner.js';
import { checkShape, endLeaseAt, holderOf, prolong, withHolder } from './shared/holders.js';
import { withoutHolder } from './shared/holders.js';
import type { AttemptRequest, LockRequest, ReleaseRequest } from './shared/holders.js';
import { findPlace, keepPlace, leavePlace, placesOf } from './shared/places.js';
import { isAwaited, type LockRecord, type Outcome, type Place } from './shared/record.js';
import { HEARTBEAT_MS } from './shared/timing.js';

type Side = 'read' | 'write';

/** Admits a caller unless someone that it conflicts with holds, or has waited since before it came. */
export function attempt(
  record: LockRecord,
  request: AttemptRequest,
  now: number,
): Outcome<Attempt> {
  const { claim, mode, backlog } = request;
  const kind = request.kind as Side;
  const own = holderOf(record, claim);
  if (own) return [prolong(record, own, now + claim.leaseMs), GRANTED];
  checkShape(record, 'a read-write lock');
  const writer = record.holders.find((it) => it.kind === 'write');
  if (writer && writer.owner === claim.parentOwner)
    return [withHolder(record, claim, { kind }, now), GRANTED];

  const id = { kind, client: clientOf(claim.owner) };
  const queuedAt = findPlace(record, id)?.order;
  const place = { ...id, order: queuedAt ?? (kind === 'read' ? now - backlog.waitedMs : now) };
  // A writer that has just come is behind every place, even one of the same millisecond.
  const order = queuedAt === undefined && kind === 'write' ? Infinity : place.order;
  const holders = writer ? [writer] : kind === 'write' ? record.holders : [];
  const obstacles = holders.length > 0 ? holders : placesAhead(record, { ...id, order });
  if (obstacles.length === 0)
    return [withHolder(leavePlace(record, id), claim, { kind }, now), GRANTED];

  const until = obstacles.reduce((latest: number, it) => Math.max(latest, it.expiresAt), now);
  const refusal = { granted: false, retryInMs: Math.min(until - now, HEARTBEAT_MS) } as const;
  if (mode !== 'none') return [keepPlace(record, place, now), refusal];
  const [left, , wakes] = withdraw(record, request);
  return [left, refusal, wakes];
}

export function release(
  record: LockRecord,
  { claim, delayMs }: ReleaseRequest,
  now: number,
): Outcome<Release> {
  const holder = holderOf(record, claim);
  if (!holder) return [record, NOT_HELD];
  if (delayMs > 0) return endLeaseAt(record, holder, now + delayMs);
  const left = withoutHolder(record, holder);
  // A writer sleeps until the longest lease ends, so it must also hear if that is now a shorter one.
  const wasLongest = left.holders.every((it) => it.expiresAt < holder.expiresAt);
  return [left, RELEASED, (holder.kind === 'write' || wasLongest) && isAwaited(record)];
}

/** Gives up a process's place on one side, and wakes those that it held back. */
export function withdraw(record: LockRecord, { kind, claim }: LockRequest): Outcome<void> {
  const left = leavePlace(record, { kind: kind as Side, client: clientOf(claim.owner) });
  return [left, undefined, left !== record && isAwaited(left)];
}

/** Those that came earlier, and conflict with `own`. A writer wins a tie. */
function placesAhead(record: LockRecord, own: Omit<Place, 'expiresAt'>): Place[] {
  const rivals =
    own.kind === 'write' ? placesOf(record, 'read', 'write') : placesOf(record, 'write');
  const winsTie = ({ kind, client }: Place): boolean =>
    kind === 'write' && (own.kind === 'read' || client < own.client);
  return rivals.filter((it) => it.order < own.order || (it.order === own.order && winsTie(it)));
}
