import type { Workload } from '../world/world.js';
import { visit } from './visit.js';

/** More callers than a limiter has room for. */
export const limiter: Workload = (world) => {
  const capacity = (world.server.limit = world.random.integer(1, 3));
  const uses = [{ name: 'x', share: { permits: 1, capacity } }];
  for (let left = capacity + world.random.integer(1, 4); left > 0; left--) {
    world.spawn((caller) => {
      const lock = caller.replica.locks.getLimiter('x', capacity);
      return visit(caller, { kind: 'limiter', lock, uses });
    });
  }
};
