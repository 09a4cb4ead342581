// What every kind with leases does in the same way.

import { RELEASED } from '../../model/claim.js';
import type { Backlog, Claim, Handoff, Release, WaitMode } from '../../model/claim.js';
import type { Settings } from '../../model/settings.js';
import { type Holder, isAwaited, type LockRecord, Misuse, type Outcome } from './record.js';

export interface LockRequest {
  readonly kind: Holder['kind'];
  readonly claim: Claim;
  /** How many may hold a limiter. */
  readonly limit: number;
}

export interface AttemptRequest extends LockRequest {
  readonly mode: WaitMode;
  readonly backlog: Backlog;
  readonly fencing: Settings['fencing'];
}

export interface ReleaseRequest {
  readonly claim: Claim;
  readonly handoff: Handoff;
  readonly delayMs: number;
}

/** Kinds of one shape can share a name. */
export type Shape =
  'an exclusive lock' | 'a read-write lock' | 'a limiter' | 'a semaphore or a latch';

export function shapeOfKind(kind: Holder['kind']): Shape {
  if (kind === 'read' || kind === 'write') return 'a read-write lock';
  if (kind === 'permit') return 'a semaphore or a latch';
  return kind === 'limiter' ? 'a limiter' : 'an exclusive lock';
}

export function checkShape({ holders, reservation, count }: LockRecord, wanted: Shape): void {
  const kind = holders[0]?.kind ?? (reservation && 'reentrant') ?? (count && 'permit');
  if (!kind || shapeOfKind(kind) === wanted) return;
  throw new Misuse(`is in use as ${shapeOfKind(kind)}. Give each kind its own name.`);
}

export function holderOf({ holders }: LockRecord, { owner }: Claim): Holder | undefined {
  return holders.find((it) => it.owner === owner);
}

export function withHolder(
  record: LockRecord,
  { owner, label, leaseMs }: Claim,
  details: Pick<Holder, 'kind' | 'fencingToken' | 'permits'>,
  now: number,
): LockRecord {
  const holder = {
    owner,
    label,
    grantedAt: now,
    expiresAt: now + leaseMs,
    holdCount: 1,
    ...details,
  };
  return { ...record, holders: [...record.holders, holder] };
}

export function withoutHolder(record: LockRecord, holder: Holder): LockRecord {
  const holders = record.holders.filter((it) => it !== holder);
  return { ...record, holders, limit: holders.length > 0 ? record.limit : undefined };
}

/** Ends every hold and every turn. The caller wakes those who wait. */
export function free(record: LockRecord): LockRecord {
  return { ...record, holders: [], turns: [], reservation: undefined, isWatched: undefined };
}

function changeHolder(record: LockRecord, holder: Holder, changes: Partial<Holder>): LockRecord {
  const holders = record.holders.with(record.holders.indexOf(holder), { ...holder, ...changes });
  return { ...record, holders };
}

/** Makes the lease last until `until` at least. */
export function prolong(
  record: LockRecord,
  holder: Holder,
  until: number,
  changes: Partial<Holder> = {},
): LockRecord {
  return changeHolder(record, holder, { ...changes, expiresAt: Math.max(holder.expiresAt, until) });
}

/** Waiters sleep until the old lease ends, so they must look again. */
export function endLeaseAt(
  record: LockRecord,
  holder: Holder,
  expiresAt: number,
): Outcome<Release> {
  return [changeHolder(record, holder, { expiresAt }), RELEASED, isAwaited(record)];
}

/** How long until the next lease ends. */
export function untilNextEnd({ holders }: LockRecord, now: number): number {
  return holders.reduce((soonest, it) => Math.min(soonest, it.expiresAt - now), Infinity);
}

export function renew(
  record: LockRecord,
  { claim, leaseMs, holdCount }: { claim: Claim; leaseMs: number; holdCount: number },
  now: number,
): Outcome<boolean> {
  const holder = holderOf(record, claim);
  return holder ? [prolong(record, holder, now + leaseMs, { holdCount }), true] : [record, false];
}

/** Renews a claim that passes between local callers, and records the one that has it now. */
export function renewPassed(record: LockRecord, claim: Claim, now: number): LockRecord | undefined {
  const holder = holderOf(record, claim);
  return (
    holder && prolong(record, holder, now + claim.leaseMs, { label: claim.label, grantedAt: now })
  );
}

export function transfer(
  record: LockRecord,
  { from, to }: { from: Claim; to: Claim },
  now: number,
): Outcome<boolean> {
  const [former, own, expiresAt] = [holderOf(record, from), holderOf(record, to), now + to.leaseMs];
  if (own) return [prolong(record, own, expiresAt), true];
  if (!former) return [record, false];
  const transferred = changeHolder(record, former, { owner: to.owner, expiresAt, holdCount: 1 });
  return [transferred, true, expiresAt < former.expiresAt && isAwaited(record)];
}
