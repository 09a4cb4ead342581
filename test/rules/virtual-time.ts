// Gives the Lua a clock that a test moves, so that its answers can be compared exactly.
import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import { vi } from 'vitest';
import { Script } from '../../libs/core/src/stores/redis/server/script.js';

const [CLOCK, DEADLINES] = ['test:clock', 'test:deadlines'];

/**
 * Every command still runs in Redis. Only `TIME` and lifetimes go by the test's clock: a key's real
 * lifetime only marks that it has one. Each client seems to listen, and Java does not.
 */
const PRELUDE = `
local real, redis = redis, {}
local time = tonumber(real.call('GET', '${CLOCK}'))
local function expireAt(key, deadline)
  real.call('ZADD', '${DEADLINES}', string.format('%.0f', deadline), key)
  return real.call('PEXPIRE', key, deadline > time and 3600000 or 0)
end
local function through(call)
  return function(command, key, ...)
    local args = { ... }
    if command == 'TIME' then return { string.format('%d', time / 1000), tostring(time % 1000 * 1000) } end
    if command == 'PEXPIRE' then return expireAt(key, time + args[1]) end
    if command == 'PUBSUB' then return { args[1], string.find(args[1], '}$') and 0 or 1 } end
    if command == 'SET' and args[2] then
      real.call('SET', key, args[1])
      return expireAt(key, args[2] == 'PX' and time + args[3] or tonumber(args[3]))
    end
    local reply = call(command, key, ...)
    if command == 'PTTL' and reply >= 0 then return real.call('ZSCORE', '${DEADLINES}', key) - time end
    return reply
  end
end
redis.call, redis.pcall, redis.sha1hex = through(real.call), through(real.pcall), real.sha1hex
`;

const MOVE_CLOCK = `
redis.call('SET', '${CLOCK}', ARGV[1])
for _, key in ipairs(redis.call('ZRANGEBYSCORE', '${DEADLINES}', '-inf', ARGV[1])) do
  if redis.call('PTTL', key) >= 0 then redis.call('DEL', key) end
  redis.call('ZREM', '${DEADLINES}', key)
end`;

export function useVirtualTime(): void {
  const original = Reflect.get(Script.prototype, 'source');
  const sources = new Map<Script, { lua: string; sha: string }>();
  vi.spyOn(Script.prototype, 'source').mockImplementation(function (this: Script, cluster) {
    if (!sources.has(this)) {
      const lua = PRELUDE + original.call(this, cluster).lua;
      sources.set(this, { lua, sha: createHash('sha1').update(lua).digest('hex') });
    }
    return sources.get(this)!;
  });
}

export async function setTime(admin: Redis, time: number): Promise<void> {
  await admin.eval(MOVE_CLOCK, 0, time);
}
