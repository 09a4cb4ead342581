import { UNDONE } from '../../../libs/core/src/kinds/semaphore.js';
import type { Replica, Workload } from '../world/world.js';

/** A permit whose release fails may be gone for good, so no wait can be unbounded. */
const LONGEST_WAIT_MS = 1500;
const MAX_PERMITS = 2;

/** Callers take and return plain permits. At the end every permit must be accounted for. */
export const semaphore: Workload = (world) => {
  const { random, occupancy, report, server } = world;
  const capacity = server.setCount('pool', random.integer(2, 3));
  const fair = random.chance(0.5);
  let unreturned = 0;
  const failed: { replica: Replica; permits: number }[] = [];

  world.spawnSeveral(async (caller) => {
    const pool = caller.replica.locks.getSemaphore('pool', { fair });
    const permits = random.integer(1, MAX_PERMITS);
    caller.log?.(`asks for ${permits} of ${capacity}${fair ? ' fair' : ''} permits`);
    // In a fair queue it may be behind the largest request.
    const freeAt = () => (server.count('pool') >= (fair ? MAX_PERMITS : permits) ? 0 : Infinity);
    const isTaken = await caller
      .withWaitOptions((options) => pool.tryAcquire({ ...options, permits }), LONGEST_WAIT_MS)
      .finally(world.wakeUps.watch(caller, ['pool'], freeAt))
      .catch((error: unknown) => {
        failed.push({ replica: caller.replica, permits });
        throw error;
      });
    if (!isTaken) return caller.log?.('finds it busy');
    const entry = { caller, uses: [{ name: 'pool', share: { permits, capacity } }] };
    unreturned += permits;
    occupancy.enter(entry);
    await caller.work();
    occupancy.leave(entry);
    await pool.release(permits);
    unreturned -= permits;
  });

  return () => {
    const receipts = server.receipts;
    const isTaken = (owner: string) => receipts.has(owner) && !receipts.has(UNDONE + owner);
    // A failed call or attempt is undone, unless its client has closed and so stopped trying.
    const inDoubt = world.replicas
      .filter(({ connection }) => connection.isClosed)
      .flatMap(({ connection }) => [...connection.unanswered])
      .filter(({ owner }) => isTaken(owner))
      .reduce((sum, { permits }) => sum + permits, 0);
    const abandoned = failed.filter(({ replica }) => replica.connection.isClosed);
    const fewest = abandoned.reduce(
      (left, it) => left - it.permits,
      capacity - unreturned - inDoubt,
    );
    const count = server.count('pool');
    if (count >= fewest && count <= capacity) return;
    report.fail('permits', `The pool of ${capacity} ends with ${count}`);
  };
};
