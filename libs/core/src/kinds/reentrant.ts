// The reentrant lock, and the fenced lock that is built on it. Processes that wait take turns.

import { type Attempt, type Contention, NOT_HELD, type Release } from '../model/claim.js';
import { RELEASED, type WaitMode } from '../model/claim.js';
import { clientOf } from '../model/owner.js';
import { checkShape, endLeaseAt, free, holderOf, prolong, renewPassed } from './shared/holders.js';
import { withHolder } from './shared/holders.js';
import type { AttemptRequest, LockRequest, ReleaseRequest } from './shared/holders.js';
import { isAwaited, type LockRecord, Misuse, type Outcome } from './shared/record.js';
import { CLOCK_TOKEN_LIFE_MS, RESERVATION_MS } from './shared/timing.js';

/** Grants the lock if it is free, reserved for this process, or this owner's already. */
export function attempt(
  record: LockRecord,
  request: AttemptRequest,
  now: number,
): Outcome<Attempt> {
  const { kind, claim, mode } = request;
  const own = holderOf(record, claim);
  if (own) {
    const { fencingToken } = own;
    return [prolong(record, own, now + claim.leaseMs), { granted: true, fencingToken }];
  }
  checkShape(record, 'an exclusive lock');
  const [holder] = record.holders;
  if (holder && (holder.kind === 'red') !== (kind === 'red')) {
    throw new Misuse(
      'is in use both as a RedLock and as another lock. Give each kind its own name.',
    );
  }
  const client = clientOf(claim.owner);
  const freeAt = takenUntil(record, client);
  if (freeAt) return [withTurn(record, client, mode), { granted: false, retryInMs: freeAt - now }];

  const token = kind === 'fenced' ? nextToken(record, request, now) : record.token;
  const fencingToken = kind === 'fenced' ? token!.value : undefined;
  // A fenced lock is never passed on in memory, since each of its holders needs a new token.
  const allowsLocalHandoff = kind === 'reentrant' && record.reservation !== undefined;
  const taken = { ...record, token, reservation: undefined };
  return [
    withHolder(taken, claim, { kind, fencingToken }, now),
    { granted: true, fencingToken, allowsLocalHandoff },
  ];
}

/** Ends the hold, and frees the lock or reserves it for the process whose turn is next. */
export function release(
  record: LockRecord,
  request: ReleaseRequest,
  now: number,
): Outcome<Release> {
  const { claim, handoff, delayMs } = request;
  const holder = holderOf(record, claim);
  if (!holder) return [record, NOT_HELD];
  const client = clientOf(claim.owner);
  const { turns: others } = withTurn(record, client, 'none');
  if (handoff === 'local') return [reserve(record, client, others, now), RELEASED];
  if (delayMs > 0) {
    const [kept, answer, wakes] = endLeaseAt(record, holder, now + delayMs);
    return [withTurn(kept, client, 'none'), answer, wakes];
  }
  const mode = handoff === 'again' ? 'none' : handoff;
  const keepsPlace = claim.isAdoption && mode !== 'none' && record.turns.includes(client);
  const queued = keepsPlace ? record : withTurn(withTurn(record, client, 'none'), client, mode);
  const [passed, next] = passOn(queued, client, now);
  // Its own process may be among those that wait, if this release has arrived late.
  const wakes = next !== client && isAwaited(record);
  const standsBack = mode !== 'none' && next !== client;
  return [passed, standsBack ? { held: true, retryInMs: RESERVATION_MS } : RELEASED, wakes];
}

/** Takes a process out of the queue, and passes on a reservation that it will not use. */
export function withdraw(
  record: LockRecord,
  { claim }: LockRequest,
  now: number,
): Outcome<unknown> {
  const client = clientOf(claim.owner);
  const left = withTurn(record, client, 'none');
  return record.reservation?.client === client ? passOn(left, client, now) : [left, undefined];
}

/** Renews a claim that passes between local callers, and says who else waits. */
export function confirm(
  record: LockRecord,
  { claim }: LockRequest,
  now: number,
): Outcome<Contention | undefined> {
  const renewed = renewPassed(record, claim, now);
  if (!renewed) return [record, undefined];
  const isAlone = record.turns.every((client) => client === clientOf(claim.owner));
  return [renewed, isAlone ? 'nobody' : 'processes'];
}

/** When the lock is next free for `client`, or nothing if it is now. */
export function takenUntil(
  { holders, reservation }: LockRecord,
  client: string,
): number | undefined {
  return (holders[0] ?? (reservation?.client === client ? undefined : reservation))?.expiresAt;
}

/** Gives a process its place among those that wait, or takes it away. */
export function withTurn(record: LockRecord, client: string, mode: WaitMode): LockRecord {
  const { turns } = record;
  if (turns.includes(client) === (mode !== 'none')) return record;
  return {
    ...record,
    turns: mode === 'none' ? turns.filter((it) => it !== client) : [...turns, client],
  };
}

/** Ends the turn of `client`. The answer is the process whose turn it is now. */
function passOn(record: LockRecord, client: string, now: number): Outcome<string | undefined> {
  const [next, ...rest] = record.turns;
  if (!next) return [free(record), undefined, isAwaited(record)];
  return [reserve(record, next, rest, now), next, next !== client];
}

function reserve(
  record: LockRecord,
  client: string,
  turns: readonly string[],
  now: number,
): LockRecord {
  return {
    ...record,
    holders: [],
    turns,
    reservation: { client, expiresAt: now + RESERVATION_MS },
  };
}

function nextToken(
  { token }: LockRecord,
  { fencing }: AttemptRequest,
  now: number,
): LockRecord['token'] {
  const following = (token?.value ?? 0) + 1;
  if (fencing === 'counter') return { value: following };
  // A process with `fencing: 'counter'` would start again from 1, so a token of its never lapses.
  const lapses = !token || token.expiresAt !== undefined;
  const value = Math.max(following, Math.floor(now * 1000));
  return { value, expiresAt: lapses ? now + CLOCK_TOKEN_LIFE_MS : undefined };
}
