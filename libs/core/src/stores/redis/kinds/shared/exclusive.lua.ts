import { CLOCK_TOKEN_LIFE_MS } from '../../../../kinds/shared/timing.js';
import { RENEWAL_WEIGHT, stampLua } from '../../server/script.js';
import { FIELDS, hashLua, MESSAGES, unsharedLua } from './protocol.js';

/**
 * Gives the next token of a fenced lock. `fencing` is the option of that name.
 *
 * Redisson, and clients with `fencing: 'counter'`, only add 1 and would start again from 1. So a
 * counter that they use must never expire. To see that they do, a counter's expiry is worked out
 * from its value, 10 ms later for each step of 1. INCR changes the value, and leaves the expiry.
 */
export const tokenLua = `
local function nextToken(counter, fencing)
  local text = redis.call('GET', counter)
  if text and not string.find(text, '^%d+$') then misuse('has a fencing counter that is not a number') end
  local last = tonumber(text) or 0
  if last >= ${Number.MAX_SAFE_INTEGER} then
    misuse('has a fencing counter of 2^53 - 1 or more, past which its tokens would repeat')
  end
  if fencing ~= 'clock' then
    local token = redis.call('INCR', counter)
    redis.call('PERSIST', counter)
    return token
  end
  local function expiryOf(token) return math.floor(token / 1e9) * 1e6 + token % 1e5 * 10 + ${CLOCK_TOKEN_LIFE_MS} end
  local token = math.max(last + 1, now() * 1000 + serverTime[2] % 1000)
  local left = text and redis.call('PTTL', counter)
  -- The clock is read again: before Redis 7.2, PTTL follows it while a script runs.
  local later = left and redis.call('TIME')
  if left and math.abs(later[1] * 1000 + later[2] / 1000 + left - expiryOf(last)) > 5 then
    redis.call('SET', counter, string.format('%.0f', token))
  else
    redis.call('SET', counter, string.format('%.0f', token), 'PXAT', string.format('%.0f', expiryOf(token)))
  end
  return token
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
