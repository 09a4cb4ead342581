import { defineScript, RENEWAL_WEIGHT } from '../../server/script.js';
import { counterLua, counterOperations, once } from '../shared/counter.lua.js';
import {
  admitArgs,
  permitQueueLua,
  permitQueueOperations,
  queueKeys,
} from '../shared/permit-queue.lua.js';

/** Keeps one script short when very many permits expire together. */
const MAX_REAPED = 2000;

const helpers = `${counterLua}${permitQueueLua}
-- Redisson's permit ids are 16 bytes. Those of one claim share the first 12.
local function permitId(claimId, number) return claimId .. struct.pack('>I4', number) end

local function reap(counter, expiries, channel)
  local count = countAt(counter) or 0
  local expired = redis.call('ZRANGEBYSCORE', expiries, 0, now(), 'LIMIT', 0, ${MAX_REAPED})
  if #expired == 0 then return count end
  redis.call('ZREM', expiries, unpack(expired))
  return addTo(counter, channel, #expired)
end

local function expiryOf(expiries, claimId)
  local expiry = tonumber(redis.pcall('ZSCORE', expiries, permitId(claimId, 1)))
  return expiry and expiry > now() and expiry
end

-- 'own' is the claim's expiry so far, if it has one. It is never brought forward.
local function setExpiry(expiries, claimId, permits, own, expiry)
  -- An unchanged score is no write, and WAIT needs one.
  if own and own >= expiry then expiry = own redis.call('ZADD', expiries, own + 1, permitId(claimId, 1)) end
  for number = 1, tonumber(permits) do redis.call('ZADD', expiries, expiry, permitId(claimId, number)) end
end

-- An expired permit counts the same whether or not it has been returned to the counter yet.
local function totalOf(counter, expiries) return availableIn(counter) + redis.call('ZCARD', expiries) end`;

const keys = ['counter', 'expiries'] as const;

export const script = defineScript(helpers, {
  ...counterOperations,
  ...permitQueueOperations,

  /** Takes permits under a lease. Reply: 0, or {ms to wait, 1 if it has no count}. Replay: the same permits. */
  acquire: {
    keys: [...keys, ...queueKeys],
    args: [...admitArgs, 'claimId', 'lease'],
    lua: `
      local count = reap(counter, expiries, channel)
      local own = expiryOf(expiries, claimId)
      if not own then
        local wait = admit(queue, alive, order, count, permits, owner, mode, channel)
        if wait then
          local soonest = redis.call('ZRANGE', expiries, 0, 0, 'WITHSCORES')[2]
          return { math.max(1, math.min(soonest and soonest - now() or wait, wait)), countAt(counter) and 0 or 1 }
        end
        redis.call('DECRBY', counter, permits)
      end
      setExpiry(expiries, claimId, permits, own, now() + lease)
      -- A pool that has been given a lifetime ends as a whole, as in Redisson.
      local life = redis.call('PTTL', counter)
      if life > 0 then redis.call('PEXPIRE', expiries, life) end
      return 0`,
  },

  /** Prolongs permits that have not expired. Reply: 1 or 0. */
  renew: {
    keys,
    args: ['claimId', 'permits', 'lease'],
    weight: 2 * RENEWAL_WEIGHT,
    lua: `
      local expiry = expiryOf(expiries, claimId)
      if not expiry then return 0 end
      -- Removes nothing. It is allowed when memory is full, and after it so is the rest.
      redis.call('ZREM', expiries, '')
      if lease == '0' then return 1 end
      setExpiry(expiries, claimId, permits, expiry, now() + lease)
      return 1`,
  },

  /** Returns leased permits. Reply: nothing if they had expired, else 0. Replay: no effect. */
  release: {
    keys,
    args: ['claimId', 'permits', 'channel'],
    lua: `
      local held, returned = expiryOf(expiries, claimId), 0
      for number = 1, tonumber(permits) do
        returned = returned + (tonumber(redis.pcall('ZREM', expiries, permitId(claimId, number))) or 0)
      end
      if returned > 0 then addTo(counter, channel, returned) end
      return held and 0`,
  },

  /** Gives leased permits to another claim. Reply: 1 if `to` has them now, else 0. Replay: the same permits. */
  transfer: {
    keys,
    args: ['from', 'to', 'permits', 'lease'],
    lua: `
      local own = expiryOf(expiries, to)
      if not own and not expiryOf(expiries, from) then return 0 end
      redis.call('ZREM', expiries, '')
      -- The new members come first, since a set that becomes empty loses its own expiry.
      setExpiry(expiries, to, permits, own, now() + lease)
      for number = 1, tonumber(permits) do redis.call('ZREM', expiries, permitId(from, number)) end
      return 1`,
  },

  /** Reply: available and leased permits together. */
  total: { keys, args: [], lua: `return totalOf(counter, expiries)` },

  setTotal: once({
    keys: ['expiries'],
    args: ['total'],
    lua: `return addTo(counter, channel, total - totalOf(counter, expiries))`,
  }),

  /** Reply: how many permits are available, once expired ones have come back. */
  available: { keys, args: ['channel'], lua: `return reap(counter, expiries, channel)` },

  acquired: {
    keys,
    args: ['channel'],
    lua: `reap(counter, expiries, channel) return redis.call('ZCARD', expiries)`,
  },
});
