import { defineScript, RENEWAL_WEIGHT } from '../../server/script.js';
import { placesLua } from '../shared/places.lua.js';
import { HEARTBEAT_MS } from '../../../../kinds/shared/timing.js';
import { BY_OUTSIDER, hashLua, HEAD_START_MS, unsharedLua } from '../shared/protocol.js';

/** Past this many readers, nobody looks at every lease. A writer looks until it finds a live one. */
const MAX_READERS_PRUNED = 128;

/** Lua that reads a read-write lock. */
export const holdersLua = `
local function isWriter(field) return string.sub(field, -6) == ':write' end

local function isOurs(field) return string.find(field, '@', 1, true) end

local function leaseKey(tagged, field) return tagged .. ':' .. field .. ':rwlock_timeout:1' end

-- A Java holder lasts as long as the hash does: Redisson 3.52 lets a live reader's lease key expire.
local function leaseLeft(lock, tagged, field)
  return redis.call('PTTL', isOurs(field) and leaseKey(tagged, field) or lock)
end

-- 1 wakes all of Redisson's waiters, and 0 is remembered for one that is not asleep yet.
-- Redisson ignores a leading zero, which tells our own waiters to stand back.
local function announce(channel, isForOthers)
  publish(channel, isForOthers and '01' or '1')
  publish(channel, isForOthers and '00' or '0')
end`;

const helpers = `${hashLua}${holdersLua}${unsharedLua}${placesLua}
local function modeOf(lock)
  local shape = shapeOf(lock)
  if shape == 'limiter' then misuse('is in use as a limiter. Give each kind its own name.') end
  if shape == 'mutex' then misuse('is in use as an exclusive lock. Give each kind its own name.') end
  return shape
end

-- Drops holders whose leases have ended, and fits the mode and expiry to the rest.
-- Gives the mode, or nothing if the lock is free, and how long that mode can last.
local function prune(lock, tagged)
  local fields, expired, longest, writing = redis.call('HKEYS', lock), {}, nil, nil
  for _, field in ipairs(fields) do
    if field ~= 'mode' then
      local left = leaseLeft(lock, tagged, field)
      if left == -2 then expired[#expired + 1] = field else
        left = left == -1 and math.huge or left + 1
        longest = math.max(longest or 0, left)
        if isWriter(field) then writing = left end
      end
    end
  end
  if not longest then
    redis.call('DEL', lock)
    return
  end
  if longest < redis.call('PTTL', lock) then redis.call('PEXPIRE', lock, longest) end
  for _, field in ipairs(expired) do redis.call('HDEL', lock, field) end
  if not writing and redis.call('HGET', lock, 'mode') == 'write' then redis.pcall('HSET', lock, 'mode', 'read') end
  return writing and 'write' or 'read', writing or longest
end

-- Like 'prune' for a lock with many readers, but it stops at the first that is live.
local function pruneToLiveReader(lock, tagged)
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', lock, cursor, 'COUNT', 16)
    for i = 1, #page[2], 2 do
      local field = page[2][i]
      local left = field ~= 'mode' and leaseLeft(lock, tagged, field)
      if left == -2 then redis.call('HDEL', lock, field)
      elseif left then return 'read', left == -1 and math.huge or left + 1 end
    end
    cursor = page[1]
  until cursor == '0'
  return prune(lock, tagged)
end

-- Each of our processes that waits has a place, so any other listener is Java's.
local function javaWaits(queue, channel)
  local heard, clients = listeners(channel) or 0, {}
  for _, place in ipairs(heard > 0 and redis.call('HKEYS', queue) or {}) do
    local client = clientOf(place)
    if not clients[client] then clients[client], heard = true, heard - 1 end
  end
  return heard > 0
end

local function holds(lock, leaseAt, field)
  return redis.pcall('HEXISTS', lock, field) == 1 and redis.call('EXISTS', leaseAt) == 1
end

local function grant(lock, leaseAt, field, mode, lease, about)
  redis.call('SET', leaseAt, stamped(about), 'PX', lease)
  redis.call('HSET', lock, 'mode', mode, field, '1')
  prolong(lock, lease)
  return 0
end

local function regrant(lock, leaseAt, lease)
  prolong(leaseAt, lease)
  prolong(lock, lease)
  return 0
end

-- 'queue' has a place for each client with a waiting writer, '<client>:write', or reader,
-- '<client>:read'. They are ordered by their times of arrival.
-- Gives how long those that came before 'place' and conflict with it can last. A writer wins a tie.
local function ahead(others, place, time)
  local latest
  for _, other in ipairs(others) do
    local winsTie = isWriter(other.name) and (not isWriter(place) or other.name < place)
    if (isWriter(place) or isWriter(other.name)) and (other.order < time or (other.order == time and winsTie)) then
      latest = math.max(latest or 0, other.expiresAt)
    end
  end
  return latest and latest - now() + 1
end

local function leaveQueue(queue, place, channel)
  if redis.call('HDEL', queue, place) == 1 then announce(channel) end
end

local function refuse(queue, place, time, waitMode, channel, left)
  if waitMode == 'none' then leaveQueue(queue, place, channel) else keepPlace(queue, place, time, '') end
  return { math.min(left, ${HEARTBEAT_MS}) }
end`;

