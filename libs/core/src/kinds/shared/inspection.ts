import type { LockHolder, LockInspection, LockKind } from '../../model/inspection.js';
import { partyOf } from '../../model/owner.js';
import { checkShape, free, shapeOfKind } from './holders.js';
import { placesOf } from './places.js';
import { type Holder, type LockRecord, Misuse, type Outcome } from './record.js';

/** Describes whatever lock has this name. `kind` stands in if nobody holds it. */
export function inspect(
  record: LockRecord,
  { name, kind }: { name: string; kind: LockKind },
  now: number,
): Outcome<Omit<LockInspection, 'listeners'>> {
  if (record.count) throw new Misuse('is in use as a semaphore or a latch, and not as a lock.');
  const { reservation, turns, queue, limit } = record;
  const holders = record.holders.map((it) => describe(name, it, now));
  const reservedMs = reservation ? Math.floor(reservation.expiresAt - now) : -2;
  const waiters = [
    // A fair waiter may take turns too. It is listed with its own queue.
    ...[reservation?.client, ...turns].filter((it) => it && !it.includes(':')),
    ...queue,
    ...placesOf(record, 'limiter').map(({ client }) => client),
    ...placesOf(record, 'read', 'write').map((it) => `${it.client}:${it.kind}`),
  ] as string[];
  const inspection = {
    name,
    kind: (holders.find((it) => it.kind === 'write') ?? holders[0])?.kind ?? kind,
    locked: holders.length > 0 || reservation !== undefined,
    remainingLeaseMs: holders.reduce((ms, it) => Math.max(ms, it.remainingLeaseMs), reservedMs),
    holders,
    waiters: waiters.map(partyOf),
    ...(limit && { limit }),
  };
  return [record, inspection];
}

/** Frees the lock if one of the `seen` owners still has it, so that a repeat spares the next holder. */
export function force(
  record: LockRecord,
  { kind, seen }: { kind: LockKind; seen: readonly string[] },
): Outcome<boolean> {
  checkShape(record, shapeOfKind(kind));
  const { holders, reservation } = record;
  const isWritten = holders.some((it) => it.kind === 'write');
  const isOtherSide = (kind === 'read' && isWritten) || (kind === 'write' && !isWritten);
  const isSame =
    holders.some(({ owner }) => seen.includes(owner)) || (reservation && seen.length === 0);
  if (isOtherSide || !isSame) return [record, false];
  const freed = { ...free(record), limit: undefined };
  // Those who wait in the holder's own process have no place, so it always wakes.
  return [freed, true, true];
}

function describe(name: string, holder: Holder, now: number): LockHolder {
  const { owner, kind, label, grantedAt, expiresAt, holdCount, fencingToken } = holder;
  return {
    name,
    ...partyOf(owner),
    kind: kind as LockKind,
    ...(label && { label }),
    ageMs: Math.max(0, Math.floor(now - grantedAt)),
    holdCount,
    remainingLeaseMs: Math.floor(expiresAt - now),
    ...(fencingToken && { fencingToken }),
  };
}
