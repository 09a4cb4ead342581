import { LockUsageError } from '../model/errors.js';
import type { LockedWork, LockHandle } from '../model/handle.js';
import type { LockInspection } from '../model/inspection.js';
import type { RLock } from '../model/locks.js';
import { longestLease } from '../model/numbers.js';
import type { AcquireOptions, WithLockOptions } from '../model/options.js';
import type { LockPrimitive } from '../model/store.js';
import { membersOf, type MultiLock } from '../runtime/multi-locks/multi-locks.js';
import type { KeepLock } from '../runtime/locker.js';
import type { Engine } from './engine.js';
import { ACQUIRE_OPTIONS, readAcquireOptions, unbounded } from './acquire-options.js';
import { checkWork } from './checks.js';

type LockServices = Pick<Engine, 'locker' | 'lifecycle' | 'leases' | 'settings'>;

export const MAX_MEMBERS = 10_000;

/** Options may be left out, which puts the work in their place. */
export type OrWork<Options, T> = Options | LockedWork<T> | undefined;

/** Every `RLock`. A multi-lock has several members, and any other kind has one. */
export class Lock implements RLock {
  readonly name: string;
  readonly #engine: LockServices;
  readonly #target: LockPrimitive | MultiLock<LockPrimitive>;

  constructor(engine: LockServices, target: LockPrimitive | MultiLock<LockPrimitive>) {
    this.name = target.name;
    this.#engine = engine;
    this.#target = target;
  }

  static multi(engine: LockServices, locks: readonly unknown[]): Lock {
    const all: LockPrimitive[] = [];
    for (const lock of locks) {
      if (!(lock instanceof Lock) || lock.#engine !== engine)
        throw new LockUsageError("A multi-lock's members must be names, or locks of the same client");
      all.push(...lock.#members);
    }
    const members = distinctSorted(all);
    if (members.length === 0 || members.length > MAX_MEMBERS) {
      throw new LockUsageError(
        `A multi-lock needs from 1 to ${MAX_MEMBERS} members, not ${members.length}`,
      );
    }
    const name = members.map((member) => member.name).join(',');
    return new Lock(engine, { name, members });
  }

  async lock(options?: AcquireOptions): Promise<LockHandle> {
    const resolved = readAcquireOptions(options, unbounded(this.#engine.settings), ACQUIRE_OPTIONS);
    return this.#engine.locker.acquire(this.#target, resolved);
  }

  async tryLock(options?: AcquireOptions): Promise<LockHandle | null> {
    const resolved = readAcquireOptions(options, this.#engine.settings, ACQUIRE_OPTIONS);
    return this.#engine.locker.tryAcquire(this.#target, resolved);
  }

  /** `keepLock` is for the decorators, whose methods may return a stream. */
  withLock<T>(options: OrWork<WithLockOptions, T>, work?: LockedWork<T>, keepLock?: KeepLock): Promise<T> {
    if (typeof options === 'function') return this.withLock(undefined, options);
    try {
      const resolved = readAcquireOptions(options, this.#engine.settings);
      return this.#engine.locker.runLocked(this.#target, resolved, checkWork(work), keepLock);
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
    return Math.min(...this.#members.map((member) => this.#engine.locker.holdCount(member)));
  }

  async remainTimeToLive(): Promise<number> {
    const leases = await this.#each(async (member) => {
      const seen = await member.inspect();
      return { remainingLeaseMs: member.rules.remainingLeaseMs?.(seen) ?? seen.remainingLeaseMs };
    });
    return longestLease(leases);
  }

  async forceUnlock(): Promise<boolean> {
    const forced = await this.#each((member) => member.forceUnlock());
    await this.#engine.leases.verify(this.#members);
    return forced.includes(true);
  }

  async inspect(): Promise<LockInspection> {
    const parts = await this.#each((member) => member.inspect());
    if ('rules' in this.#target) return parts[0]!;
    return {
      name: this.name,
      kind: 'multi',
      locked: parts.some((part) => part.locked),
      remainingLeaseMs: longestLease(parts),
      holders: parts.flatMap((part) => part.holders),
      waiters: parts.flatMap((part) => part.waiters),
      listeners: parts.reduce((sum, part) => sum + part.listeners, 0),
    };
  }

  get #members(): readonly LockPrimitive[] {
    return membersOf(this.#target);
  }

  #each<T>(ask: (member: LockPrimitive) => Promise<T>): Promise<T[]> {
    return this.#engine.lifecycle.command(() => Promise.all(this.#members.map(ask)));
  }
}

export class FencedLock extends Lock {
  readonly #lastToken: () => Promise<number>;

  constructor(engine: LockServices, primitive: LockPrimitive) {
    super(engine, primitive);
    this.#lastToken = () => engine.lifecycle.command(() => primitive.lastToken!());
  }

  async getToken(): Promise<number | null> {
    return (await this.#lastToken()) || null;
  }
}

export class Limiter extends Lock {
  readonly limit: number;

  constructor(
    engine: LockServices,
    primitive: LockPrimitive,
  ) {
    super(engine, primitive);
    this.limit = primitive.limit!;
  }
}

/** The order is by code unit, so that it is the same in every process and locale. */
function distinctSorted(members: readonly LockPrimitive[]): LockPrimitive[] {
  const strengthOf = ({ rules }: LockPrimitive): number => rules.strength ?? 0;
  return members
    .toSorted((a, b) => (a.id < b.id ? -1 : a.id > b.id ? 1 : strengthOf(b) - strengthOf(a)))
    .filter((member, at, sorted) => member.id !== sorted[at - 1]?.id);
}
