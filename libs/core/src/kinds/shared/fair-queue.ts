// The queue of the fair lock and the fair semaphores, which has every waiter in arrival order.

import type { Claim } from '../../model/claim.js';
import { clientOf } from '../../model/owner.js';
import { holderOf } from './holders.js';
import { keepPlace, leavePlace } from './places.js';
import { type LockRecord, Misuse, type Outcome } from './record.js';

/** Each grant rewrites the queue, so it cannot be much longer. */
const MAX_FAIR_WAITERS = 10_000;

export function joinQueue(record: LockRecord, owner: string, now: number): LockRecord {
  const isQueued = record.queue.includes(owner);
  if (!isQueued && record.queue.length >= MAX_FAIR_WAITERS) {
    throw new Misuse(`has ${MAX_FAIR_WAITERS} waiters, the most that a fair queue takes`);
  }
  return withQueue(record, isQueued ? record.queue : [...record.queue, owner], owner, now);
}

/** Queues a waiter that is behind another in its process, unless it has been served by now. */
export function enqueue(record: LockRecord, claim: Claim, now: number): Outcome<void> {
  return [holderOf(record, claim) ? record : joinQueue(record, claim.owner, now), undefined];
}

export function leaveQueue(record: LockRecord, owner: string, now: number): LockRecord {
  const at = record.queue.indexOf(owner);
  return at < 0 ? record : withQueue(record, record.queue.toSpliced(at, 1), owner, now);
}

/**
 * A process attempts for its earliest waiter, so an entry of its own ahead of that one is left over.
 * If that waiter has lost its entry, those that follow it go to the back too.
 */
export function withoutLeftovers(record: LockRecord, owner: string, now: number): LockRecord {
  const { queue } = record;
  const end = queue.includes(owner) ? queue.indexOf(owner) : queue.length;
  const isOwn = isOfSameClient(owner);
  if (!queue.slice(0, end).some(isOwn)) return record;
  const kept = queue.filter((other, at) => at >= end || !isOwn(other));
  return withQueue(record, kept, owner, now);
}

export function isNext({ queue }: LockRecord, owner: string): boolean {
  return (queue[0] ?? owner) === owner;
}

/** The process of `owner` has just been heard from. It keeps its place while it has an entry. */
function withQueue(
  record: LockRecord,
  queue: readonly string[],
  owner: string,
  now: number,
): LockRecord {
  const place = { kind: 'fair', client: clientOf(owner), order: 0 } as const;
  const waits = queue.some(isOfSameClient(owner));
  return waits
    ? keepPlace({ ...record, queue }, place, now)
    : leavePlace({ ...record, queue }, place);
}

function isOfSameClient(owner: string): (other: string) => boolean {
  const prefix = `${clientOf(owner)}:`;
  return (other) => other.startsWith(prefix);
}
