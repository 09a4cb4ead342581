import { CLIENT_LUA, defineScript } from '../../server/script.js';
import { exclusiveLua, grantLua, renew, tokenLua, writeGrantLua } from '../shared/exclusive.lua.js';
import { RECHECK_MS, RESERVATION_MS } from '../../../../kinds/shared/timing.js';
import { BY_OUTSIDER, FIELDS, HEAD_START_MS, MESSAGES, unsharedLua } from '../shared/protocol.js';

// Redis defines each Lua function anew on every run. So that a free lock does not pay for them, the
// functions for a contended one are placed in the operations, at the line where they are needed.

/** The reply for a grant with no token that was reserved for its client. */
export const WAS_RESERVED = -1;

const alwaysLua = `${grantLua}
-- Takes the lock from the owner, and keeps it for a client. The hash stays, so that nobody slips in
-- and the queue survives. PEXPIRE is allowed when memory is full, and after it so is the rest.
local function reserve(lock, owner, client)
  redis.call('PEXPIRE', lock, '${RESERVATION_MS}')
  redis.call('HSET', lock, '${FIELDS.next}', client)
  redis.call('HDEL', lock, owner, '${FIELDS.info}', '${FIELDS.token}')
end`;

export const queueLua = `
-- Gives a client its place among those that wait, or takes it away.
local function updateQueue(lock, client, mode)
  local before = redis.call('HGET', lock, '${FIELDS.waiting}') or ''
  local entry = mode ~= 'none' and (mode == 'polling' and '~' or '') .. client
  local queue = {}
  for other in string.gmatch(before, '%S+') do
    if other ~= client and other ~= '~' .. client then queue[#queue + 1] = other
    elseif entry then queue[#queue + 1], entry = entry, nil end
  end
  queue[#queue + 1] = entry or nil
  local after = table.concat(queue, ' ')
  if after == before then return end
  if after == '' then redis.call('HDEL', lock, '${FIELDS.waiting}')
  else redis.pcall('HSET', lock, '${FIELDS.waiting}', after) end
end`;

const takeLua = `${exclusiveLua}
-- 'free', 'reserved' for the owner's client, its 'own', or 'taken' and whether by one of ours.
local function stateFor(lock, owner, about)
  local seen = redis.call('HMGET', lock, owner, NEXT, INFO)
  if seen[1] then return 'own' end
  if seen[2] then return seen[2] == clientOf(owner) and 'reserved' or 'taken', true end
  if not seen[3] and redis.call('EXISTS', lock) == 0 then return 'free' end
  if not seen[3] then checkExclusive(lock) end
  if not string.find(about, '^red') ~= not string.find(seen[3] or about, '^[%d-]* ?red') then
    misuse('is in use both as a RedLock and as a lock on one server. Give each kind its own name.')
  end
  return 'taken', seen[3]
end

local function take(lock, state, owner, lease, about, draw)
  if state == 'own' then
    prolong(lock, lease)
    return tonumber(redis.call('HGET', lock, TOKEN)) or 0
  end
  local token = grant(lock, owner, lease, about, draw and draw())
  if state == 'reserved' then redis.call('HDEL', lock, NEXT) end
  return token
end`;

const outsidersLua = `
-- Whether the channel has listeners besides this client and the queued ones, which means that Java
-- waits. Nothing if Redis will not say.
local function outsidersWait(channel, waiting, me)
  local heard = listeners(channel)
  if not heard then return nil end
  for client in string.gmatch(waiting and ' ' .. waiting or '', ' ([^~]%S*)') do
    if client ~= me then heard = heard - 1 end
  end
  return heard > 1 or heard == 1 and listeners(channel .. ':' .. me) == 0
end`;

const endTurnLua = `
-- Ends this client's turn, and gives how long it should leave the lock alone.
-- Each of our clients also listens on a channel of its own, which shows who is still there, and
-- whether the shared channel has listeners that are not ours.
local function endTurn(lock, owner, channel, waiting, mode, keepsPlace)
  local me, queue = clientOf(owner), {}
  local place = mode ~= 'none' and (mode == 'polling' and '~' or '') .. me or nil
  local ours = listeners(channel .. ':' .. me)
  for polls, client in string.gmatch(ours and waiting or '', '(~?)(%S+)') do
    local heard = client ~= me and listeners(channel .. ':' .. client)
    if heard and (heard > 0 or polls == '~') then
      ours, queue[#queue + 1] = ours + heard, polls .. client
    elseif client == me and keepsPlace then queue[#queue + 1], place = place, nil end
  end
  local othersListen = not ours or listeners(channel) > ours
  queue[#queue + 1] = place
  if othersListen or #queue == 0 then
    redis.call('DEL', lock)
    leftToOthers = othersListen and lock
    publish(channel, othersListen and '${MESSAGES.freeForOthers}' or '${MESSAGES.free}')
    return othersListen and ${HEAD_START_MS} or 0
  end
  local client = string.match(table.remove(queue, 1), '^~?(.*)')
  reserve(lock, owner, client)
  if #queue == 0 then redis.call('HDEL', lock, '${FIELDS.waiting}')
  else redis.call('HSET', lock, '${FIELDS.waiting}', table.concat(queue, ' ')) end
  if client == me then return 0 end
  publish(channel .. ':' .. client, '${MESSAGES.free}')
  if #queue > 0 then publish(channel, '${MESSAGES.passedOn}') end
  return mode == 'none' and 0 or ${RESERVATION_MS}
end`;

