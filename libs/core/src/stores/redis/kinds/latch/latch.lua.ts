import { defineScript } from '../../server/script.js';
import { counterLua, counterOperations, once } from '../shared/counter.lua.js';

export const script = defineScript(counterLua, {
  ...counterOperations,

  /** Counts a latch down. At 0 it is deleted, and its waiters woken. */
  countDown: once({
    keys: [],
    args: [],
    lua: `
      if not countAt(counter) or redis.call('DECR', counter) > 0 then return 0 end
      redis.call('DEL', counter)
      publish(channel, '0')
      return 0`,
  }),
});
