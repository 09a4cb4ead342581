import { CLOCK_TOLERANCE_MS, RESERVATION_MS, RETRY_GRACE_MS } from '../../../../model/job-store.js';
import { defineScript, RENEWAL_WEIGHT } from '../../server/script.js';
import { MESSAGES } from '../shared/protocol.js';

/** Stands for the owner of a run that has ended, and waits for its next attempt. */
export const NOBODY = '-';

// The hash has `schedule`, the numbers `since`, `next`, `former`, `tick`, `queued` and `token`, and:
//   `run:<tick>` -> `<attempt> <attempts> <started at> <expires at> <token> <owner>`, with the token 0 while reserved
//   `last`       -> `<tick> <attempt> <started at> <ended at> <outcome> <owner>`
const helpers = `
local function parseRun(tick, text)
  local attempt, attempts, startedAt, expiresAt, token, owner = string.match(text or '', '^(%d+) (%d+) (%d+) (%d+) (%d+) (.+)')
  return attempt and { tick = tick, attempt = tonumber(attempt), attempts = tonumber(attempts),
    startedAt = startedAt, expiresAt = tonumber(expiresAt), token = token, owner = owner }
end

local function saveRun(job, run)
  redis.call('HSET', job, 'run:' .. run.tick,
    string.format('%d %d %d %d %s ', run.attempt, run.attempts, run.startedAt, run.expiresAt, run.token) .. run.owner)
end

local function recordEnd(job, run, outcome, endedAt)
  redis.call('HSET', job, 'last',
    string.format('%s %d %d %d %s ', run.tick, run.attempt, run.startedAt, endedAt, outcome) .. run.owner)
end

local function runOf(job, tick, owner)
  local text = redis.pcall('HGET', job, 'run:' .. tick)
  local run = type(text) == 'string' and parseRun(tick, text)
  return run and run.owner == owner and run
end`;