/** Needs `lock`, `owner`, `lease`, `about`, `mode`, and `draw` if it has tokens. It sets `refusal`. */
const acquireLua = `
  if redis.call('EXISTS', lock) == 0 then
    if leftToOthers == lock and mode ~= 'none' then return { ${HEAD_START_MS} } end
    return grant(lock, owner, lease, about, draw and draw())
  end
  ${takeLua}
  local state, isOurs = stateFor(lock, owner, about)
  if state ~= 'taken' then return take(lock, state, owner, lease, about, draw) end
  ${queueLua}
  if isOurs then updateQueue(lock, clientOf(owner), mode) end
  -- A holder that is not ours may publish nothing when it releases, as Redisson's spin lock does.
  local refusal = isOurs and { untilFree(lock) } or { math.min(untilFree(lock), ${RECHECK_MS}), ${BY_OUTSIDER} }`;

/** Needs `lock` and `owner`. It returns unless the owner holds, and sets `waiting`. */
const holdLua = `
  local fields, holds, waiting, hasOthers = redis.pcall('HKEYS', lock)
  for i = 1, #fields do
    local field = fields[i]
    if field == owner then holds = true
    elseif field == '${FIELDS.waiting}' then waiting = redis.call('HGET', lock, field)
    elseif field ~= '${FIELDS.info}' and field ~= '${FIELDS.token}' then hasOthers = true end
  end
  if not holds then return end
  if hasOthers then ${unsharedLua} checkUnshared(lock) end`;

/** Frees a lock that none of our processes is queued for. Needs `lock`, `owner` and `channel`. */
const freeLua = `
  redis.call('DEL', lock)
  local heard = tonumber(redis.pcall(PUBLISH, channel, '${MESSAGES.free}')) or 0
  local ours = heard > 0 and redis.pcall('PUBSUB', NUMSUB, channel .. ':' .. ${CLIENT_LUA})[2] or 0
  return heard > ours and ${HEAD_START_MS} or 0`;

/** Needs the arguments of `release`. */
const releaseLua = `${holdLua}
  if handoff == 'local' or handoff == 'again' then
    ${outsidersLua}
    -- While Java waits, a turn is one grant, unless this client has lost time to make up for.
    local me = clientOf(owner)
    local outsiders = outsidersWait(channel, waiting, me)
    if handoff == 'local' and not outsiders or handoff == 'again' and outsiders and not waiting then
      reserve(lock, owner, me)
      if waiting and string.find(waiting, me, 1, true) then ${queueLua} updateQueue(lock, me, 'none') end
      return 0
    end
    if handoff == 'again' then handoff = 'none' end
  end
  if delay ~= '0' then
    ${exclusiveLua} ${queueLua}
    updateQueue(lock, clientOf(owner), 'none')
    return releaseAfter(lock, channel, delay)
  end
  if handoff == 'none' and not waiting then ${freeLua} end
  ${endTurnLua}
  return endTurn(lock, owner, channel, waiting, handoff, adopted == '1')`;

const args = ['owner', 'lease', 'about', 'mode'] as const;

