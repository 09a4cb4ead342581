import { MAX_CLOCK_DRIFT } from '../../../../time/lease-times.js';
import { defineScript, RENEWAL_WEIGHT } from '../../server/script.js';
import { placesLua } from '../shared/places.lua.js';
import { HEARTBEAT_MS, RESERVATION_MS } from '../../../../kinds/shared/timing.js';
import { FIELDS, MESSAGES, unsharedLua } from '../shared/protocol.js';

// The hash has `<owner>` -> `<expires at> <hold count> <granted at> limiter <label>` for each holder.
// The queue has `<client>` -> `<arrived at> <expires at> <limit> <callers> <offered>` for each
// process that waits. Its arrival and limit are those of its earliest caller.
const helpers = `${unsharedLua}${placesLua}
local LIMIT = '${FIELDS.limit}'

-- When the owner's lease ends, or nothing if it has ended. Then the rest of its entry, if it has one.
local function entryOf(lock, owner)
  local entry = redis.pcall('HGET', lock, owner)
  local expiry, count, info = string.match(type(entry) == 'string' and entry or '', '^(%d+) (%d+) (.*)')
  return expiry and tonumber(expiry) > now() and tonumber(expiry), count, info
end

local function setEntry(lock, owner, expiry, count, info)
  -- First, since it is allowed when memory is full, and after it so is the rest.
  redis.call('PEXPIRE', lock, math.max(redis.call('PTTL', lock), expiry - now()))
  redis.call('HSET', lock, owner, string.format('%d %s ', expiry, count) .. info)
end

-- Those that wait for this lease to end must look again.
local function announceShorter(lock, channel, expiry)
  local limit, soonest = string.match(redis.call('HGET', lock, LIMIT), '(%d+) (%d+)')
  redis.call('HSET', lock, LIMIT, string.format('%d %d', limit, math.min(soonest, expiry)))
  if redis.call('HLEN', lock) == 2 then redis.call('PEXPIRE', lock, expiry - now()) end
  publish(channel, '${MESSAGES.free}')
end

-- The limit of a place, how many callers it stands for, and whether it has been offered room.
local function detailsOf(place)
  local limit, callers, offered = string.match(place.details, '(%d+) (%d+) (%d)')
  return tonumber(limit), callers, offered == '1'
end

-- Wakes the process if there is room for it. If it does not come soon, it loses its place.
local function offer(queue, channel, place, held)
  if not place then return end
  local limit, callers, wasOffered = detailsOf(place)
  if held >= limit or wasOffered then return end
  redis.pcall('HSET', queue, place.name,
    string.format('%d %d %d %d 1', place.order, math.min(place.expiresAt, now() + ${RESERVATION_MS}), limit, callers))
  publish(channel .. ':' .. place.name, '${MESSAGES.free}')
end`;

const admissionLua = `
-- How many hold it, and a time before which no lease ends. Holders whose leases have ended are
-- looked for only when they could be in the way, so that a grant takes constant time.
local function countHolders(lock, room)
  local limit, soonest = string.match(redis.call('HGET', lock, LIMIT) or '', '(%d+) (%d+)')
  if not limit then
    if redis.call('EXISTS', lock) == 0 then return 0, math.huge end
    misuse('is in use as something other than a limiter. Give each kind its own name.')
  end
  local held = redis.call('HLEN', lock) - 1
  if held < room or tonumber(soonest) > now() then return held, tonumber(soonest) end
  local fields = redis.call('HGETALL', lock)
  soonest = math.huge
  for i = 1, #fields, 2 do
    local expiry = tonumber(string.match(fields[i + 1], '^(%d+) %d+ %d+ limiter'))
    if expiry and expiry <= now() then held = held - redis.call('HDEL', lock, fields[i])
    elseif expiry then soonest = math.min(soonest, expiry) end
  end
  if held == 0 then redis.call('DEL', lock)
  else redis.call('HSET', lock, LIMIT, string.format('%d %d', limit, soonest)) end
  return held, soonest
end

local function callersBefore(places, arrival)
  local callers = 0
  for _, place in ipairs(places) do
    if place.order < arrival then callers = callers + select(2, detailsOf(place)) end
  end
  return callers
end`;

