// What the scripts and their callers agree on. docs/redis-layout.md describes it for users.

import { RECHECK_MS, RESERVATION_MS } from '../../../../kinds/shared/timing.js';
import { GRANTED, NOT_HELD, RELEASED } from '../../../../model/claim.js';
import type { Attempt, Claim, Contention, Release } from '../../../../model/claim.js';
import { jittered } from '../../../../model/support.js';
import type { Confirmation } from '../../server/batch.js';
import { COLLISION } from '../../server/errors.js';

/** How long we stand back after a release when a waiter listens that takes no turns, like Java's. */
export const HEAD_START_MS = 5;

export const BY_OUTSIDER = -1;

/** Fields that we add to a lock's hash. Redisson ignores them. */
export const FIELDS = {
  /** `<granted at> <kind> <label>` */
  info: 'rlock:info',
  token: 'rlock:token',
  /** The client that a released lock is reserved for. */
  next: 'rlock:next',
  /** Waiting clients in order, separated by spaces. A `~` marks one that polls. */
  waiting: 'rlock:waiting',
  /** Marks a limiter: `<limit> <a time before which no lease ends>` */
  limit: 'rlock:limit',
} as const;

/** Messages on a lock's channel. Redisson reads `00` as `0`, and ignores `2`. */
export const MESSAGES = { free: '0', freeForOthers: '00', passedOn: '2' } as const;

/** How soon a message on a lock's channel asks for another attempt. */
export function delayOf(message: string): number {
  if (message === MESSAGES.passedOn) return RESERVATION_MS;
  return /^0[01]$/.test(message) ? jittered(2 * HEAD_START_MS) : 0;
}

/** What `inspect()` will show of a claim, less the time that Redis adds. */
export function describe(kind: string, { label }: Claim): string {
  return label ? `${kind} ${label}` : kind;
}

/**
 * A grant is a number, the fencing token or 0. A refusal is a list: when to try again, and then
 * `BY_OUTSIDER` if the holder is not one of ours.
 */
export function decodeAttempt(reply: unknown, mayRunAgain: boolean): Attempt {
  if (Array.isArray(reply)) {
    const isByOutsider = Number(reply[1]) === BY_OUTSIDER;
    return { granted: false, retryInMs: Number(reply[0]), isByOutsider, mayRunAgain };
  }
  const fencingToken = Number(reply) || undefined;
  return fencingToken || mayRunAgain ? { granted: true, fencingToken, mayRunAgain } : GRANTED;
}

/** For the replies that `decodeAttempt` reads. */
export const IF_GRANTED: Confirmation = { isGrant: true, appliesTo: (it) => !Array.isArray(it) };
/** For a write to a hold, whose reply is 0 or nothing if the hold is gone. */
export const IF_HELD: Confirmation = { isGrant: false, appliesTo: (it) => Number(it) !== 0 };
export const ALWAYS: Confirmation = { isGrant: false, appliesTo: () => true };

/** Nothing if it was not held, else how long to leave it to others. */
export function decodeRelease(reply: unknown, mayBeRepeat: boolean): Release {
  // A repeat finds the hold gone because its first run released it.
  if (reply === null) return mayBeRepeat ? RELEASED : NOT_HELD;
  const retryInMs = Number(reply);
  return retryInMs ? { held: true, retryInMs } : RELEASED;
}

export function decodeConfirmation(reply: unknown): Contention | undefined {
  return (reply as Contention | null) ?? undefined;
}

export function decodeFlag(reply: unknown): boolean {
  return Number(reply) === 1;
}

/**
 * Call `checkUnshared` before a held lock's hash is deleted or given an expiry. If the app has added
 * fields to it, this takes the lock's own away, lets the rest live on, and fails.
 *
 * It looks at eight fields, to take constant time. With one holder left, a lock has fewer of its own.
 */
export const unsharedLua = `
local function checkUnshared(lock)
  local function isOfLock(field)
    return string.find(field, '^rlock:') or string.find(field, '/%d+@')
      or string.find(field, '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d')
      or field == 'mode' and ({ read = 1, write = 1 })[redis.call('HGET', lock, field)]
  end
  for _, sampled in ipairs(redis.pcall('HRANDFIELD', lock, '8')) do
    if not isOfLock(sampled) then
      for _, field in ipairs(redis.call('HKEYS', lock)) do
        if isOfLock(field) then redis.call('HDEL', lock, field) end
      end
      redis.call('PERSIST', lock)
      error({ err = '${COLLISION}' })
    end
  end
end`;

/** Lua for every lock that is a hash. */
export const hashLua = `
local INFO, TOKEN, NEXT, WAITING = '${FIELDS.info}', '${FIELDS.token}', '${FIELDS.next}', '${FIELDS.waiting}'

-- What a key holds: 'mutex', 'read', 'write', 'limiter' or nothing. Anything else is left alone.
local function shapeOf(lock)
  local seen = redis.call('HMGET', lock, 'mode', INFO, NEXT, '${FIELDS.limit}')
  if (seen[1] == 'read' or seen[1] == 'write') and redis.call('PTTL', lock) >= 0 then return seen[1] end
  if seen[2] or seen[3] then return 'mutex' end
  if seen[4] then return 'limiter' end
  local size = redis.call('HLEN', lock)
  if size == 0 then return nil end
  local only = size == 1 and redis.call('HGETALL', lock)
  if only and string.find(only[2], '^%d+$')
    and (string.find(only[1], ':') or redis.call('PTTL', lock) >= 0) then return 'mutex' end
  misuse('holds a hash that is not a lock. Use another name or a prefix.')
end

-- PTTL can be 0 for a key that is still there, and is -1 for one that only a release will free.
local function untilFree(lock)
  local left = redis.call('PTTL', lock)
  return left < 0 and ${RECHECK_MS} or left + 1
end`;
