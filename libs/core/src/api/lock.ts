import type { Engine, Lockable } from '../engine/engine.js';
import { LockUsageError } from '../model/errors.js';
import type { LockedWork, LockHandle } from '../model/handle.js';
import type { LockInspection } from '../model/inspection.js';
import type { RLock } from '../model/locks.js';
import type { AcquireOptions } from '../model/options.js';
import type { LockPrimitive } from '../model/store.js';
import { readAcquireOptions, unbounded } from './acquire-options.js';
import { checkWork } from './checks.js';

const MOST_MEMBERS = 10_000;
/** Of two members that are the same lock, the one that promises more is kept. */
const STRENGTH: Partial<Record<LockPrimitive['kind'], number>> = { fair: 1, fenced: 2, write: 1 };

/** Every `RLock`. A multi-lock has several members, and any other kind has one. */
export class Lock implements RLock {
  readonly name: string;
  readonly #engine: Engine;
  readonly #target: Lockable;
  readonly #members: readonly LockPrimitive[];

  private constructor(engine: Engine, target: Lockable, members: readonly LockPrimitive[]) {
    this.name = target.name;
    this.#engine = engine;
    this.#target = target;
    this.#members = members;
  }

  static single(engine: Engine, primitive: LockPrimitive): Lock {
    return new Lock(engine, primitive, [primitive]);
  }

  static multi(engine: Engine, locks: readonly unknown[]): Lock {
    const members = distinctSorted(
      locks.flatMap((lock) => {
        if (lock instanceof Lock && lock.#engine === engine) return lock.#members;
        throw new LockUsageError(
          "A multi-lock's members must be names, or locks of the same client",
        );
      }),
    );
    if (members.length === 0 || members.length > MOST_MEMBERS) {
      throw new LockUsageError(
        `A multi-lock needs from 1 to ${MOST_MEMBERS} members, not ${members.length}`,
      );
    }
    const name = members.map((member) => member.name).join(',');
    return new Lock(engine, { kind: 'multi', name, members }, members);
  }

  async lock(options?: AcquireOptions): Promise<LockHandle> {
    const terms = readAcquireOptions(options, unbounded(this.#engine.settings));
    return this.#engine.acquire(this.#target, terms);
  }

  async tryLock(options?: AcquireOptions): Promise<LockHandle | null> {
    return this.#engine.tryAcquire(
      this.#target,
      readAcquireOptions(options, this.#engine.settings),
    );
  }

  withLock<T>(
    options: AcquireOptions | LockedWork<T> | undefined,
    work?: LockedWork<T>,
  ): Promise<T> {
    if (typeof options === 'function') return this.withLock(undefined, options);
    try {
      const terms = readAcquireOptions(options, this.#engine.settings);
      return this.#engine.runLocked(this.#target, terms, checkWork(work));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async isLocked(): Promise<boolean> {
    return (await this.remainTimeToLive()) !== -2;
  }

  isHeldByCurrentScope(): boolean {
    return this.getHoldCount() > 0;
  }

  getHoldCount(): number {
    return Math.min(...this.#members.map((member) => this.#engine.holdCount(member)));
  }

  async remainTimeToLive(): Promise<number> {
    const leases = await this.#each(async (member) => leaseOf(member, await member.inspect()));
    return longest(leases);
  }

  async forceUnlock(): Promise<boolean> {
    const forced = await this.#each((member) => member.forceUnlock());
    await this.#engine.afterForce(this.#members);
    return forced.includes(true);
  }

  async inspect(): Promise<LockInspection> {
    const parts = await this.#each((member) => member.inspect());
    if (this.#target.kind !== 'multi') return parts[0]!;
    return {
      name: this.name,
      kind: 'multi',
      locked: parts.some((part) => part.locked),
      remainingLeaseMs: longest(parts.map((part) => part.remainingLeaseMs)),
      holders: parts.flatMap((part) => part.holders),
      waiters: parts.flatMap((part) => part.waiters),
      listeners: parts.reduce((sum, part) => sum + part.listeners, 0),
    };
  }

  #each<T>(ask: (member: LockPrimitive) => Promise<T>): Promise<T[]> {
    return this.#engine.command(() => Promise.all(this.#members.map(ask)));
  }
}

/** One side of a read-write lock speaks only of its own holders. */
function leaseOf({ kind, counterpart }: LockPrimitive, inspection: LockInspection): number {
  if (!counterpart) return inspection.remainingLeaseMs;
  const holders = inspection.holders.filter((holder) => holder.kind === kind);
  return longest(holders.map((holder) => holder.remainingLeaseMs));
}

/** In Redis's terms: -2 is none, and -1 never ends. */
function longest(leases: readonly number[]): number {
  return leases.includes(-1) ? -1 : leases.reduce((a, b) => Math.max(a, b), -2);
}

/** The order is by code unit, so that it is the same in every process and locale. */
function distinctSorted(members: readonly LockPrimitive[]): LockPrimitive[] {
  const distinct = new Map<string, LockPrimitive>();
  for (const member of members) {
    const id = member.kind === 'read' ? member.counterpart! : member.id;
    const rival = distinct.get(id);
    if (!rival || (STRENGTH[member.kind] ?? 0) > (STRENGTH[rival.kind] ?? 0)) {
      distinct.set(id, member);
    }
  }
  return [...distinct].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, member]) => member);
}
