import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { Client, Hold } from './client.js';

const LEASE_MS = 30_000;

/** The least that a hold must remember. */
class BareHold implements Hold {
  /** A lock tells its holder of a loss in the caller's context. */
  readonly context = new AsyncResource('BareHold');

  constructor(
    readonly name: string,
    readonly owner: string,
    readonly deadline: number,
  ) {}

  get isHeld(): boolean {
    return performance.now() < this.deadline;
  }
}

/** Calls that lock nothing, and keep only what any library with these features would have to. */
export function bareCalls(): Client {
  const scope = new AsyncLocalStorage<BareHold>();
  const clientId = randomUUID();
  let owners = 0;
  return {
    lock: (name) => (work) => {
      const hold = new BareHold(name, `${clientId}:${++owners}`, performance.now() + LEASE_MS);
      // Re-entry knows a holder by the function that awaits its work, so each call needs its own.
      return scope.run(hold, async () => {
        await work(hold);
      });
    },
    close() {},
  };
}
