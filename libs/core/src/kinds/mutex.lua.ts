import { defineScript, RENEWAL_WEIGHT } from '../redis/script.js';
import { FIELDS, hashLua, HEAD_START_MS, MESSAGES, RESERVATION_MS } from './protocol.js';

/** Lua that the plain and the fair lock share. */
export const exclusiveLua = `${hashLua}
local function checkExclusive(lock)
  if shapeOf(lock) ~= 'mutex' then misuse('is in use as a read-write lock. Give each kind its own name.') end
end

-- Keeps others out for a last stretch. They slept on the old lease, so they must look again.
local function lingerFor(lock, channel, ms)
  redis.call('PEXPIRE', lock, ms)
  publish(channel, '${MESSAGES.free}')
  return 0
end`;

/**
 * Sets the hold count and prolongs the lease, if the owner still holds.
 * Reply: 1 or 0. Replay: the count is set, not added to, so twice is the same as once.
 */
export const renew = {
  keys: ['lock'],
  args: ['owner', 'lease', 'count'],
  weight: RENEWAL_WEIGHT,
  lua: `
    if redis.call('HEXISTS', lock, owner) == 0 then return 0 end
    -- Always a write, for WAIT to count, and first, since it is allowed when memory is full.
    redis.call('PEXPIRE', lock, math.max(redis.call('PTTL', lock), tonumber(lease), 1))
    redis.call('HSET', lock, owner, count)
    return 1`,
} as const;

/**
 * Takes the lock from `owner`, and keeps it for `client`. The hash stays, so that nobody slips in and
 * the queue survives. PEXPIRE is allowed when memory is full, and after it so is the rest.
 */
const reserve = `
  redis.call('PEXPIRE', lock, '${RESERVATION_MS}')
  redis.call('HSET', lock, '${FIELDS.next}', client)
  redis.call('HDEL', lock, owner, '${FIELDS.info}', '${FIELDS.token}')`;

const helpers = `${exclusiveLua}
-- How the lock stands for an owner: 'free', 'reserved' for its client, its 'own' or 'taken'.
local function standing(lock, owner, about)
  if redis.call('EXISTS', lock) == 0 then return 'free' end
  local seen = redis.call('HMGET', lock, owner, NEXT, INFO)
  if seen[1] then return 'own' end
  if seen[2] then return seen[2] == clientOf(owner) and 'reserved' or 'taken', true end
  if not seen[3] then checkExclusive(lock) end
  if not string.find(about, '^red') ~= not string.find(seen[3] or about, '^%d* ?red') then
    misuse('is in use both as a RedLock and as a lock on one server. Give each kind its own name.')
  end
  return 'taken', seen[3]
end

local function grant(lock, counter, state, owner, lease, about)
  if state == 'own' then
    prolong(lock, lease)
    return tonumber(redis.call('HGET', lock, TOKEN)) or 0
  end
  local token = counter and redis.call('INCR', counter) or 0
  redis.call('HSET', lock, owner, '1', INFO, stamped(about))
  redis.call('PEXPIRE', lock, lease)
  if counter then redis.call('HSET', lock, TOKEN, token) end
  if state == 'reserved' then redis.call('HDEL', lock, NEXT) end
  return token
end

-- Gives a client its place among those that wait, or takes it away.
local function queueUp(lock, client, stay)
  local before = redis.call('HGET', lock, WAITING) or ''
  local entry = stay ~= 'leaves' and (stay == 'polls' and '~' or '') .. client
  local queue = {}
  for other in string.gmatch(before, '%S+') do
    if other ~= client and other ~= '~' .. client then queue[#queue + 1] = other
    elseif entry then queue[#queue + 1], entry = entry, nil end
  end
  queue[#queue + 1] = entry or nil
  local after = table.concat(queue, ' ')
  if after == before then return end
  if after == '' then redis.call('HDEL', lock, WAITING) else redis.pcall('HSET', lock, WAITING, after) end
end

local function acquire(lock, counter, owner, lease, about, stay)
  local state, isOurs = standing(lock, owner, about)
  if state ~= 'taken' then return grant(lock, counter, state, owner, lease, about) end
  if isOurs then queueUp(lock, clientOf(owner), stay) end
  return { untilFree(lock) }
end

local function free(lock, channel, message)
  redis.call('DEL', lock)
  publish(channel, message)
end

-- Ends this client's turn, and gives how long it should leave the lock alone.
-- Each of our clients also listens on a channel of its own, which shows who is still there, and
-- whether the shared channel has listeners that are not ours.
local function passOn(lock, owner, channel, waiting, stay)
  local me, queue = clientOf(owner), {}
  local ours = listeners(channel .. ':' .. me)
  for polls, client in string.gmatch(ours and waiting or '', '(~?)(%S+)') do
    local heard = client ~= me and listeners(channel .. ':' .. client)
    if heard and (heard > 0 or polls == '~') then
      ours, queue[#queue + 1] = ours + heard, polls .. client
    end
  end
  if not ours or listeners(channel) > ours then
    free(lock, channel, '${MESSAGES.freeForOthers}')
    return ${HEAD_START_MS}
  end
  if stay ~= 'leaves' then queue[#queue + 1] = (stay == 'polls' and '~' or '') .. me end
  if #queue == 0 then
    free(lock, channel, '${MESSAGES.free}')
    return 0
  end
  local client = string.match(table.remove(queue, 1), '^~?(.*)')
  ${reserve}
  if #queue == 0 then redis.call('HDEL', lock, WAITING)
  else redis.call('HSET', lock, WAITING, table.concat(queue, ' ')) end
  if client == me then return 0 end
  publish(channel .. ':' .. client, '${MESSAGES.free}')
  if #queue > 0 then publish(channel, '${MESSAGES.passedOn}') end
  return stay == 'leaves' and 0 or ${RESERVATION_MS}
end`;

