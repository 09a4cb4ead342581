import type { AcquireOptions, LockHandle, RLock } from '../../../libs/core/src/index.js';
import { KEPT } from '../checks/leftovers.js';
import type { Entry, Use } from '../checks/occupancy.js';
import type { Caller } from '../world/caller.js';
import { show } from '../world/report.js';

/** One call on anything that gives a handle. */
export interface Visit {
  readonly kind: string;
  readonly lock: Pick<RLock, 'tryLock' | 'withLock'>;
  readonly uses: readonly Use[];
  /** The holder that it may enter beside, as things stand. */
  readonly parent?: () => Entry | undefined;
  readonly reentrant?: true | undefined;
  /** By default the lease is renewed, or fixed and short. */
  readonly leaseTime?: number;
  /** Until when it may have to wait for others of its client, as things stand. */
  readonly behindUntil?: () => number;
  /** Runs in the lock's scope. By default the caller just works. */
  readonly inside?: (entry: Entry, handle: LockHandle) => Promise<unknown> | undefined;
}

/** Asks with random options, stays a while, perhaps extends, and leaves, all under the checks. */
export function visit(caller: Caller, plan: Visit): Promise<void> {
  const { kind, lock, uses, reentrant, behindUntil = () => 0, inside = () => caller.work() } = plan;
  const { world } = caller;
  const { random, server, occupancy, report } = world;
  const names = uses.map(({ name }) => name);
  const askedAt = world.timeline.now;
  const leaseTime = plan.leaseTime ?? (random.chance(0.4) ? random.integer(30, 300) : undefined);
  const mayKeep = !plan.parent && kind !== 'permit';
  const holdAtLeast = mayKeep && random.chance(0.1) ? random.integer(10, 300) : undefined;
  const freeAt = () =>
    Math.max(behindUntil(), ...names.map((name) => server.freeAt(name, caller.replica.id)));
  const stopWatching = world.wakeUps.watch(caller, names, freeAt);

  async function stay(handle: LockHandle): Promise<void> {
    stopWatching();
    if (!handle.isHeld) return;
    // The caller's clock may be 1% fast.
    const keptUntil = holdAtLeast && askedAt + holdAtLeast / 1.01;
    const parent = plan.parent?.();
    const entry = { caller, uses, handle, parent, keptUntil };
    occupancy.enter(entry);
    try {
      await inside(entry, handle);
      if (random.chance(0.15)) {
        await caller.tolerate(() => handle.extend(random.integer(10, 400)));
        await caller.work();
      }
    } finally {
      occupancy.leave(entry);
    }
    const isRenewed = leaseTime === undefined && !parent;
    if (isRenewed && world.isUndisturbed(caller.replica) && !handle.isHeld) {
      report.fail('renewal', `${caller.name} lost ${names.join()} with no fault to cause it`);
    }
  }

  async function ask(wait: AcquireOptions): Promise<void> {
    const options = {
      ...wait,
      leaseTime,
      ...(reentrant && { reentrant }),
      ...(holdAtLeast && { holdAtLeast, label: KEPT }),
    };
    caller.log?.(
      `asks for ${kind} ${names.join()} with ${show({ ...options, signal: undefined })}`,
    );
    if (random.chance(0.6)) return lock.withLock(options, stay);
    const handle = await lock.tryLock(options);
    if (!handle) return caller.log?.('finds it busy');
    try {
      await handle.run(stay);
    } finally {
      await handle.unlock();
    }
  }

  return caller.tolerate(() => caller.withWaitOptions(ask).finally(stopWatching));
}
