import { RENEWAL_WEIGHT, stampLua } from '../../server/script.js';
import { FIELDS, hashLua, MESSAGES, unsharedLua } from './protocol.js';

/** With `fencing: 'clock'`, a counter only has to outlast a step back of the clock. */
const CLOCK_COUNTER_LIFE_MS = 86_400_000;
/** Keeps each token within half a millisecond of the clock, far less than any failover takes. */
const MAX_SPARE_TOKENS = 500;

/**
 * Gives the next token of a fenced lock. `fencing` is the option of that name.
 *
 * Redisson, and clients with `fencing: 'counter'`, only add 1 and would start again from 1. So a
 * shared counter, one that they use, must never expire. To see that they do, a counter's expiry is worked out
 * from its value, 10 ms later for each step of 1. INCR changes the value, and leaves the expiry.
 */
export const tokenLua = `
local function expiryOf(token) return math.floor(token / 1e9) * 1e6 + token % 1e5 * 10 + ${CLOCK_COUNTER_LIFE_MS} end

local function lastToken(counter)
  local text = redis.call('GET', counter)
  if text and not string.find(text, '^%d+$') then misuse('has a fencing counter that is not a number') end
  return tonumber(text)
end

local function setToken(counter, token)
  redis.call('SET', counter, string.format('%.0f', token), 'PXAT', string.format('%.0f', expiryOf(token)))
end

local function isShared(counter, last)
  local left = redis.call('PTTL', counter)
  -- The clock is read again: before Redis 7.2, PTTL follows it while a script runs.
  local later = redis.call('TIME')
  return math.abs(later[1] * 1000 + later[2] / 1000 + left - expiryOf(last)) > 5
end

-- Also keeps up to 'spare' tokens after this one for the caller, and then gives the last of those too.
-- Not on a shared counter, whose other users read it as the holder's token.
local function nextToken(counter, fencing, spare)
  local last = lastToken(counter)
  if (last or 0) >= ${Number.MAX_SAFE_INTEGER} then
    misuse('has a fencing counter of 2^53 - 1 or more, past which its tokens would repeat')
  end
  if fencing ~= 'clock' then
    local token = redis.call('INCR', counter)
    redis.call('PERSIST', counter)
    return token
  end
  local micros = now() * 1000 + serverTime[2] % 1000
  local token = math.max((last or 0) + 1, micros)
  if last and isShared(counter, last) then
    redis.call('SET', counter, string.format('%.0f', token))
    return token
  end
  setToken(counter, token)
  -- They are microseconds that have just passed, so no token is ever ahead of the clock. Without a
  -- counter there are none, since a holder from before a loss of data may have had them.
  return math.max((last or token - 1) + 1, token - math.min(spare, ${MAX_SPARE_TOKENS})), token
end`;

/** Every exclusive kind grants by this. It needs `lock`, `owner`, `lease` and `about`. */
export const writeGrantLua = `${stampLua}
  redis.call('HSET', lock, owner, '1', '${FIELDS.info}', stamp .. about)
  redis.call('PEXPIRE', lock, lease)`;

/** It gives the `token`, or 0 without one. */
export const grantLua = `
local function grant(lock, owner, lease, about, token)
  ${writeGrantLua}
  if token then redis.call('HSET', lock, '${FIELDS.token}', string.format('%.0f', token)) end
  return token or 0
end`;

export const exclusiveLua = `${hashLua}
local function checkExclusive(lock)
  local shape = shapeOf(lock)
  if shape == 'mutex' then return end
  misuse('is in use as a ' .. (shape == 'limiter' and shape or 'read-write lock') .. '. Give each kind its own name.')
end

-- Waiters sleep until the old lease ends, so they must look again.
local function releaseAfter(lock, channel, ms)
  redis.call('PEXPIRE', lock, ms)
  publish(channel, '${MESSAGES.free}')
  return 0
end`;

/**
 * Sets the hold count and prolongs the lease, if the owner still holds.
 * Reply: 1 or 0. Replay: the count is set, not added to, so twice is the same as once.
 */
export const renew = {
  keys: ['lock'],
  args: ['owner', 'lease', 'count'],
  weight: RENEWAL_WEIGHT,
  lua: `
    -- With pcall, since the key may have been overwritten by another type.
    if redis.pcall('HEXISTS', lock, owner) ~= 1 then return 0 end
    ${unsharedLua} checkUnshared(lock)
    -- Always a write, for WAIT to count, and first, since it is allowed when memory is full.
    redis.call('PEXPIRE', lock, math.max(redis.call('PTTL', lock), tonumber(lease), 1))
    redis.call('HSET', lock, owner, count)
    return 1`,
} as const;
