import type { RLock } from 'nestjs-rlock/core';
import { LEASE_MS } from '../connect.js';
import type { Claim } from '../history/entries.js';
import type { Caller, Habit, Hold } from './caller.js';

/** Now and then re-enters, by one branch or by two at once, up to two levels deep. */
export function reentering(lock: RLock, name: string): Habit {
  const enter = (caller: Caller, depth: number, parent?: Hold): Promise<void> => {
    const branches = depth < 2 && caller.random.chance(0.06) ? caller.random.between(1, 2) : 0;
    const inside = (hold: Hold): Promise<unknown> =>
      Promise.all(
        Array.from({ length: branches }, () =>
          caller.attempt(() => enter(caller, depth + 1, hold)),
        ),
      );
    return caller.visit(lock, claimsOf(name), {
      parent: () => parent,
      inside: branches > 0 ? inside : undefined,
    });
  };
  return (caller) => enter(caller, 0);
}

/**
 * As `reentering`, but now and then the holder asks for its own lock and works on. It awaits that
 * call later, or only after its release. Until then the call has no parent, and so is a stranger.
 */
export function withUnawaitedCalls(lock: RLock, name: string): Habit {
  const usually = reentering(lock, name);
  const claims = claimsOf(name);
  return async (caller, stage) => {
    const { random } = caller;
    if (!random.chance(0.04)) return usually(caller, stage);
    let call: Promise<void> | undefined;
    const inside = async (hold: Hold): Promise<void> => {
      let parent: Hold | undefined;
      const plan = { parent: () => parent, startedBy: hold.id };
      call = caller.attempt(() => caller.visit(lock, claims, plan));
      // A wait of over a second is also looked at for a deadlock, and must not be taken for one.
      await caller.work(hold, () => caller.watch(hold, random.chance(0.003) ? 2 * LEASE_MS : 1));
      if (random.chance(0.6)) return;
      parent = hold;
      await call;
    };
    await caller.attempt(() => caller.visit(lock, claims, { inside }));
    await call;
  };
}

function claimsOf(name: string): Claim[] {
  return [{ name, share: 'exclusive' }];
}
