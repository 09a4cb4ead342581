// A record has no timers. What has lapsed is dropped whenever the record is used.

import { clientOf } from '../../model/owner.js';
import type { RecordedWait } from '../../model/recorded-waits.js';
import type { LockRecord } from './record.js';
import { WAITER_LIFE_MS } from './timing.js';

interface Expiring {
  /** Never, if it has none. */
  readonly expiresAt?: number | undefined;
}

const endOf = ({ expiresAt = Infinity }: Expiring): number => expiresAt;
const endOfWait = ({ reportedAt }: RecordedWait): number => reportedAt + WAITER_LIFE_MS;

/** When the first part of a record lapses, and when the last does. */
export function lifeOf(record: LockRecord): { first: number; last: number } {
  const life = { first: Infinity, last: record.job ? Infinity : -Infinity };
  const include = (end: number): void => {
    life.first = Math.min(life.first, end);
    life.last = Math.max(life.last, end);
  };
  const { holders, places, receipts, reservation, token, count, waits } = record;
  for (const list of [holders, places, receipts, [reservation, token, count]])
    for (const part of list) if (part) include(endOf(part));
  for (const wait of waits) include(endOfWait(wait));
  return life;
}

/** Gives the same object if nothing has lapsed. */
export function withoutLapsed(record: LockRecord, now: number): LockRecord {
  if (lifeOf(record).first > now) return record;
  const isLive = (part: Expiring): boolean => endOf(part) > now;
  const ifLive = <Part extends Expiring>(part?: Part): Part | undefined =>
    part && isLive(part) ? part : undefined;

  const count = ifLive(record.count);
  // Permits end with their semaphore, and return to it when their own lease ends.
  const holders = record.holders.filter((it) => isLive(it) && (count || !it.permits));
  const returned = record.holders.reduce(
    (sum, it) => sum + (isLive(it) ? 0 : (it.permits ?? 0)),
    0,
  );
  const reservation = ifLive(record.reservation);
  const isFree = holders.length === 0 && !reservation;
  const places = record.places.filter(isLive);
  const fairClients = new Set(places.filter((it) => it.kind === 'fair').map((it) => it.client));
  return {
    ...record,
    holders,
    places,
    queue: record.queue.filter((owner) => fairClients.has(clientOf(owner))),
    turns: isFree ? [] : record.turns,
    // Those who lose their turns may sleep on, so the next release must still wake them.
    isWatched: (isFree && record.turns.length > 0) || record.isWatched,
    reservation,
    token: ifLive(record.token),
    limit: holders.length > 0 ? record.limit : undefined,
    count: count && { ...count, value: count.value + returned },
    receipts: record.receipts.filter(isLive),
    waits: record.waits.filter((it) => endOfWait(it) > now),
  };
}
