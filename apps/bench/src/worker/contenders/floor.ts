import type { Connect } from '../client.js';
import { openConnection } from '../connections.js';

const COMPARE_AND_DELETE = `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])`;

interface Scripts {
  compareAndDelete(key: string, owner: string): Promise<unknown>;
}

/** The least that takes a free lock and releases it safely. It cannot wait or renew. */
export const connect: Connect = async ({ address }) => {
  const redis = await openConnection(address);
  redis.defineCommand('compareAndDelete', { numberOfKeys: 1, lua: COMPARE_AND_DELETE });
  const scripts = redis as unknown as Scripts;
  let grants = 0;
  return {
    lock: (name) => async (work) => {
      const owner = `${process.pid}:${grants++}`;
      if (!(await redis.set(name, owner, 'PX', 30_000, 'NX'))) throw new Error(`${name} is held`);
      await work();
      await scripts.compareAndDelete(name, owner);
    },
    close: () => redis.disconnect(),
  };
};
