import { defineScript } from '../../server/script.js';
import { WAITER_LIFE_MS } from '../../../../kinds/shared/timing.js';

/** Keeps one script short when a process dies with very many waits. */
const MAX_REMOVED = 500;

// `waits` has `<id>` -> `<order> <since> <details as JSON>`, and the last order under `order`.
// `index` is sorted by text. It has `<id>` for each wait, and `#<hash of a lock's id> <id>` for each
// lock that it holds. `alive` has each reporter, with the time of its last report.
export const waits = defineScript('', {
  /**
   * Applies a `WaitReport`, and follows the searched waits to those that hold what they want.
   * Reply: {time, the reporter's count, '<id> <reported at> <value>', …}. Replay: the same.
   */
  exchange: {
    keys: ['waits', 'index', 'alive'],
    args: ['reporter', 'added', 'ended', 'search'],
    weight: 32,
    lua: `
      local function detailsIn(value) return cjson.decode(string.match(value, '^%d+ %d+ (.*)')) end
      local function heldAs(lockId) return '#' .. redis.sha1hex(lockId) .. ' ' end
      local function startingWith(prefix, limit)
        return redis.call('ZRANGEBYLEX', index, '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, limit)
      end
      local function remove(id)
        local value = redis.call('HGET', waits, id)
        for _, held in ipairs(value and detailsIn(value).holds or {}) do redis.call('ZREM', index, heldAs(held[1]) .. id) end
        redis.call('ZREM', index, id)
        redis.call('HDEL', waits, id)
      end

      local aliveAfter = now() - ${WAITER_LIFE_MS}
      local dead = redis.call('ZRANGEBYSCORE', alive, '-inf', aliveAfter, 'LIMIT', 0, 1)[1]
      local left = dead and startingWith(dead .. '.', ${MAX_REMOVED})
      for _, id in ipairs(left or {}) do remove(id) end
      if left and #left < ${MAX_REMOVED} then redis.call('ZREM', alive, dead) end
      for _, id in ipairs(cjson.decode(ended)) do remove(id) end

      for _, wait in ipairs(cjson.decode(added)) do
        if redis.call('ZADD', index, 0, wait.id) == 1 then
          local order = redis.call('HINCRBY', waits, 'order', 1)
          redis.call('HSET', waits, wait.id, string.format('%d %d ', order, now() - wait.waitedMs) .. wait.details)
          for _, held in ipairs(cjson.decode(wait.details).holds) do redis.call('ZADD', index, 0, heldAs(held[1]) .. wait.id) end
        end
      end
      local count = redis.call('ZLEXCOUNT', index, '[' .. reporter .. '.', '(' .. reporter .. '.~')
      if count > 0 then
        redis.call('ZADD', alive, now(), reporter)
        for _, key in ipairs({ waits, index, alive }) do redis.call('PEXPIRE', key, ${WAITER_LIFE_MS}) end
      elseif redis.call('ZREM', alive, reporter) == 1 and redis.call('EXISTS', alive) == 0 then
        redis.call('DEL', waits, index)
      end

      local reply, seen = { now(), count }, { order = true }
      local queue = search == '"all"' and redis.call('HKEYS', waits) or cjson.decode(search)
      -- The loop also visits what it appends.
      for _, id in ipairs(queue) do
        local value = not seen[id] and redis.call('HGET', waits, id)
        local reportedAt = value and redis.call('ZSCORE', alive, string.match(id, '^(.*)%.'))
        seen[id] = true
        if reportedAt and tonumber(reportedAt) > aliveAfter then
          reply[#reply + 1] = id .. ' ' .. reportedAt .. ' ' .. value
          for _, wanted in ipairs(detailsIn(value).wants) do
            local prefix = heldAs(wanted[1])
            for _, holder in ipairs(seen[prefix] and {} or startingWith(prefix, -1)) do
              queue[#queue + 1] = string.sub(holder, #prefix + 1)
            end
            seen[prefix] = true
          end
        end
      end
      return reply`,
  },
});
