// The processes that wait for a name. Each keeps its place by asking again within `WAITER_LIFE_MS`.

import type { LockRecord, Place } from './record.js';
import { RESERVATION_MS, WAITER_LIFE_MS } from './timing.js';

/** What tells one place from another. */
export type PlaceId = Pick<Place, 'kind' | 'client' | 'permits'>;

export function isSamePlace(a: PlaceId, b: PlaceId): boolean {
  return a.client === b.client && a.kind === b.kind && a.permits === b.permits;
}

/** Earliest first. */
export function placesOf({ places }: LockRecord, ...kinds: Place['kind'][]): Place[] {
  return places
    .filter(({ kind }) => kinds.includes(kind))
    .sort((a, b) => a.order - b.order || (a.client + a.kind < b.client + b.kind ? -1 : 1));
}

export function findPlace({ places }: LockRecord, id: PlaceId): Place | undefined {
  return places.find((it) => isSamePlace(it, id));
}

export function keepPlace(
  record: LockRecord,
  place: Omit<Place, 'expiresAt'>,
  now: number,
): LockRecord {
  return putPlace(record, { ...place, expiresAt: now + WAITER_LIFE_MS });
}

/** There is room for this process. If it does not come soon, it loses its place. */
export function offerTo(record: LockRecord, place: Place, now: number): LockRecord {
  const expiresAt = Math.min(place.expiresAt, now + RESERVATION_MS);
  return place.isOffered ? record : putPlace(record, { ...place, expiresAt, isOffered: true });
}

/** Gives the same object if there was no such place. */
export function leavePlace(record: LockRecord, id: PlaceId): LockRecord {
  const place = findPlace(record, id);
  return place ? { ...record, places: record.places.filter((it) => it !== place) } : record;
}

function putPlace(record: LockRecord, place: Place): LockRecord {
  const at = record.places.findIndex((it) => isSamePlace(it, place));
  return { ...record, places: at < 0 ? [...record.places, place] : record.places.with(at, place) };
}
