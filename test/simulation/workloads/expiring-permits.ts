import type { Workload } from '../world/world.js';
import { visit, type Visit } from './visit.js';

/** Callers lease one or two permits of a small pool, which may be fair. */
export const expiringPermits: Workload = (world) => {
  const capacity = world.server.setCount('pool', world.random.integer(2, 3));
  const fair = world.random.chance(0.5);
  world.spawnSeveral((caller) => {
    const pool = caller.replica.locks.getPermitExpirableSemaphore('pool', { fair });
    const permits = world.random.integer(1, 2);
    const lock = {
      tryLock: (options) => pool.tryAcquire({ ...options, permits }),
      withLock: (options: object, work: never) => pool.withPermit({ ...options, permits }, work),
    } as Visit['lock'];
    const uses = [{ name: 'pool', share: { permits, capacity } }];
    return visit(caller, { kind: 'permit', lock, uses });
  });
};
