import { defineScript } from '../../server/script.js';
import { FIELDS, hashLua, MESSAGES, unsharedLua } from './protocol.js';
import { holdersLua } from '../read-write/read-write.lua.js';

// Only the lock is a declared key, and the rest is read with pcall, so that this works for a user
// whose ACL covers the lock alone.
export const inspection = defineScript(hashLua + holdersLua, {
  /**
   * Describes a lock of any kind, and writes nothing.
   * Reply: {ms left, time, listeners, waiters, holders, limit or 0}, and each holder is
   * {field, count, ms left, info, token}.
   */
  describe: {
    keys: ['lock'],
    args: ['tagged', 'queue', 'places', 'channel', 'readWriteChannel'],
    weight: 32,
    lua: `
      local shape, left, holders, waiters = shapeOf(lock), redis.call('PTTL', lock), {}, {}
      local ours = redis.call('HMGET', lock, INFO, TOKEN, NEXT, WAITING, '${FIELDS.limit}')
      local fields = redis.call('HGETALL', lock)
      for i = 1, #fields, 2 do
        local field, count = fields[i], fields[i + 1]
        if shape == 'limiter' then
          local expiry, holdCount, info = string.match(count, '^(%d+) (%d+) (.*)')
          if expiry and tonumber(expiry) > now() then holders[#holders + 1] = { field, holdCount, expiry - now(), info, '' } end
        elseif shape == 'mutex' and not string.find(field, '^rlock:') then
          holders[#holders + 1] = { field, count, left, ours[1] or '- reentrant', ours[2] or '' }
        elseif shape ~= 'mutex' and field ~= 'mode' then
          local own = leaseLeft(lock, tagged, field)
          local info = isOurs(field) and redis.call('GET', leaseKey(tagged, field))
          info = info or (isWriter(field) and '- write' or '- read')
          if own ~= -2 then holders[#holders + 1] = { field, count, own, info, '' } end
        end
      end
      for client in string.gmatch((ours[3] or '') .. ' ' .. (ours[4] or ''), '~?(%S+)') do
        -- An owner here is the head of the fair queue, which follows.
        if not string.find(client, ':') then waiters[#waiters + 1] = client end
      end
      local queued = redis.pcall('LRANGE', queue, 0, -1)
      for _, waiter in ipairs(queued) do waiters[#waiters + 1] = waiter end
      local entries, live = redis.pcall('HGETALL', places), {}
      for i = 1, #entries, 2 do
        local order, expiresAt = string.match(entries[i + 1], '(%d+) (%d+)')
        if tonumber(expiresAt) > now() then live[#live + 1] = { entries[i], tonumber(order) } end
      end
      table.sort(live, function(a, b) return a[2] < b[2] or a[2] == b[2] and a[1] < b[1] end)
      for _, place in ipairs(live) do waiters[#waiters + 1] = place[1] end
      -- The hash of these kinds may outlast its last lease.
      if shape and shape ~= 'mutex' then
        left = -2
        for _, holder in ipairs(holders) do left = math.max(left, holder[3]) end
      end
      local listening = (listeners(channel) or 0) + (listeners(readWriteChannel) or 0)
      return { left, now(true) or 0, listening, waiters, holders, string.match(ours[5] or '0', '^%d+') }`,
  },

  /**
   * Deletes the lock and wakes its waiters, if any of the `seen` fields, separated by line breaks,
   * is still there. Reply: 1 if it was a mutex that it deleted. Replay: no effect, even if someone else has taken it since.
   */
  force: {
    keys: ['lock'],
    args: ['seen', 'tagged', 'queue', 'channel', 'readWriteChannel'],
    lua: `
      local shape, isSame = shapeOf(lock), false
      for field in string.gmatch(seen, '[^\\n]+') do
        isSame = isSame or redis.call('HEXISTS', lock, field) == 1
      end
      if not isSame then return end
      ${unsharedLua} checkUnshared(lock)
      local isReadWrite = shape == 'read' or shape == 'write'
      if isReadWrite then
        for _, field in ipairs(redis.call('HKEYS', lock)) do redis.pcall('DEL', leaseKey(tagged, field)) end
      end
      redis.call('DEL', lock)
      if isReadWrite then return announce(readWriteChannel) end
      publish(channel, '${MESSAGES.free}')
      local first = redis.pcall('LINDEX', queue, 0)
      if type(first) == 'string' then publish(channel .. ':' .. first, '${MESSAGES.free}') end
      return 1`,
  },
});