/** The reentrant lock, with the operations of the kinds that are built on it. */
export const script = defineScript(alwaysLua, {
  /**
   * Grants the lock if it is free, reserved for this client, or this owner's already.
   * Reply: 0, `WAS_RESERVED` or {ms to wait}. A refusal queues a client that waits. Replay: one hold.
   */
  acquire: {
    keys: ['lock'],
    args,
    shortPath: `
      local isFree = redis.call('EXISTS', lock) == 0
      if isFree and leftToOthers ~= lock then ${writeGrantLua} return 0 end
      if not isFree and redis.call('HGET', lock, '${FIELDS.next}') == ${CLIENT_LUA} then
        ${writeGrantLua}
        redis.call('HDEL', lock, '${FIELDS.next}')
        return ${WAS_RESERVED}
      end`,
    lua: `local draw ${acquireLua} return refusal`,
  },

  /** The usual `release`: with no delay, and with nobody waiting in this process. */
  free: {
    keys: ['lock'],
    args: ['owner', 'channel'],
    shortPath: `
      local fields = redis.pcall('HKEYS', lock)
      if #fields == 2 and fields[1] == owner and fields[2] == '${FIELDS.info}' then ${freeLua} end`,
    lua: `local handoff, delay, adopted = 'none', '0', '' ${releaseLua}`,
  },

  /**
   * Ends the hold, and frees the lock or reserves it for the client whose turn is next.
   * Reply: nothing if the owner did not hold, else ms to leave it to others. Replay: no effect.
   */
  release: {
    keys: ['lock'],
    args: ['owner', 'channel', 'handoff', 'delay', 'adopted'],
    lua: releaseLua,
  },

  renew,

  /**
   * Renews a claim that passes between local callers, and records the one that has it now.
   * Reply: nothing if the owner does not hold, else who else waits.
   */
  confirm: {
    keys: ['lock'],
    args: ['owner', 'lease', 'about', 'channel'],
    lua: `${outsidersLua} ${holdLua}
      prolong(lock, lease)
      redis.call('HSET', lock, '${FIELDS.info}', stamped(about))
      local me = clientOf(owner)
      local outsiders = outsidersWait(channel, waiting, me)
      local isAlone = outsiders == false and (not waiting or waiting == me or waiting == '~' .. me)
      return outsiders and 'outsiders' or isAlone and 'nobody' or 'processes'`,
  },

  /** Gives a hold to another owner. Reply: 1 if `to` holds now, else 0. Replay: one hold. */
  transfer: {
    keys: ['lock'],
    args: ['from', 'to', 'lease', 'channel'],
    lua: `
      local seen = redis.pcall('HMGET', lock, from, to)
      if not seen[1] and not seen[2] then return 0 end
      ${unsharedLua} checkUnshared(lock)
      local left = redis.call('PTTL', lock)
      -- A late copy must not cut short a lease that the new owner has extended.
      redis.call('PEXPIRE', lock, seen[2] and math.max(left, tonumber(lease)) or lease)
      if seen[2] then return 1 end
      redis.call('HSET', lock, to, '1')
      redis.call('HDEL', lock, from)
      -- Waiters sleep until the old lease ends, so they must look again.
      if left > tonumber(lease) then publish(channel, '${MESSAGES.free}') end
      return 1`,
  },

  /** Like `acquire`, with the next token as its reply. Replay: one hold, with one token. */
  acquireFenced: {
    keys: ['lock', 'counter'],
    args: [...args, 'fencing'],
    lua: `${tokenLua}
      local function draw() return nextToken(counter, fencing) end
      ${acquireLua} return refusal`,
  },

  /** Reply: the latest fencing token, or 0. `lock` is there because a proxy goes by the first key. */
  lastToken: { keys: ['lock', 'counter'], args: [], lua: `return redis.call('GET', counter) or 0` },

  /** Takes a client out of the queue, and passes on a reservation that it will not use. */
  withdraw: {
    keys: ['lock'],
    args: ['owner', 'channel'],
    lua: `${queueLua} ${endTurnLua}
      local seen = redis.call('HMGET', lock, '${FIELDS.next}', '${FIELDS.waiting}')
      if seen[1] == clientOf(owner) then
        ${unsharedLua} checkUnshared(lock)
        endTurn(lock, owner, channel, seen[2], 'none')
      elseif seen[2] then updateQueue(lock, clientOf(owner), 'none')
      elseif redis.call('EXISTS', lock) == 0 then publish(channel, '${MESSAGES.free}') end`,
  },

  /**
   * Grants every lock or none. KEYS: each lock, followed by its counter if its letter in `kinds`
   * is 'f'. Reply: {1, each token or 0 if any is fenced}, or {0, position of the first that is taken}.
   */
  acquireAll: {
    keys: [],
    args: ['keyCount', 'owner', 'lease', 'kinds', 'about', 'fencedAbout', 'fencing'],
    shortPath: `
      if #kinds == tonumber(keyCount) and redis.call('EXISTS', unpack(KEYS, k + 1, k + #kinds)) == 0 then
        for key = k + 1, k + #kinds do local lock = KEYS[key] ${writeGrantLua} end
        return { 1 }
      end`,
    lua: `${takeLua}${tokenLua}
      local members, key = {}, k + 1
      for position = 1, #kinds do
        local counter = string.sub(kinds, position, position) == 'f' and KEYS[key + 1] or nil
        local state = stateFor(KEYS[key], owner, about)
        if state == 'taken' then return { 0, position - 1 } end
        members[position], key = { KEYS[key], state, counter }, key + (counter and 2 or 1)
      end
      -- Every token is drawn before any lock is taken, since drawing one can fail.
      for _, it in ipairs(members) do it[4] = it[3] and it[2] ~= 'own' and nextToken(it[3], fencing) end
      local reply = { 1 }
      for position, it in ipairs(members) do
        local function draw() return it[4] or nil end
        reply[position + 1] = take(it[1], it[2], owner, lease, it[3] and fencedAbout or about, draw)
      end
      return reply`,
  },

  /** One server's vote in a RedLock. Reply: a number, or {ms to wait, the owner that holds}. */
  vote: {
    keys: ['lock'],
    args: ['owner', 'lease', 'about'],
    lua: `local mode, draw = 'none' ${acquireLua}
      local holder
      for _, field in ipairs(redis.call('HKEYS', lock)) do
        if not string.find(field, '^rlock:') then holder = field end
      end
      return { refusal[1], holder }`,
  },

  /** Takes back a vote that won no quorum. It wakes nobody: the lock is no freer than it was. */
  retract: {
    keys: ['lock'],
    args: ['owner'],
    lua: `${holdLua} redis.call('DEL', lock)`,
  },
});