export const mutex = defineScript(helpers, {
  /**
   * Grants the lock if it is free, reserved for this client, or this owner's already.
   * Reply: 0, or {ms to wait}. A refusal queues the client if it stays. Replay: one hold.
   */
  acquire: {
    keys: ['lock'],
    args: ['owner', 'lease', 'about', 'stay'],
    shortcut: `
      local isFree = redis.call('EXISTS', lock) == 0
      if isFree or redis.call('HGET', lock, '${FIELDS.next}') == string.match(owner, '^(.*):') then
        redis.call('HSET', lock, owner, '1', '${FIELDS.info}', stamped(about))
        redis.call('PEXPIRE', lock, lease)
        if not isFree then redis.call('HDEL', lock, '${FIELDS.next}') end
        return 0
      end`,
    lua: `return acquire(lock, nil, owner, lease, about, stay)`,
  },

  /** The same, with the next token as its reply. Replay: one hold, with one token. */
  acquireFenced: {
    keys: ['lock', 'counter'],
    args: ['owner', 'lease', 'about', 'stay'],
    lua: `return acquire(lock, counter, owner, lease, about, stay)`,
  },

  /**
   * Ends the hold, and frees the lock or reserves it for the client whose turn is next.
   * Reply: nothing if the owner did not hold, else ms to leave it to others. Replay: no effect.
   */
  release: {
    keys: ['lock'],
    args: ['owner', 'channel', 'following', 'linger'],
    shortcut: `
      local seen = redis.call('HMGET', lock, owner, '${FIELDS.waiting}')
      if not seen[1] then return end
      if following == 'keeps' then
        local client = string.match(owner, '^(.*):')
        ${reserve}
        return 0
      end
      if following == 'leaves' and linger == '0' and not seen[2] then
        redis.call('DEL', lock)
        local heard = publish(channel, '${MESSAGES.free}')
        local ours = heard > 0 and listeners(channel .. ':' .. string.match(owner, '^(.*):')) or 0
        return heard > ours and ${HEAD_START_MS} or 0
      end`,
    lua: `
      if linger ~= '0' then return lingerFor(lock, channel, linger) end
      return passOn(lock, owner, channel, redis.call('HGET', lock, WAITING), following)`,
  },

  renew,

  /** Takes a client out of the queue, and passes on a reservation that it will not use. */
  withdraw: {
    keys: ['lock'],
    args: ['owner', 'channel'],
    lua: `
      local seen = redis.call('HMGET', lock, NEXT, WAITING)
      if seen[1] == clientOf(owner) then passOn(lock, owner, channel, seen[2], 'leaves')
      elseif seen[2] then queueUp(lock, clientOf(owner), 'leaves')
      elseif redis.call('EXISTS', lock) == 0 then publish(channel, '${MESSAGES.free}') end`,
  },

  /**
   * Grants every lock or none. KEYS: each lock, followed by its counter if its letter in `kinds`
   * is 'f'. Reply: {1, each token or 0}, or {0, position of the first that is taken}.
   */
  acquireAll: {
    keys: [],
    args: ['owner', 'lease', 'kinds', 'plainAbout', 'fencedAbout'],
    lua: `
      local members, key = {}, 1
      for position = 1, #kinds do
        local counter = string.sub(kinds, position, position) == 'f' and KEYS[key + 1] or nil
        local state = standing(KEYS[key], owner, plainAbout)
        if state == 'taken' then return { 0, position - 1 } end
        if counter and not string.find(redis.call('GET', counter) or '0', '^%d+$') then
          misuse('has a member whose fencing counter is not a number')
        end
        members[position], key = { KEYS[key], counter, state }, key + (counter and 2 or 1)
      end
      local reply = { 1 }
      for position, it in ipairs(members) do
        reply[position + 1] = grant(it[1], it[2], it[3], owner, lease, it[2] and fencedAbout or plainAbout)
      end
      return reply`,
  },

  /** One server's vote in a RedLock. Reply: 0, or {ms to wait, the owner that holds}. */
  vote: {
    keys: ['lock'],
    args: ['owner', 'lease', 'about'],
    lua: `
      local reply = acquire(lock, nil, owner, lease, about, 'leaves')
      if reply == 0 then return 0 end
      for _, field in ipairs(redis.call('HKEYS', lock)) do
        if not string.find(field, '^rlock:') then reply[2] = field end
      end
      return reply`,
  },

  /** Takes back a vote that won no quorum. It wakes nobody: the lock is no freer than it was. */
  retract: {
    keys: ['lock'],
    args: ['owner'],
    lua: `if redis.call('HEXISTS', lock, owner) == 1 then redis.call('DEL', lock) end`,
  },
});
