import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import type { LockClient } from 'nestjs-rlock/core';
import { beforeAll, describe } from 'vitest';
import { MemoryWorld } from '../contract/support/memory-world.js';
import { RedisWorld, type World } from '../contract/support/world.js';
import { startRedis } from '../support/redis-server.js';

/** One action of a random sequence. `who` picks a replica, and `which` a handle or an amount. */
export interface Step<Action> {
  readonly action: Action;
  readonly who: LockClient;
  readonly which: number;
}

export type Check = <const Action extends string>(
  actions: readonly Action[],
  play: (name: string, steps: readonly Step<Action>[], observer: LockClient) => Promise<void>,
) => Promise<void>;

/** Declares the same model tests for Redis and for memory. */
export function inEachStore(declare: (check: Check) => void): void {
  const worlds = {
    memory: async () => new MemoryWorld(),
    async Redis() {
      const server = await startRedis();
      return RedisWorld.around([server], () => server.url);
    },
  };
  describe.each(Object.entries(worlds))('in %s', (_, start) => {
    let world: World;
    beforeAll(async () => void (world = await start()));
    declare(async (actions, play) => {
      const replicas = [world.connect({}), world.connect({})];
      const step = fc.record({
        action: fc.constantFrom(...actions),
        who: fc.nat(1),
        which: fc.nat(11),
      });
      const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), (steps) =>
        play(
          randomUUID(),
          steps.map((it) => ({ ...it, who: replicas[it.who]! })),
          replicas[0]!,
        ),
      );
      try {
        await fc.assert(property, { seed: 20_261_225, numRuns: 30, endOnFailure: true });
      } finally {
        await Promise.all(replicas.map((replica) => replica.close()));
      }
    });
  });
}

/** Removes and gives one of `items`, if there is any. */
export function takeFrom<T>(items: T[], which: number): T | undefined {
  return items.splice(which % Math.max(items.length, 1), 1)[0];
}
