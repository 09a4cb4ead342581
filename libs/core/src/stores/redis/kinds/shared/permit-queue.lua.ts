import { placesLua } from './places.lua.js';
import { RECHECK_MS, RESERVATION_MS, WAITER_LIFE_MS } from '../../../../kinds/shared/timing.js';

const MAX_FAIR_WAITERS = 100_000;

/**
 * Decides whose request for permits is served. Both functions give nothing if the request may take
 * its permits, and otherwise how long to wait. Redisson's clients keep no place in either queue.
 */
export const permitQueueLua = `${placesLua}
-- Processes take turns, and any request that fits is served. 'places' has '<client> <permits>' ->
-- '<number> <expires at> <offered at>' for each process that waits. Permits that would serve an
-- earlier place are kept for it, for a short time.
local function admitInTurn(places, count, permits, owner, mode)
  local name = clientOf(owner) .. ' ' .. permits
  local others, own = placesIn(places, name)
  local order = own and own.order or #others > 0 and others[#others].order + 1 or 1
  local left, wait = count, ${RECHECK_MS}
  for _, other in ipairs(others) do
    local wanted = tonumber(string.match(other.name, '%d+$'))
    if other.order < order and wanted <= left then
      left, wait = left - wanted, ${RESERVATION_MS}
      if other.details == ' 0' then
        local expiresAt = math.min(other.expiresAt, now() + ${RESERVATION_MS})
        redis.call('HSET', places, other.name, string.format('%d %d %d', other.order, expiresAt, now()))
      end
    end
  end
  if left < permits and mode ~= 'none' then keepPlace(places, name, order, ' 0')
  elseif own then redis.call('HDEL', places, name) end
  if left < permits then return wait end
end

-- 'queue' has every waiter in arrival order, and 'alive' when each of their processes expires.
local function enqueue(queue, alive, owner)
  if not redis.call('ZSCORE', queue, owner) then
    if redis.call('ZCARD', queue) >= ${MAX_FAIR_WAITERS} then
      misuse('has ${MAX_FAIR_WAITERS} waiters, the most that its queue takes')
    end
    redis.call('ZADD', queue, (redis.call('ZRANGE', queue, -1, -1, 'WITHSCORES')[2] or 0) + 1, owner)
  end
  redis.call('ZADD', alive, now() + ${WAITER_LIFE_MS}, clientOf(owner))
  redis.call('PEXPIRE', queue, ${WAITER_LIFE_MS})
  redis.call('PEXPIRE', alive, ${WAITER_LIFE_MS})
end

-- If the owner was first, the next may fit now.
local function dequeue(queue, alive, owner, channel, left)
  local wasFirst = redis.call('ZRANK', queue, owner) == 0
  redis.call('ZREM', queue, owner)
  if redis.call('EXISTS', queue) == 0 then redis.call('DEL', alive)
  elseif wasFirst and left > 0 then publish(channel, left) end
end

-- Only the first in the queue is served. A process attempts for its earliest waiter, so an entry of
-- its own that is ahead of that one is left over.
local function admitInOrder(queue, alive, count, permits, owner, mode, channel)
  local formerFirst = redis.call('ZRANGE', queue, 0, 0)[1]
  local first = formerFirst
  while first and first ~= owner do
    local isLeftOver = mode ~= 'none' and clientOf(first) == clientOf(owner)
    if not isLeftOver and (tonumber(redis.call('ZSCORE', alive, clientOf(first))) or 0) > now() then break end
    dequeue(queue, alive, first, channel, 0)
    first = redis.call('ZRANGE', queue, 0, 0)[1]
  end
  if (not first or first == owner) and count >= permits then
    if first then dequeue(queue, alive, owner, channel, count - permits) end
    return
  end
  -- Wake the process that is now first. It can take its permits, or drop its entry if that is stale.
  if first and first ~= formerFirst and first ~= owner and count > 0 then publish(channel, count) end
  if mode == 'none' then dequeue(queue, alive, owner, channel, count) else enqueue(queue, alive, owner) end
  return ${RECHECK_MS}
end

local function admit(queue, alive, order, count, permits, owner, mode, channel)
  if order == 'fair' then return admitInOrder(queue, alive, count, tonumber(permits), owner, mode, channel) end
  return admitInTurn(queue, count, tonumber(permits), owner, mode)
end`;

export const queueKeys = ['queue', 'alive'] as const;
export const admitArgs = ['order', 'permits', 'owner', 'mode', 'channel'] as const;

/** `pool` is there because a proxy sends a script to the shard of its first key. */
export const permitQueueOperations = {
  /** Gives a fair waiter its place. Replay: one place. */
  enqueue: { keys: ['pool', ...queueKeys], args: ['owner'], lua: `enqueue(queue, alive, owner)` },

  /** Gives up a place, and wakes those that it held back. */
  withdraw: {
    keys: ['pool', ...queueKeys],
    args: admitArgs,
    lua: `
      local left = availableIn(pool)
      if order == 'fair' then return dequeue(queue, alive, owner, channel, left) end
      local hadPlace = redis.call('HDEL', queue, clientOf(owner) .. ' ' .. permits) == 1
      if hadPlace and left > 0 then publish(channel, left) end`,
  },
} as const;
