import { RECHECK_MS, RESERVATION_MS, WAITER_LIFE_MS } from './protocol.js';

const MAX_FAIR_WAITERS = 100_000;

/**
 * Decides whose request for permits is served. Both functions give nothing if the request may take
 * its permits, and otherwise how long to wait. Redisson's clients keep no place in either queue.
 */
export const permitQueueLua = `
local function clientOf(owner) return string.match(owner, '^(.*):') end

-- Processes take turns, and any request that fits is served. 'places' has '<client> <permits>' ->
-- '<number> <expires at> <offered at>' for each process that waits. Permits that would serve an
-- earlier place are kept for it, for a short time.
local function admitInTurn(places, count, permits, owner, mode)
  local entries = redis.call('HGETALL', places)
  if #entries == 0 and count >= permits then return end
  local place, others, own, last = clientOf(owner) .. ' ' .. permits, {}, nil, 0
  for i = 1, #entries, 2 do
    local number, expiresAt, offeredAt = string.match(entries[i + 1], '(%d+) (%d+) (%d+)')
    last = math.max(last, number)
    if entries[i] == place then own = tonumber(number)
    elseif tonumber(expiresAt) <= now() then redis.call('HDEL', places, entries[i])
    else others[#others + 1] = { tonumber(number), entries[i], offeredAt ~= '0' } end
  end
  table.sort(others, function(a, b) return a[1] < b[1] end)
  local left, wait = count, ${RECHECK_MS}
  for _, other in ipairs(others) do
    local wanted = tonumber(string.match(other[2], '%d+$'))
    if other[1] < (own or math.huge) and wanted <= left then
      left, wait = left - wanted, ${RESERVATION_MS}
      local offer = string.format('%d %d %d', other[1], now() + ${RESERVATION_MS}, now())
      if not other[3] then redis.call('HSET', places, other[2], offer) end
    end
  end
  if left >= permits or mode == 'none' then
    if own then redis.call('HDEL', places, place) end
  else
    redis.call('HSET', places, place, string.format('%d %d 0', own or last + 1, now() + ${WAITER_LIFE_MS}))
    redis.call('PEXPIRE', places, ${WAITER_LIFE_MS})
  end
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
