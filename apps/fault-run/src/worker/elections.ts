import type { LeaderTerm, LockClient, LockHandle } from 'nestjs-rlock/core';
import { LEASE_MS, type Library } from '../connect.js';
import type { Caller, Habit } from './caller.js';

/** A leader's task, which runs until `end` is called. */
interface Task {
  readonly term: LeaderTerm;
  readonly lock: LockHandle | undefined;
  readonly end: () => void;
}

/**
 * Stands for election, serves a term or two, and withdraws. A term is held while `isLeader`. With
 * a `library`, its task goes on after that, and holds it to its end unless the lease is lost.
 */
export function campaigning(client: LockClient, name: string, library?: Library): Habit {
  const election = client.getLeaderElection(name, { watchdogTimeout: LEASE_MS });

  function nextTask(): Promise<Task> {
    let remove: () => void;
    return new Promise<Task>((resolve) => {
      remove = election.whileLeader(
        (term) => new Promise<void>((end) => resolve({ term, lock: library?.currentLock(), end })),
      );
    }).finally(() => remove());
  }

  async function serve(caller: Caller, leave: () => Promise<void>): Promise<void> {
    const { random } = caller;
    const { term, lock, end } = await nextTask();
    let isWorking = true;
    const leadership = {
      fencingToken: term.fencingToken,
      get isHeld() {
        // Not `lock.isHeld`, which a release that comes too soon would turn off.
        if (isWorking && lock && !lock.signal.aborted) return true;
        return election.isLeader && election.term === term;
      },
    };
    const hold = caller.granted(leadership, [{ name, share: 'exclusive' }], {
      task: lock && 'leader',
    });
    const stayMs = random.chance(0.04) ? LEASE_MS * 1.3 : random.between(1, 60);
    await caller.work(hold, () => caller.watch(hold, stayMs));
    const left = leave();
    // Some tasks take longer than `shutdownTimeout` to stop.
    const stopsInMs = random.chance(0.02) ? LEASE_MS * 1.3 : random.between(0, 20);
    await caller.work(hold, () => caller.watch(hold, stopsInMs));
    isWorking = false;
    if (lock) caller.finished(hold);
    end();
    await left;
    // Its successor may have begun, so it must no longer take itself for the leader.
    caller.observe(hold);
  }

  return async (caller) => {
    election.start();
    if (caller.random.chance(0.5)) await serve(caller, () => election.resign());
    await serve(caller, () => election.stop());
  };
}
