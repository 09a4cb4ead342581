import type { Connect } from '../client.js';
import { openConnection } from '../connections.js';

/** The least that gives each entry a token which Redis has drawn. It is for one caller, and locks nothing. */
export const connect: Connect = async ({ address }) => {
  const redis = await openConnection(address);
  return {
    lock: (name) => async (work) => {
      await redis.incr(`token:${name}`);
      await work();
    },
    close: () => redis.disconnect(),
  };
};