export const script = defineScript(helpers, {
  /**
   * Grants if there is room for this caller and for those of every process that came earlier.
   * Reply: {ms to wait} for a refusal, and 0 for a grant. If the process stays queued for its next
   * caller, a grant is 1 more than the ms that this caller should wait, with a minus sign if other
   * processes wait too. Replay: one hold.
   */
  acquire: {
    keys: ['lock', 'queue'],
    args: [
      'owner',
      'lease',
      'about',
      'mode',
      'channel',
      'limit',
      'waited',
      'callers',
      'nextWaited',
      'previous',
    ],
    lua: `
      local expiry, count, info = entryOf(lock, owner)
      if expiry then
        setEntry(lock, owner, math.max(expiry, now() + lease), count, info)
        -- The first run may have kept the process's place.
        return mode == 'none' and 0 or -1
      end
      -- It must not overtake an earlier caller of its own process, which has just been refused.
      if previous ~= '' and not entryOf(lock, previous) then return { 0 } end
      ${admissionLua}
      local me, arrival = clientOf(owner), now() - waited
      local places, own = placesIn(queue, me)
      -- On slow clocks, two callers that came together would each find the other earlier, for ever.
      if own and arrival - own.order <= waited * ${MAX_CLOCK_DRIFT} then arrival = math.min(arrival, own.order) end
      local room = limit - callersBefore(places, arrival)
      local held, soonest = countHolders(lock, room)
      local isGranted = held < room
      if isGranted then
        held, soonest = held + 1, math.min(soonest, now() + lease)
        redis.call('HSET', lock, owner, string.format('%d 1 ', now() + lease) .. stamped(about),
          LIMIT, string.format('%d %d', limit, soonest))
        prolong(lock, lease)
        -- The others sleep by the leases that they have seen, and this one may end before they look again.
        if #places > 0 and tonumber(lease) < ${HEARTBEAT_MS} then publish(channel, '${MESSAGES.free}') end
        arrival, callers = nextWaited ~= '' and now() - nextWaited, callers - 1
      end
      if mode == 'none' then arrival = nil end
      if arrival then keepPlace(queue, me, arrival, string.format(' %d %d 0', limit, math.max(callers, 1)))
      elseif own then redis.call('HDEL', queue, me) end
      local ahead = callersBefore(places, arrival or math.huge)
      if ahead > 0 then offer(queue, channel, places[1], held) end
      if isGranted and not arrival then return 0 end
      local wait = math.min(held < tonumber(limit) and ${RESERVATION_MS} or ${HEARTBEAT_MS}, math.max(soonest - now(), 1))
      if not isGranted then return { wait } end
      if held + ahead < tonumber(limit) then wait = 0 end
      return #places == 0 and 1 + wait or -1 - wait`,
  },

  /**
   * Ends the hold, after `delay` if that is not 0. With a local `handoff` the process's next attempt
   * is right behind, and wakes whoever is earlier. Reply: nothing if the owner did not hold, else 0.
   */
  release: {
    keys: ['lock', 'queue'],
    args: ['owner', 'channel', 'handoff', 'delay'],
    lua: `
      local expiry, count, info = entryOf(lock, owner)
      if not count then return end
      checkUnshared(lock)
      if expiry and delay ~= '0' then
        setEntry(lock, owner, now() + delay, count, info)
        announceShorter(lock, channel, now() + delay)
        return 0
      end
      redis.call('HDEL', lock, owner)
      local held = redis.call('HLEN', lock) - 1
      if held == 0 then redis.call('DEL', lock) end
      if handoff ~= 'local' then offer(queue, channel, placesIn(queue)[1], held) end
      return expiry and 0`,
  },

  /** Sets the hold count and prolongs the lease, if the owner still holds. Reply: 1 or 0. */
  renew: {
    keys: ['lock'],
    args: ['owner', 'lease', 'holdCount'],
    weight: RENEWAL_WEIGHT,
    lua: `
      local expiry, _, info = entryOf(lock, owner)
      if not expiry then return 0 end
      checkUnshared(lock)
      setEntry(lock, owner, math.max(expiry, now() + lease), holdCount, info)
      return 1`,
  },

  /**
   * Renews a place that passes between local callers, and records the one that has it now.
   * Reply: nothing if the owner does not hold, else whether it may go on passing it.
   */
  confirm: {
    keys: ['lock', 'queue'],
    args: ['owner', 'lease', 'about', 'limit'],
    lua: `
      local expiry, count = entryOf(lock, owner)
      if not expiry then return end
      checkUnshared(lock)
      setEntry(lock, owner, math.max(expiry, now() + lease), count, stamped(about))
      local isAlone = #placesIn(queue, clientOf(owner)) == 0
      local held = redis.call('HLEN', lock) - 1
      if held > tonumber(limit) then ${admissionLua} held = countHolders(lock, held) end
      return isAlone and held <= tonumber(limit) and 'nobody' or 'outsiders'`,
  },

  /** Gives a hold to another owner. Reply: 1 if `to` holds now, else 0. Replay: one hold. */
  transfer: {
    keys: ['lock'],
    args: ['from', 'to', 'lease', 'channel'],
    lua: `
      local expiry, count, info = entryOf(lock, to)
      if expiry then
        setEntry(lock, to, math.max(expiry, now() + lease), count, info)
        return 1
      end
      expiry, count, info = entryOf(lock, from)
      if not expiry then return 0 end
      checkUnshared(lock)
      setEntry(lock, to, now() + lease, '1', info)
      redis.call('HDEL', lock, from)
      if now() + lease < expiry then announceShorter(lock, channel, now() + lease) end
      return 1`,
  },

  /** Takes a process out of the queue, and wakes the one that it held back. */
  withdraw: {
    keys: ['lock', 'queue'],
    args: ['client', 'channel'],
    lua: `
      redis.call('HDEL', queue, client)
      -- Even if it had no place: a release may have left this to an attempt that was never sent.
      offer(queue, channel, placesIn(queue)[1], math.max(redis.call('HLEN', lock) - 1, 0))`,
  },
});
