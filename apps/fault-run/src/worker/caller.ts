import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { AcquireOptions, LockHandle, RLock } from 'nestjs-rlock/core';
import { LEASE_MS } from '../connect.js';
import type { Claim, Origin } from '../history/entries.js';
import type { GuardedStore } from '../history/guarded-store.js';
import type { Journal } from '../history/journal.js';
import type { Random } from '../random.js';
import type { Stage } from './protocol.js';

const WATCH_EVERY_MS = 10;
const GAVE_UP = new Error('The caller cancelled its wait');

export interface Workbench {
  readonly journal: Journal;
  readonly store: GuardedStore;
  /** The tasks that are under way, by their holds. */
  readonly tasks: Map<string, Origin['task']>;
  onServed(caller: string): void;
  onGrant(): void;
}

export interface Hold {
  readonly id: string;
  readonly handle: Pick<LockHandle, 'isHeld'>;
  readonly claims: readonly Claim[];
}

/** What a lock and a semaphore with expiring permits have in common. */
export interface Acquirable extends Pick<RLock, 'tryLock'> {
  withLock(options: AcquireOptions, work: (handle: LockHandle) => Promise<void>): Promise<void>;
}

interface VisitPlan {
  /** The hold that is awaiting the call, as things stand. */
  readonly parent?: () => Hold | undefined;
  readonly startedBy?: string;
  readonly inside?: (hold: Hold) => Promise<unknown>;
}

/** What a caller does again and again. */
export type Habit = (caller: Caller, stage: Stage) => Promise<void>;

/** One loop of calls in a worker. It uses the library as an app would, and records what it sees. */
export class Caller {
  constructor(
    readonly name: string,
    readonly random: Random,
    private readonly bench: Workbench,
  ) {}

  get journal(): Journal {
    return this.bench.journal;
  }

  served(): void {
    this.bench.onServed(this.name);
  }

  /** Records a rejection, and backs off. */
  async attempt(call: () => Promise<void>): Promise<void> {
    try {
      await call();
    } catch (thrown) {
      if (thrown === GAVE_UP) return;
      const { name: error, message } = thrown as Error;
      this.journal.record({ type: 'rejected', caller: this.name, error, message });
      await sleep(20);
    }
  }

  /** One call with a random wait and lease: acquires, does the work and then `inside`, releases. */
  async visit(
    lock: Acquirable,
    claims: readonly Claim[],
    { parent, startedBy, inside }: VisitPlan = {},
  ): Promise<void> {
    const { random } = this;
    const cancellation = random.chance(0.05) ? new AbortController() : undefined;
    const timer =
      cancellation && setTimeout(() => cancellation.abort(GAVE_UP), random.between(0, 20));
    const options = {
      // Only a wait without limit shows a lost wake-up for what it is.
      waitTime: random.pick([0, 20, 300, Infinity, Infinity, Infinity, Infinity, Infinity]),
      leaseTime: random.chance(0.25) ? random.pick([60, LEASE_MS / 3, LEASE_MS]) : undefined,
      signal: cancellation?.signal,
    };
    const askedAt = this.journal.now();
    let isWaiting = true;
    const work = async (handle: LockHandle): Promise<void> => {
      isWaiting = false;
      const hold = this.granted(handle, claims, { parent: parent?.(), startedBy });
      if (random.chance(0.01)) await handle.extend(LEASE_MS);
      await this.work(hold, () => this.stay(hold, options.leaseTime));
      await inside?.(hold);
      if (inside) this.observe(hold);
    };

    try {
      if (random.chance(0.5)) return await lock.withLock(options, work);
      const handle = await lock.tryLock(options);
      if (!handle) return await sleep(5);
      try {
        await handle.run(work);
      } finally {
        await handle.unlock();
      }
    } catch (error) {
      // A re-entry only renews what its scope holds, so `outageTimeout` does not apply to it.
      if (isWaiting && !parent?.()) this.waitFailed(error as Error, askedAt, options.waitTime);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  granted(
    handle: Pick<LockHandle, 'isHeld' | 'fencingToken'>,
    claims: readonly Claim[],
    { parent, ...origin }: Origin & { parent?: Hold } = {},
  ): Hold {
    const hold = { id: this.journal.nextId(), handle, claims };
    // As in `observe`, the clock comes first.
    const at = this.journal.now();
    const held = handle.isHeld;
    const token = claims.length === 1 ? handle.fencingToken : undefined;
    this.journal.record(
      {
        type: 'granted',
        hold: hold.id,
        caller: this.name,
        claims,
        parent: parent?.id,
        token,
        held,
        ...origin,
      },
      at,
    );
    if (origin.task) this.bench.tasks.set(hold.id, origin.task);
    this.served();
    if (held && !parent) this.bench.onGrant();
    return hold;
  }

  /** Ends the task that a hold was granted for. */
  finished({ id }: Hold, error?: Error): void {
    this.bench.tasks.delete(id);
    this.journal.record({ type: 'finished', hold: id, error: error?.message });
  }

  /** Reads the store, stays a while, and writes if it still holds the lock. */
  async work(hold: Hold, stay = (): Promise<void> => this.stay(hold)): Promise<void> {
    const { store } = this.bench;
    const guarded = hold.claims.filter(({ share }) => share === 'exclusive');
    const reads = guarded.map(({ name }) => ({ name, readVersion: store.version(name) }));
    await stay();
    if (!this.observe(hold) || reads.length === 0) return;
    for (const { name, readVersion } of reads) store.write(name, { hold: hold.id, readVersion });
    this.observe(hold, 'updated');
  }

  /** Stays for so long or until the hold is lost, and looks at `isHeld` every few milliseconds. */
  async watch(hold: Hold, ms: number): Promise<void> {
    const leaveAt = this.journal.now() + ms;
    while (this.journal.now() < leaveAt && this.observe(hold)) await sleep(WATCH_EVERY_MS);
  }

  /** Looks at `isHeld`, and records it if it is true. */
  observe({ id, handle }: Hold, type: 'held' | 'updated' = 'held'): boolean {
    // The clock comes first: a freeze between the two lines can then only shorten the hold.
    const at = this.journal.now();
    if (!handle.isHeld) return false;
    this.journal.record({ type, hold: id }, at);
    return true;
  }

  private waitFailed({ name, message }: Error, askedAt: number, waitTime: number): void {
    if (name !== 'LockUnavailableError') return;
    const waitTimeMs = Number.isFinite(waitTime) ? waitTime : undefined;
    this.journal.record({ type: 'waitFailed', caller: this.name, askedAt, waitTimeMs, message });
  }

  /** Most stays are brief. A long one needs renewals, or overstays its fixed lease. */
  private async stay(hold: Hold, leaseMs = LEASE_MS): Promise<void> {
    const longMs = leaseMs * 1.3;
    // Each length of lease gets about the same share of a name's time.
    if (!this.random.chance(0.8 / longMs)) {
      return this.random.chance(0.7) ? nextTurn() : sleep(this.random.between(1, 3));
    }
    await this.watch(hold, longMs);
  }
}
