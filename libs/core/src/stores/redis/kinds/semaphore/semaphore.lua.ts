import { defineScript } from '../../server/script.js';
import { counterLua, counterOperations, once } from '../shared/counter.lua.js';
import {
  admitArgs,
  permitQueueLua,
  permitQueueOperations,
  queueKeys,
} from '../shared/permit-queue.lua.js';
import { RECHECK_MS } from '../../../../kinds/shared/timing.js';

export const script = defineScript(counterLua + permitQueueLua, {
  ...counterOperations,
  ...permitQueueOperations,

  /** Takes permits. Reply: 0, or {ms to wait, 1 if it has no count}. Its receipt is 1, or 0 once undone. */
  take: {
    keys: ['counter', 'receipt', ...queueKeys],
    args: [...admitArgs, 'life'],
    lua: `
      local taken, count = answerTo(receipt, owner), countAt(counter)
      if taken == 0 then return { ${RECHECK_MS} } end
      if taken then
        prolong(receipt, life)
        return 0
      end
      local wait = admit(queue, alive, order, count or 0, permits, owner, mode, channel)
      if wait then return { wait, count and 0 or 1 } end
      record(receipt, owner, 1, life)
      redis.call('DECRBY', counter, permits)
      return 0`,
  },

  /**
   * Gives back what `take` took, if it ran or `wasGranted` says so, and stops it from running late.
   * Replay: no effect.
   */
  undoTake: {
    keys: ['counter', 'receipt'],
    args: ['owner', 'life', 'channel', 'permits', 'wasGranted'],
    lua: `
      local taken = (answerTo(receipt, owner) or tonumber(wasGranted)) == 1
      -- Allowed when memory is full, and after it so is the rest.
      redis.call('PEXPIRE', receipt, life)
      record(receipt, owner, 0, life)
      if taken then addTo(counter, channel, permits) end
      return taken and 0`,
  },

  /** Takes every available permit. Reply: how many. */
  drain: once({
    keys: [],
    args: [],
    lua: `
      local count = availableIn(counter)
      if count <= 0 then return 0 end
      redis.call('DECRBY', counter, count)
      return count`,
  }),
});
