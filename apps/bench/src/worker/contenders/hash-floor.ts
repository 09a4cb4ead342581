import type { Connect } from '../client.js';
import { openConnection } from '../connections.js';
import { channelOf, defineHashScripts } from '../hash-layout.js';

/** The least that takes and releases a free lock in Redisson's layout. It cannot wait or renew. */
export const connect: Connect = async ({ address }) => {
  const redis = await openConnection(address);
  const scripts = defineHashScripts(redis);
  let grants = 0;
  return {
    lock: (name) => async (work) => {
      const owner = `${process.pid}:${grants++}`;
      if (!(await scripts.take(name, owner))) throw new Error(`${name} is held`);
      await work();
      await scripts.release(name, owner, channelOf(name));
    },
    close: () => redis.disconnect(),
  };
};
