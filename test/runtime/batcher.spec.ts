import { expect, it } from 'vitest';
import { script } from '../../libs/core/src/stores/redis/kinds/reentrant/reentrant.lua.js';
import { Batcher } from '../../libs/core/src/stores/redis/server/batcher.js';
import { range } from '../support/promises.js';

it.each([
  ['free', 0, 200, [32, 32, 64, 64, 8]],
  ['free', 1, 200, [32, 64, 64, 40]],
  ['free', 2, 200, [64, 64, 64, 8]],
  ['renew', 0, 1200, [256, 256, 512, 176]],
] as const)('sizes batches of %s with %i commands in flight', (name, inFlight, count, expected) => {
  const sizes: number[] = [];
  const link = { send: (_: string, args: string[]) => sizes.push(Number(args[1])) };
  const router = {
    get load() {
      return inFlight + sizes.length;
    },
    primaryFor: () => ({ link }),
  };
  const endpoint = { isOneServer: true };
  const batcher = new Batcher({ router, timeoutMs: 1000, cluster: false, endpoint } as never);
  for (const n of range(count)) void batcher.run(script[name], 0, [`job:${n}`], [], Boolean);
  batcher.flush();
  expect(sizes).toEqual(expected);
});
