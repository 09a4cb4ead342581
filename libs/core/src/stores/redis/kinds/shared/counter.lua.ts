import { MAX_NUMBER } from '../../../../model/numbers.js';
import type { Definition } from '../../server/script.js';

// A semaphore or latch is a bare number, which cannot show whether a change has been applied. So
// each change leaves a receipt, '<change id> <answer>', and a replay gets the answer from that.
export const counterLua = `
local function countAt(counter)
  local text = redis.call('GET', counter)
  if text and not string.find(text, '^%-?%d+$') then
    misuse('holds a string that is not a count. Use another name or a prefix.')
  end
  return tonumber(text)
end

local function availableIn(counter) return countAt(counter) or 0 end

local function answerTo(receipt, changeId)
  local id, answer = string.match(redis.call('GET', receipt) or '', '^(%S+) (%S+)$')
  return id == changeId and tonumber(answer) or nil
end

local function record(receipt, changeId, answer, life)
  redis.call('SET', receipt, changeId .. ' ' .. answer, 'PX', life)
end

-- Redisson's waiters wake only on a message, and a negative one makes them throw.
local function addTo(counter, channel, amount)
  local count = redis.call('INCRBY', counter, amount)
  if count > 0 and tonumber(amount) > 0 then publish(channel, count) end
  return count
end`;

type Change<Keys extends readonly string[], Args extends readonly string[]> = Definition<
  readonly ['counter', 'receipt', ...Keys],
  readonly ['changeId', 'life', 'channel', ...Args]
>;

/** A change that is applied once, however often it is sent within `life`. */
export function once<const Keys extends readonly string[], const Args extends readonly string[]>({
  keys,
  args,
  lua,
}: Definition<Keys, Args>): Change<Keys, Args> {
  return {
    keys: ['counter', 'receipt', ...keys],
    args: ['changeId', 'life', 'channel', ...args],
    lua: `
      local answer = answerTo(receipt, changeId)
      -- Allowed when memory is full, and after it so is the rest: giving back must always work.
      -- In a repeat it is the write that WAIT counts.
      redis.call('PEXPIRE', receipt, life)
      if answer then return answer end
      answer = (function() ${lua} end)()
      record(receipt, changeId, answer, life)
      return answer`,
  };
}

export const counterOperations = {
  /** Reply: the count, 0 if there is none. */
  read: { keys: ['counter'], args: [], lua: `return availableIn(counter)` },

  /** Sets the count unless there is one, and publishes `message`. Reply: 1 if it did. */
  trySet: once({
    keys: [],
    args: ['count', 'message'],
    lua: `
      if countAt(counter) then return 0 end
      redis.call('SET', counter, count)
      publish(channel, message)
      return 1`,
  }),

  add: once({
    keys: [],
    args: ['amount'],
    lua: `
      if math.abs(availableIn(counter) + amount) > ${MAX_NUMBER} then
        misuse('would have a count beyond ${MAX_NUMBER}, the most that Java can read')
      end
      return addTo(counter, channel, amount)`,
  }),

  /** Deletes the count and its `companion`, and wakes waiters. Reply: 1 if there was a count. */
  delete: once({
    keys: ['companion'],
    args: [],
    lua: `
      if not countAt(counter) then return 0 end
      redis.call('DEL', counter, companion)
      publish(channel, '0')
      return 1`,
  }),

  /** Gives the count and its `companion` a lifetime, or none if `ms` is empty. Reply: 1 if it did. */
  expire: once({
    keys: ['companion'],
    args: ['ms'],
    lua: `
      if not countAt(counter) then return 0 end
      if ms == '' then
        redis.call('PERSIST', companion)
        return redis.call('PERSIST', counter)
      end
      redis.call('PEXPIRE', companion, ms)
      return redis.call('PEXPIRE', counter, ms)`,
  }),

  timeToLive: {
    keys: ['counter'],
    args: [],
    lua: `return countAt(counter) and redis.call('PTTL', counter) or -2`,
  },
} as const;
