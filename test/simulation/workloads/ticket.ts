import { type LockHandle, LockUnavailableError } from '../../../libs/core/src/index.js';
import { engineOf } from '../../../libs/core/src/internal.js';
import type { Caller } from '../world/caller.js';
import type { Workload } from '../world/world.js';
import { single } from './kinds.js';
import { type Visit, visit } from './visit.js';

const uses = [{ name: 'x' }];
/** Longer than adopters take to start, and than any fault lasts. */
const LONG_TICKET_MS = 3000;

/** A holder detaches its lock, several callers race to adopt it, and a rival wants it meanwhile. */
export const ticket: Workload = (world) => {
  const { random, timeline, occupancy, report, server } = world;
  const kind = random.pick(['reentrant', 'fenced', 'limiter', 'permit'] as const);
  if (kind === 'permit') server.setCount('x', 1);
  const leaseTime = random.pick([random.integer(20, 300), LONG_TICKET_MS]);
  /** Nobody but an adopter may enter in this time. */
  const kept = { from: Infinity, until: 0 };
  const rivalEntries: number[] = [];
  const winners: Caller[] = [];
  let lastAdoptionAt = 0;

  function lockOf(caller: Caller): Visit['lock'] {
    if (kind !== 'permit') return single(caller, kind, 'x').lock;
    const pool = caller.replica.locks.getPermitExpirableSemaphore('x');
    return { tryLock: pool.tryAcquire.bind(pool), withLock: pool.withPermit.bind(pool) } as never;
  }

  async function stay(caller: Caller, handle: LockHandle) {
    if (!handle.isHeld) return;
    const entry = { caller, uses, handle };
    occupancy.enter(entry);
    await caller.work();
    occupancy.leave(entry);
  }

  async function adopt(caller: Caller, text: string, fencingToken: number | undefined) {
    const { locks } = caller.replica;
    caller.log?.('adopts the ticket');
    lastAdoptionAt = timeline.now;
    // From now on the lock may be under this caller's lease, which can be the shorter.
    kept.until = Math.min(kept.until, timeline.now + engineOf(locks).settings.watchdogMs);
    const handle = await locks.adopt(text);
    kept.until = Math.min(kept.until, timeline.now);
    if (winners.push(caller) > 1) report.fail('tickets', `${caller.name} adopted a used ticket`);
    if (handle.fencingToken !== fencingToken) report.fail('tickets', 'The fencing token changed');
    await stay(caller, handle);
    await handle.unlock();
  }

  async function rival(caller: Caller) {
    const inside = () => (rivalEntries.push(timeline.now), caller.work());
    await visit(caller, { kind, lock: lockOf(caller), uses, inside });
  }

  world.spawn(async (caller) => {
    const handle = (await lockOf(caller).tryLock())!;
    world.spawn(rival);
    await stay(caller, handle);
    const from = timeline.now;
    const text = await handle.detach({ leaseTime }).finally(() => handle.unlock());
    caller.log?.(`has a ticket for ${leaseTime} ms`);
    Object.assign(kept, { from, until: from + leaseTime });
    for (let left = random.integer(2, 4); left > 0; left--) {
      world.spawn((adopter) =>
        adopt(adopter, text, handle.fencingToken).catch((error: unknown) => {
          if (!(error instanceof LockUnavailableError) || random.chance(0.5)) throw error;
          return adopt(adopter, text, handle.fencingToken);
        }),
      );
    }
  });

  return () => {
    if (rivalEntries.some((time) => time > kept.from && time < kept.until)) {
      report.fail('tickets', 'The lock was free between its detachment and its adoption');
    }
    const mustBeAdopted = world.replicas.every((it) => world.isUndisturbed(it));
    if (mustBeAdopted && leaseTime === LONG_TICKET_MS && winners.length === 0) {
      report.fail('tickets', 'Nobody could adopt the ticket');
    }
    // An adoption that fails gives the lock back to the ticket, with a new lease.
    if (lastAdoptionAt && server.leasedUntil('x') > lastAdoptionAt + 3 * LONG_TICKET_MS) {
      report.fail('tickets', 'The ticket has outlived its lease');
    }
  };
};
