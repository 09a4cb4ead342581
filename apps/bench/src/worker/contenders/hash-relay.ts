import type { Connect } from '../client.js';
import { openConnection, strand } from '../connections.js';
import { channelOf, defineHashScripts } from '../hash-layout.js';

/** The least that hands a lock over in Redisson's layout: a script, its message, and a script. */
export const connect: Connect = async ({ address }) => {
  const redis = await openConnection(address);
  const subscriber = await openConnection(address);
  const scripts = defineHashScripts(redis);
  const owner = String(process.pid);
  let wake = (): void => {};
  subscriber.on('message', () => wake());
  return {
    lock: (name) => async (work) => {
      const channel = channelOf(name);
      const released = new Promise<void>((resolve) => (wake = resolve));
      await subscriber.subscribe(channel);
      if (await scripts.take(name, owner)) {
        await subscriber.unsubscribe(channel);
        await work();
        await scripts.release(name, owner, channel);
      } else {
        await released;
        if (!(await scripts.take(name, owner))) throw new Error(`${name} is still held`);
        await work();
        await subscriber.unsubscribe(channel);
      }
    },
    close: () => strand(redis, subscriber),
  };
};