const keys = ['lock', 'leaseAt', 'queue'] as const;
const acquireArgs = ['field', 'tagged', 'lease', 'about', 'waitMode', 'place', 'channel'] as const;

export const script = defineScript(helpers, {
  /**
   * Admits a reader unless a writer holds, or has waited since before this reader came. The writer
   * named by `parent` does not count. Reply: 0, or {ms to wait}. Replay: one hold, one place.
   */
  read: {
    keys,
    args: [...acquireArgs, 'waited', 'parent'],
    lua: `
      local mode, left = modeOf(lock)
      if mode and holds(lock, leaseAt, field) then return regrant(lock, leaseAt, lease) end
      if mode == 'write' and parent ~= '' and redis.call('HEXISTS', lock, parent) == 1 then
        return grant(lock, leaseAt, field, 'write', lease, about)
      end
      if mode == 'write' then mode, left = prune(lock, tagged) end
      local others, own = placesIn(queue, place)
      local time = own and own.order or now() - waited
      if mode ~= 'write' then left = ahead(others, place, time) end
      if left then return refuse(queue, place, time, waitMode, channel, left) end
      if own then redis.call('HDEL', queue, place) end
      return grant(lock, leaseAt, field, 'read', lease, about)`,
  },

  /**
   * Admits a writer if nobody holds and nobody has waited longer.
   * Reply: 0, or {ms to wait}. Replay: one hold, one place.
   */
  write: {
    keys,
    args: acquireArgs,
    lua: `
      local mode, left = modeOf(lock)
      if mode and holds(lock, leaseAt, field) then return regrant(lock, leaseAt, lease) end
      if mode == 'read' and redis.call('HLEN', lock) > ${MAX_READERS_PRUNED} then mode, left = pruneToLiveReader(lock, tagged)
      elseif mode then mode, left = prune(lock, tagged) end
      local others, own = placesIn(queue, place)
      if not mode then left = ahead(others, place, own and own.order or math.huge) end
      if left then
        local refusal = refuse(queue, place, own and own.order or now(), waitMode, channel, left)
        for _, holder in ipairs(redis.call('HRANDFIELD', lock, '2')) do
          if holder ~= 'mode' and not isOurs(holder) then refusal[2] = ${BY_OUTSIDER} end
        end
        return refusal
      end
      if own then redis.call('HDEL', queue, place) end
      return grant(lock, leaseAt, field, 'write', lease, about)`,
  },

  /** Gives up a client's place, and wakes those that it held back. */
  withdraw: {
    keys: ['lock', 'queue'],
    args: ['place', 'channel'],
    lua: `leaveQueue(queue, place, channel)`,
  },

  /**
   * Ends one holder's hold, and wakes waiters if that lets anyone in.
   * Reply: nothing if it did not hold, else ms to leave it to others. Replay: no effect.
   */
  release: {
    keys,
    args: ['field', 'tagged', 'channel', 'handoff', 'delay'],
    lua: `
      local held = holds(lock, leaseAt, field)
      local isDelayed, isForOthers = held and delay ~= '0', false
      if held then checkUnshared(lock) end
      if isDelayed then
        redis.call('PEXPIRE', leaseAt, delay)
        prolong(lock, delay)
      else
        redis.call('DEL', leaseAt)
        if redis.pcall('HDEL', lock, field) ~= 1 then return end
      end
      if isWriter(field) or redis.call('HLEN', lock) <= ${MAX_READERS_PRUNED} then
        local isFree = not prune(lock, tagged)
        isForOthers = isFree and isWriter(field) and handoff ~= 'again' and javaWaits(queue, channel)
        if isFree or isWriter(field) or isDelayed then announce(channel, isForOthers) end
      end
      return held and (isForOthers and ${HEAD_START_MS} or 0)`,
  },

  /** Sets the hold count and prolongs this holder's own lease. Reply: 1 or 0. Replay: the same. */
  renew: {
    keys: ['lock', 'leaseAt'],
    args: ['field', 'lease', 'count'],
    weight: 2 * RENEWAL_WEIGHT,
    lua: `
      if not holds(lock, leaseAt, field) then return 0 end
      checkUnshared(lock)
      -- Always a write, for WAIT to count, and first, since it is allowed when memory is full.
      redis.call('PEXPIRE', leaseAt, math.max(redis.call('PTTL', leaseAt), tonumber(lease), 1))
      prolong(lock, lease)
      redis.call('HSET', lock, field, count)
      return 1`,
  },
});
