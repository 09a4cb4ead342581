import { RETRY_GRACE_MS } from '../../model/job-store.js';
import { defineScript, RENEWAL_WEIGHT } from '../../redis/script.js';
import { MESSAGES } from '../shared/protocol.js';

/** Stands for the owner of a run that has ended, and waits for its next attempt. */
export const NOBODY = '-';

// The hash has `since`, `tick`, `queued` and `token`, which are numbers, and:
//   `run:<tick>` -> `<attempt> <attempts> <started at> <expires at> <token> <owner>`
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
   * Starts a run of the tick, or its next attempt. Reply: {'granted', time, attempt, token},
   * {'skipped', time, reason}, or {why it must wait, time, ms to wait}. Replay: one run.
   */
  claim: {
    keys: ['job'],
    args: ['owner', 'lease', 'tick', 'overlap', 'attempts', 'formerOwners', 'fencing'],
    lua: `
      local fields, numbers, own, abandoned, busyUntil = redis.call('HGETALL', job), {}, nil, {}, 0
      for i = 1, #fields, 2 do
        local run = string.find(fields[i], '^run:') and parseRun(string.sub(fields[i], 5), fields[i + 1])
        if not run then numbers[fields[i]] = tonumber(fields[i + 1])
        elseif run.tick == tick then own = run
        else
          local endsAt = run.expiresAt + (run.attempt < run.attempts and ${RETRY_GRACE_MS} or 0)
          if endsAt > now() then busyUntil = math.max(busyUntil, run.expiresAt > now() and run.expiresAt or endsAt)
          else abandoned[#abandoned + 1] = run end
        end
      end

      if own and string.find(' ' .. owner .. ' ' .. formerOwners .. ' ', ' ' .. own.owner .. ' ', 1, true) then
        own.owner, own.expiresAt = owner, math.max(own.expiresAt, now() + lease)
        saveRun(job, own)
        return { 'granted', now(), own.attempt, own.token }
      elseif own then
        if own.attempt >= tonumber(attempts) then return { 'skipped', now(), 'claimed' } end
        if own.expiresAt > now() then return { 'standby', now(), own.expiresAt - now() } end
        abandoned = { own }
      else
        local time = tonumber(tick)
        if time <= (numbers.tick or -1) then return { 'skipped', now(), 'claimed' } end
        if time > now() then return { 'early', now(), time - now() } end
        if time < (numbers.queued or -1) then return { 'skipped', now(), 'overlap' } end
        if busyUntil > 0 and overlap == 'queue' then
          redis.call('HSET', job, 'queued', tick)
          return { 'queued', now(), busyUntil - now() }
        end
        redis.call('HSET', job, 'tick', tick)
        if busyUntil > 0 and overlap == 'skip' then return { 'skipped', now(), 'overlap' } end
      end

      for _, run in ipairs(abandoned) do
        if run.owner ~= '${NOBODY}' then recordEnd(job, run, 'lost', run.expiresAt) end
        redis.call('HDEL', job, 'run:' .. run.tick)
      end
      local token = string.format('%.0f', math.max((numbers.token or 0) + 1, fencing == 'clock' and now() * 1000 or 0))
      local attempt = own and own.attempt + 1 or 1
      redis.call('HSET', job, 'token', token)
      saveRun(job, { tick = tick, attempt = attempt, attempts = attempts, startedAt = now(),
        expiresAt = now() + lease, token = token, owner = owner })
      return { 'granted', now(), attempt, token }`,
  },

  /** Prolongs a run whose lease has not ended. Reply: 1 or 0. */
  renew: {
    keys: ['job'],
    args: ['owner', 'tick', 'lease'],
    weight: RENEWAL_WEIGHT,
    lua: `
      local run = runOf(job, tick, owner)
      if not run or run.expiresAt <= now() then return 0 end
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
      if outcome == '' then run.attempt, run.expiresAt = run.attempt - 1, 0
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
    args: ['register'],
    lua: `
      if register == '1' and redis.call('HEXISTS', job, 'since') == 0 then
        redis.call('HSET', job, 'since', string.format('%d', now()))
      end
      return { now(), redis.call('HGETALL', job) }`,
  },
});