export const script = defineScript(helpers, {
  /**
   * Takes one `TickStep`. Replay: one reservation, or one run.
   * Reply: {time, findings, answer}. The findings are {previous tick, future tick, other schedule,
   * former ticks, and the tick and text of each abandoned run}, with '' for none. The answer is {'reserved'},
   * {'granted', attempt, token}, {'skipped', reason}, or {why it must wait, ms to wait}.
   */
  claim: {
    keys: ['job'],
    // prettier-ignore
    args: ['owner', 'lease', 'step', 'tick', 'overlap', 'attempts', 'formerOwners', 'staleAt', 'schedule', 'nextTick', 'date', 'fencing', 'channel'],
    lua: `
      local findings, future = { '', '', '', '' }, math.max(now(), tonumber(date)) + ${CLOCK_TOLERANCE_MS}
      local function answer(...) return { now(), findings, { ... } } end
      local stored, own, abandoned, busyUntil, reservedUntil = {}, nil, {}, 0, 0
      local function set(field, value)
        stored[field] = value
        redis.call('HSET', job, field, type(value) == 'number' and string.format('%d', value) or value)
      end
      local function remove(run)
        if run.owner ~= '${NOBODY}' and run.token ~= '0' then recordEnd(job, run, 'lost', run.expiresAt) end
        findings[#findings + 1] = run.tick
        findings[#findings + 1] = redis.call('HGET', job, 'run:' .. run.tick)
        redis.call('HDEL', job, 'run:' .. run.tick)
      end

      local fields = redis.call('HGETALL', job)
      for i = 1, #fields, 2 do
        local run = string.find(fields[i], '^run:') and parseRun(string.sub(fields[i], 5), fields[i + 1])
        if run and tonumber(run.startedAt) > future then
          run.startedAt, run.expiresAt = now(), math.min(run.expiresAt, now() + lease)
          saveRun(job, run)
        end
        if not run then stored[fields[i]] = tonumber(fields[i + 1]) or fields[i + 1]
        elseif run.tick == tick then own = run
        elseif run.expiresAt > now() and run.token == '0' then reservedUntil = math.max(reservedUntil, run.expiresAt)
        elseif run.expiresAt > now() then busyUntil = math.max(busyUntil, run.expiresAt)
        elseif run.attempt > 0 and run.attempt < run.attempts and run.expiresAt + ${RETRY_GRACE_MS} > now() then
          busyUntil = math.max(busyUntil, run.expiresAt + ${RETRY_GRACE_MS})
        else abandoned[#abandoned + 1] = run end
      end
      if (stored.tick or 0) > future then findings[2] = stored.tick end
      -- Ticks up to now count as taken, since any of them may have run before the clock jumped.
      for _, field in ipairs({ 'tick', 'queued', 'since' }) do
        if (stored[field] or 0) > future then set(field, now()) end
      end
      local time, lastTaken = tonumber(tick), stored.tick or -1
      if schedule ~= '' and not stored.schedule then
        set('schedule', schedule)
        if not stored.since then set('since', now()) end
      end
      local isOther = schedule ~= '' and schedule ~= stored.schedule
      if isOther then findings[3] = stored.schedule
      elseif schedule ~= '' and time <= lastTaken and time >= (stored.next or 0) then set('next', tonumber(nextTick)) end

      local function takeTick()
        findings[1] = isOther and time or math.max(lastTaken, stored.since or (stored.tick and 0) or time)
        set('tick', time)
        if schedule == '' then return end
        local function passOver(due)
          if due > math.max(lastTaken, 0) and due < time then findings[4] = findings[4] .. string.format('%d ', due) end
        end
        if stored.former and stored.former <= time then
          passOver(stored.former)
          redis.call('HDEL', job, 'former')
        end
        if isOther then
          if (stored.next or 0) >= time then return end
          -- No replica has asked for a tick of the job's schedule, so the caller's takes its place.
          passOver(stored.next or 0)
          set('schedule', schedule)
        end
        set('next', tonumber(nextTick))
      end

      local isOurs = own and string.find(' ' .. owner .. ' ' .. formerOwners .. ' ', ' ' .. own.owner .. ' ', 1, true)
      if isOurs and own.token ~= '0' then
        own.owner, own.expiresAt = owner, math.max(own.expiresAt, now() + lease)
        saveRun(job, own)
        return answer('granted', own.attempt, own.token)
      elseif own and not isOurs then
        local isOver = step == 'drop' or own.attempt >= tonumber(attempts)
        if own.expiresAt > now() and not isOver then return answer('standby', own.expiresAt - now()) end
        if own.expiresAt <= now() and (isOver or (own.owner ~= '${NOBODY}' and own.token ~= '0')) then remove(own) end
        if isOver then return answer('skipped', 'claimed') end
      elseif not own then
        if time <= lastTaken or now() >= (tonumber(staleAt) or math.huge) then return answer('skipped', 'claimed') end
        if time > now() then return answer('early', time - now()) end
        if time < (stored.queued or -1) then return answer('skipped', 'overlap') end
        if step ~= 'drop' and overlap ~= 'allow' and reservedUntil > 0 then return answer('standby', reservedUntil - now()) end
        if step ~= 'drop' and overlap == 'queue' and busyUntil > 0 then
          set('queued', time)
          return answer('queued', busyUntil - now())
        end
        takeTick()
        if step == 'drop' or (overlap == 'skip' and busyUntil > 0) then return answer('skipped', 'overlap') end
        for _, run in ipairs(abandoned) do remove(run) end
      end

      local run = { tick = tick, attempt = own and own.attempt or 0, attempts = attempts, startedAt = now(),
        expiresAt = now() + ${RESERVATION_MS}, token = '0', owner = owner }
      if step == 'reserve' then
        saveRun(job, run)
        return answer('reserved')
      end
      run.token = string.format('%.0f', math.max((stored.token or 0) + 1, fencing == 'clock' and now() * 1000 or 0))
      run.attempt, run.expiresAt = run.attempt + 1, now() + lease
      set('token', run.token)
      saveRun(job, run)
      publish(channel, '${MESSAGES.free}')
      return answer('granted', run.attempt, run.token)`,
  },

  /** Prolongs a run whose lease has not ended. Reply: 1 or 0. */
  renew: {
    keys: ['job'],
    args: ['owner', 'tick', 'lease'],
    weight: RENEWAL_WEIGHT,
    lua: `
      local run = runOf(job, tick, owner)
      if not run or run.token == '0' or run.expiresAt <= now() then return 0 end
      -- Removes nothing. It is allowed when memory is full, and after it so is the rest.
      redis.call('HDEL', job, '')
      run.expiresAt = math.max(run.expiresAt, now() + lease)
      saveRun(job, run)
      return 1`,
  },

  /**
   * Ends a run. An empty `outcome` gives its attempt back. Reply: nothing if its lease had ended,
   * else 0. Replay: no effect.
   */
  finish: {
    keys: ['job'],
    args: ['owner', 'tick', 'outcome', 'channel'],
    lua: `
      local run = runOf(job, tick, owner)
      if not run then
        -- A repeat must write too, for WAIT. The HDEL lets it do so when memory is full.
        local latest = redis.pcall('HGET', job, 'tick')
        if type(latest) == 'string' then
          redis.call('HDEL', job, '')
          redis.call('HSET', job, 'tick', latest)
        end
        return
      end
      local held = run.expiresAt > now()
      redis.call('HDEL', job, 'run:' .. tick)
      if run.token == '0' then run.expiresAt = 0
      elseif outcome == '' then run.attempt, run.expiresAt = run.attempt - 1, 0
      else
        recordEnd(job, run, outcome, now())
        run.expiresAt = now()
      end
      run.owner = '${NOBODY}'
      if outcome ~= 'succeeded' and run.attempt < run.attempts then saveRun(job, run) end
      publish(channel, '${MESSAGES.free}')
      return held and 0`,
  },

  /** Reply: {time, the hash's fields and values}. */
  read: {
    keys: ['job'],
    args: ['schedule', 'nextTick', 'isNew'],
    lua: `
      local known, due, lastTaken, since = unpack(redis.call('HMGET', job, 'schedule', 'next', 'tick', 'since'))
      if schedule ~= '' and schedule ~= known then
        if due and tonumber(due) > tonumber(lastTaken or 0) and tonumber(due) <= now() then
          redis.call('HSETNX', job, 'former', due)
        end
        redis.call('HSET', job, 'schedule', schedule, 'next', nextTick)
        if isNew == '1' or not (since or lastTaken) then
          redis.call('HSET', job, 'since', string.format('%d', now()))
        end
      end
      return { now(), redis.call('HGETALL', job) }`,
  },
});
