import { defineScript } from '../../server/script.js';
import { queueLua } from '../reentrant/reentrant.lua.js';
import { exclusiveLua, grantLua, renew } from '../shared/exclusive.lua.js';
import { HEARTBEAT_MS, WAITER_LIFE_MS } from '../../../../kinds/shared/timing.js';
import { MESSAGES, unsharedLua } from '../shared/protocol.js';

const MAX_WAITERS = 10_000;
/** What a Redisson waiter takes off the deadlines behind it when it leaves the queue, by default. */
const JAVA_WAIT_MS = 300_000;

// `queue` and `deadlines` are Redisson's, and have every waiter. The other two keys are ours.
//
// The first waiter of each process has a score in `alive`, which its heartbeats raise and Java
// cannot lower. The rest are `followers`: they cost nothing while they wait, and their deadlines are
// past. The script that takes a first waiter out promotes the next of its process. So a follower is
// at the head only if its process is dead, and then anyone drops it, Java too.
const helpers = `${exclusiveLua}${grantLua}${queueLua}
local function isOurs(waiter) return string.find(waiter, '@', 1, true) end

-- Sorts by process, and then in the order in which that process made its claims.
local function followerOf(waiter)
  local client, number = string.match(waiter, '^(.*):(%d+)$')
  return client and string.format('%s %016d', client, number) or waiter
end

local function followersOf(q, owner, limit)
  local client, waiters = clientOf(owner), {}
  local found = redis.call('ZRANGEBYLEX', q.followers, '[' .. client .. ' ', '(' .. client .. '!', 'LIMIT', 0, limit)
  for i, follower in ipairs(found) do waiters[i] = client .. ':' .. string.match(follower, ' 0*(%d+)$') end
  return waiters
end

local function firstOfProcess(q, owner)
  local prefix = string.match(owner, '^.*:')
  for _, waiter in ipairs(redis.call('ZRANGE', q.alive, 0, -1)) do
    if string.sub(waiter, 1, #prefix) == prefix then return waiter end
  end
end

local function dequeue(q, waiter)
  redis.call('ZREM', q.followers, followerOf(waiter))
  if redis.call('ZREM', q.deadlines, waiter) + redis.call('ZREM', q.alive, waiter) > 0
    or redis.call('LINDEX', q.queue, 0) == waiter then redis.call('LREM', q.queue, 1, waiter) end
end

local function leave(q, owner)
  local wasFirstOfProcess = redis.call('ZSCORE', q.alive, owner)
  dequeue(q, owner)
  local follower = wasFirstOfProcess and followersOf(q, owner, 1)[1]
  if not follower then return end
  redis.call('ZREM', q.followers, followerOf(follower))
  redis.call('ZADD', q.alive, now() + ${WAITER_LIFE_MS}, follower)
  redis.call('ZADD', q.deadlines, 'XX', 'GT', now() + ${WAITER_LIFE_MS}, follower)
end

-- Drops waiters that have expired. Gives the first that has not, and when it will.
local function firstWaiter(q)
  if redis.call('EXISTS', q.queue) == 0 then return end
  for _, dead in ipairs(redis.call('ZRANGEBYSCORE', q.alive, '-inf', now())) do dequeue(q, dead) end
  while true do
    local first = redis.call('LINDEX', q.queue, 0)
    if not first then return end
    local expiresAt = tonumber(redis.call('ZSCORE', isOurs(first) and q.alive or q.deadlines, first))
    if expiresAt and expiresAt > now() then return first, expiresAt end
    dequeue(q, first)
  end
end

local function hasJavaWaiters(q)
  return redis.call('LLEN', q.queue) > redis.call('ZCARD', q.alive) + redis.call('ZCARD', q.followers)
end

-- A queue of our own waiters vanishes with the last of them. Java's entries must not expire.
local function updateExpiry(q)
  if redis.call('EXISTS', q.alive) == 0 then redis.call('DEL', q.followers) end
  local keep = hasJavaWaiters(q)
  for _, key in ipairs({ q.queue, q.deadlines }) do
    if keep then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, ${WAITER_LIFE_MS}) end
  end
  redis.call('PEXPIRE', q.alive, ${WAITER_LIFE_MS})
  redis.call('PEXPIRE', q.followers, ${WAITER_LIFE_MS})
end

-- A deadline that will still be 'expiresAt' or later when the Java waiters ahead have lowered it.
local function deadlineFor(q, owner, expiresAt)
  if not hasJavaWaiters(q) then return expiresAt end
  for _, ahead in ipairs(redis.call('LRANGE', q.queue, 0, -1)) do
    if ahead == owner then break end
    if not isOurs(ahead) then
      -- One that waits for longer takes more off, and its own deadline shows how much.
      local theirs = tonumber(redis.call('ZSCORE', q.deadlines, ahead)) or 0
      expiresAt = math.max(expiresAt + ${JAVA_WAIT_MS}, theirs + ${WAITER_LIFE_MS})
    end
  end
  return expiresAt
end

local function enqueue(q, owner, isFollower)
  if not redis.call('ZSCORE', q.deadlines, owner) then
    if redis.call('LLEN', q.queue) >= ${MAX_WAITERS} then
      misuse('has ${MAX_WAITERS} waiters, the most that a fair lock takes')
    end
    redis.call('RPUSH', q.queue, owner)
  end
  local expiresAt = isFollower and now() or now() + ${WAITER_LIFE_MS}
  if isFollower then redis.call('ZADD', q.followers, 0, followerOf(owner)) else
    redis.call('ZREM', q.followers, followerOf(owner))
    redis.call('ZADD', q.alive, expiresAt, owner)
  end
  redis.call('ZADD', q.deadlines, deadlineFor(q, owner, expiresAt), owner)
  -- A Java waiter counts its deadline from that of the last in the queue.
  local last = redis.call('LINDEX', q.queue, -1)
  if last ~= owner and isOurs(last) then redis.call('ZADD', q.deadlines, 'XX', 'GT', now(), last) end
end

-- A waiter that has just become the first must look even at a held lock, whose lease may have been cut short.
local function wakeFirst(q, lock, channel, isNew)
  local first = firstWaiter(q)
  if first and (isNew or redis.call('EXISTS', lock) == 0) then publish(channel .. ':' .. first, '${MESSAGES.free}') end
  updateExpiry(q)
end`;

