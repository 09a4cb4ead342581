import { WAITER_LIFE_MS } from '../../../../kinds/shared/timing.js';

/**
 * The queue of processes that read-write locks, limiters and semaphores keep. It is a hash of
 * `<name>` -> `<order> <expires at>`, and then whatever the kind adds.
 */
export const placesLua = `
-- Drops the places that have expired. Gives the others, earliest first, and then the one called 'own'.
local function placesIn(queue, own)
  local entries, others, ownPlace = redis.call('HGETALL', queue), {}
  for i = 1, #entries, 2 do
    local order, expiresAt, details = string.match(entries[i + 1], '(%d+) (%d+)(.*)')
    local place = { name = entries[i], order = tonumber(order), expiresAt = tonumber(expiresAt), details = details }
    if place.expiresAt <= now() then redis.call('HDEL', queue, place.name)
    elseif place.name == own then ownPlace = place
    else others[#others + 1] = place end
  end
  if #others > 1 then table.sort(others, function(a, b) return a.order < b.order end) end
  return others, ownPlace
end

local function keepPlace(queue, name, order, details)
  redis.call('HSET', queue, name, string.format('%d %d', order, now() + ${WAITER_LIFE_MS}) .. details)
  redis.call('PEXPIRE', queue, ${WAITER_LIFE_MS})
end`;
