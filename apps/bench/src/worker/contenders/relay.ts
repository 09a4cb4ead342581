import type { Connect } from '../client.js';
import { openConnection, strand } from '../connections.js';

/** The floor of a hand-over: the first caller of a name publishes, and the second then sets a key. */
export const connect: Connect = async ({ address }) => {
  const redis = await openConnection(address);
  const subscriber = await openConnection(address);
  let wake = (): void => {};
  subscriber.on('message', () => wake());
  const take = (key: string): Promise<unknown> => redis.set(key, process.pid, 'PX', 30_000, 'NX');
  return {
    lock: (name) => async (work) => {
      const released = new Promise<void>((resolve) => (wake = resolve));
      await subscriber.subscribe(name);
      if (await take(name)) {
        await subscriber.unsubscribe(name);
        await work();
        await redis.publish(name, '0');
      } else {
        await released;
        await take(`${name}:next`);
        await work();
        await subscriber.unsubscribe(name);
      }
    },
    close: () => strand(redis, subscriber),
  };
};