const keys = ['lock', 'queue', 'deadlines', 'alive', 'followers'] as const;
const q = `local q = { queue = queue, deadlines = deadlines, alive = alive, followers = followers }`;

export const script = defineScript(helpers, {
  /**
   * Grants the lock if it is free and nobody is ahead. A caller that waits is queued, or keeps its
   * place; one that does not is taken out. Reply: 0, or {ms to wait}. Replay: one hold, one place.
   */
  acquire: {
    keys,
    args: ['owner', 'channel', 'lease', 'about', 'mode'],
    lua: `${q}
      local isHeld, seen = redis.call('EXISTS', lock) == 1, {}
      if isHeld then seen = redis.call('HMGET', lock, owner, NEXT, INFO) end
      if seen[1] then
        prolong(lock, lease)
        return 0
      end
      if isHeld then checkExclusive(lock) end
      local isReserved = seen[2] == owner
      -- Being here proves that it is alive, however late its heartbeat is.
      local wasFirst = redis.call('LINDEX', queue, 0)
      if wasFirst then redis.call('ZADD', alive, 'XX', now() + ${WAITER_LIFE_MS}, owner) end
      if wasFirst and mode ~= 'none' and not redis.call('ZSCORE', deadlines, owner) then
        -- It has lost its place, so those that follow it in its process go to the back too.
        for _, follower in ipairs(followersOf(q, owner, -1)) do dequeue(q, follower) end
        local other = firstOfProcess(q, owner)
        if other then dequeue(q, other) end
      end
      local first, expiresAt = firstWaiter(q)
      if isReserved or (not isHeld and (not first or first == owner)) then
        grant(lock, owner, lease, about)
        if isReserved then redis.call('HDEL', lock, NEXT) end
        if wasFirst then leave(q, owner) updateExpiry(q) end
        return 0
      end
      if mode == 'none' then leave(q, owner) else enqueue(q, owner) end
      if mode == 'none' and first == owner then wakeFirst(q, lock, channel, true) end
      updateExpiry(q)
      if not isHeld and first ~= wasFirst then publish(channel .. ':' .. first, '${MESSAGES.free}') end
      -- Callers that use this name as a plain lock take turns, and so give the head of the queue one.
      local takesTurns = seen[2] or (seen[3] and not string.find(seen[3], '^%d+ fair'))
      if takesTurns and (not first or first == owner) then updateQueue(lock, owner, mode) end
      return { math.min(isHeld and untilFree(lock) or expiresAt - now() + 1, ${HEARTBEAT_MS}) }`,
  },

  /** Gives a place to a waiter that is behind another in its process. Replay: one place. */
  enqueue: {
    keys,
    args: ['owner'],
    lua: `${q}
      if redis.call('ZSCORE', deadlines, owner) or redis.call('HEXISTS', lock, owner) == 1 then return end
      enqueue(q, owner, firstOfProcess(q, owner))
      updateExpiry(q)`,
  },

  /**
   * Ends the owner's hold or wait, and wakes the first waiter if the lock is free.
   * Reply: nothing if the owner did not hold, else 0. Replay: a spare wake-up.
   */
  release: {
    keys,
    args: ['owner', 'channel', 'delay'],
    lua: `${q}
      local seen = redis.pcall('HMGET', lock, owner, NEXT)
      if seen[1] or seen[2] == owner then ${unsharedLua} checkUnshared(lock) end
      if seen[1] and delay ~= '0' then
        -- A Java waiter listens on its own channel only, and slept on the old lease.
        local first = firstWaiter(q)
        if first then publish(channel .. ':' .. first, '${MESSAGES.free}') end
        return releaseAfter(lock, channel, delay)
      end
      if seen[1] or seen[2] == owner then
        redis.call('DEL', lock)
        -- For callers that use this name as a plain lock.
        publish(channel, '${MESSAGES.free}')
      end
      local wasFirst = not seen[1] and redis.call('LINDEX', queue, 0) == owner
      if not seen[1] then leave(q, owner) end
      if not seen[1] and not seen.err then updateQueue(lock, owner, 'none') end
      if not seen[1] or redis.call('EXISTS', queue) == 1 then wakeFirst(q, lock, channel, wasFirst) end
      return seen[1] and 0`,
  },

  renew,
});
