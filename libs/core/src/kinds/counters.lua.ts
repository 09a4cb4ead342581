import { defineScript, RENEWAL_WEIGHT } from '../redis/script.js';
import { RECHECK_MS } from './protocol.js';

/** Keeps one script short when very many permits lapse together. */
const MOST_REAPED = 2000;

// A semaphore or latch is a bare number, which cannot show whether a change has been applied. So
// each change leaves a receipt for a while, and a replay gets the answer from that.
const helpers = `
local function countAt(counter)
  local text = redis.call('GET', counter)
  if text and not string.find(text, '^%-?%d+$') then
    misuse('holds a string that is not a count. Use another name or a prefix.')
  end
  return tonumber(text)
end

local function once(receipt, life, change)
  local answer = tonumber(redis.call('GET', receipt))
  if answer then return answer end
  answer = change()
  redis.call('SET', receipt, answer, 'PX', life)
  return answer
end

-- Redisson's waiters wake only on a message, and a negative one makes them throw.
local function addTo(counter, channel, amount)
  local count = redis.call('INCRBY', counter, amount)
  if count > 0 and tonumber(amount) > 0 then publish(channel, count) end
  return count
end

-- Redisson's permit ids are 16 bytes. Those of one claim share the first 12.
local function permitId(claimId, number) return claimId .. struct.pack('>I4', number) end

local function reap(counter, expiries, channel)
  local count = countAt(counter) or 0
  local lapsed = redis.call('ZRANGEBYSCORE', expiries, 0, now(), 'LIMIT', 0, ${MOST_REAPED})
  if #lapsed == 0 then return count end
  redis.call('ZREM', expiries, unpack(lapsed))
  return addTo(counter, channel, #lapsed)
end

local function expiryOf(expiries, claimId)
  local expiry = tonumber(redis.call('ZSCORE', expiries, permitId(claimId, 1)))
  return expiry and expiry > now() and expiry
end

local function setExpiry(expiries, claimId, permits, expiry)
  for number = 1, tonumber(permits) do redis.call('ZADD', expiries, expiry, permitId(claimId, number)) end
end`;

const receipted = ['counter', 'receipt'] as const;
const expiring = ['counter', 'expiries'] as const;

/** Every operation with a receipt is applied once, however often it is sent within `life`. */
export const counters = defineScript(helpers, {
  /** Reply: the count, 0 if there is none. */
  read: { keys: ['counter'], args: [], lua: `return countAt(counter) or 0` },

  /** Sets the count unless there is one, and publishes `message`. Reply: 1 if it did. */
  trySet: {
    keys: receipted,
    args: ['life', 'channel', 'count', 'message'],
    lua: `
      return once(receipt, life, function()
        if countAt(counter) then return 0 end
        redis.call('SET', counter, count)
        publish(channel, message)
        return 1
      end)`,
  },

  add: {
    keys: receipted,
    args: ['life', 'channel', 'amount'],
    lua: `countAt(counter) return once(receipt, life, function() return addTo(counter, channel, amount) end)`,
  },

  /** Takes every available permit. Reply: how many. */
  drain: {
    keys: receipted,
    args: ['life'],
    lua: `
      return once(receipt, life, function()
        local count = countAt(counter) or 0
        if count <= 0 then return 0 end
        redis.call('DECRBY', counter, count)
        return count
      end)`,
  },

  /** Deletes the count and its `companion`, and wakes waiters. Reply: 1 if there was a count. */
  delete: {
    keys: ['counter', 'receipt', 'companion'],
    args: ['life', 'channel'],
    lua: `
      return once(receipt, life, function()
        if not countAt(counter) then return 0 end
        redis.call('DEL', counter, companion)
        publish(channel, '0')
        return 1
      end)`,
  },

  /** Counts a latch down. At 0 it is deleted, and its waiters woken. */
  countDown: {
    keys: receipted,
    args: ['life', 'channel'],
    lua: `
      return once(receipt, life, function()
        if not countAt(counter) or redis.call('DECR', counter) > 0 then return 0 end
        redis.call('DEL', counter)
        publish(channel, '0')
        return 0
      end)`,
  },

  /** Takes plain permits. Reply: 0, or {ms to wait}. Its receipt is 1, or 0 once undone. */
  take: {
    keys: receipted,
    args: ['life', 'permits'],
    lua: `
      local taken = redis.call('GET', receipt)
      if taken == '1' then return 0 end
      if taken or (countAt(counter) or 0) < tonumber(permits) then return { ${RECHECK_MS} } end
      redis.call('SET', receipt, '1', 'PX', life)
      redis.call('DECRBY', counter, permits)
      return 0`,
  },

  /** Writes a receipt again, for WAIT to count. Reply: 1, or 0 if it is not there. */
  touch: {
    keys: ['receipt'],
    args: ['life'],
    lua: `return redis.call('PEXPIRE', receipt, life)`,
  },

  /** Gives back what `take` took, if it ran, and stops it from running late if it has not. */
  undoTake: {
    keys: receipted,
    args: ['life', 'channel', 'permits'],
    lua: `
      local taken = redis.call('GET', receipt) == '1'
      redis.call('SET', receipt, '0', 'PX', life)
      if taken then addTo(counter, channel, permits) end
      return taken and 0`,
  },

  /** Takes permits under a lease. Reply: 0, or {ms to wait}. Replay: the same permits. */
  lease: {
    keys: expiring,
    args: ['claimId', 'permits', 'lease', 'channel'],
    lua: `
      local count = reap(counter, expiries, channel)
      if not expiryOf(expiries, claimId) then
        if count < tonumber(permits) then
          local soonest = redis.call('ZRANGE', expiries, 0, 0, 'WITHSCORES')[2]
          return { math.max(1, math.min(soonest and soonest - now() or math.huge, ${RECHECK_MS})) }
        end
        redis.call('DECRBY', counter, permits)
      end
      setExpiry(expiries, claimId, permits, now() + lease)
      return 0`,
  },

  /** Prolongs permits that have not lapsed. Reply: 1 or 0. */
  renew: {
    keys: ['expiries'],
    args: ['claimId', 'permits', 'lease'],
    weight: 2 * RENEWAL_WEIGHT,
    lua: `
      local expiry = expiryOf(expiries, claimId)
      if not expiry then return 0 end
      -- An unchanged score is no write, and WAIT needs one.
      setExpiry(expiries, claimId, permits, math.max(expiry + 1, now() + lease))
      return 1`,
  },

  /** Returns leased permits. Reply: nothing if they had lapsed, else 0. Replay: no effect. */
  giveBack: {
    keys: expiring,
    args: ['claimId', 'permits', 'channel'],
    lua: `
      countAt(counter)
      local held, returned = expiryOf(expiries, claimId), 0
      for number = 1, tonumber(permits) do
        returned = returned + redis.call('ZREM', expiries, permitId(claimId, number))
      end
      if returned > 0 then addTo(counter, channel, returned) end
      return held and 0`,
  },

  /** Reply: {available, acquired}, once lapsed permits have come back. */
  tally: {
    keys: expiring,
    args: ['channel'],
    lua: `return { reap(counter, expiries, channel), redis.call('ZCARD', expiries) }`,
  },
});
