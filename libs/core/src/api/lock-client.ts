import { LOCK_KINDS } from '../kinds/rules.js';
import type { LeaderElection, LeaderElectionOptions } from '../model/elections.js';
import { LockUsageError } from '../model/errors.js';
import type { LockObserver } from '../model/events.js';
import type { LockedWork, LockHandle } from '../model/handle.js';
import type { LockKind } from '../model/inspection.js';
import type { Job, JobOptions } from '../model/jobs.js';
import type { LockName } from '../model/lock-key.js';
import type { RCountDownLatch, RFencedLock, RLimiter, RLock } from '../model/locks.js';
import type { RPermitExpirableSemaphore, RReadWriteLock, RSemaphore } from '../model/locks.js';
import { shown } from '../model/numbers.js';
import type { LeaseOptions, LockClientOptions, Numeric } from '../model/options.js';
import type { RedLockOptions, SemaphoreOptions, WithLockOptions } from '../model/options.js';
import { readTicket } from '../model/ticket.js';
import { createEngine, type Engine } from './engine.js';
import { type Clock, globalClock } from '../time/clock.js';
import { ADOPT_OPTIONS, readAcquireOptions } from './acquire-options.js';
import { checkKeyName, checkName, checkOptions, readChoice, readFlag, readLimit } from './checks.js';
import { readClientOptions } from './client-options.js';
import { Election } from './election.js';
import { NamedJob } from './job.js';
import { CountDownLatch } from './latch.js';
import { FencedLock, Limiter, Lock, type OrWork } from './lock.js';
import { openGivenStore, type OpenStore } from './open-store.js';
import { ExpirableSemaphore, Semaphore } from './semaphores.js';

/**
 * Makes locks. They have no state, so there is no need to keep or cache them. Every getter throws
 * {@link LockUsageError} for a name that is empty, has more than 4,096 characters, or is one of
 * the library's own keys.
 */
export class LockClient implements AsyncDisposable {
  // Not a `#` field, so that the client still works behind a proxy, as test spies make.
  declare private readonly engine: Engine;

  /** @internal */
  constructor(
    options: LockClientOptions,
    openStore: OpenStore = openGivenStore,
    clock: Clock = globalClock,
  ) {
    const settings = readClientOptions(options);
    // Not enumerable: logging the client must not print the connection's password.
    Object.defineProperty(this, 'engine', {
      value: createEngine(settings, openStore(settings, clock), clock),
    });
  }

  /**
   * Takes the reentrant lock of this name, runs `work`, and releases the lock.
   * @throws {@link LockBusyError} if it is busy. The work has not run.
   * @throws {@link LockLostError} if it was lost during the work.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const total = await locks.withLock(['cart', 42], () => 3 * 7);
   * ```
   */
  withLock<T>(name: LockName, work: LockedWork<T>): Promise<T>;
  /**
   * Takes the reentrant lock of this name, runs `work`, and releases the lock.
   * @throws {@link LockBusyError} if it stayed busy for `waitTime`. The work has not run.
   * @throws {@link LockLostError} if it was lost during the work, unless `onLost` is `'return'`.
   */
  withLock<T>(name: LockName, options: WithLockOptions | undefined, work: LockedWork<T>): Promise<T>;
  withLock<T>(name: LockName, options: OrWork<WithLockOptions, T>, work?: LockedWork<T>): Promise<T> {
    try {
      return this.single('reentrant', name).withLock(options, work);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * The reentrant lock: the fastest kind, and the one to start with.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const handle = await locks.getLock(['account', 42]).lock({ waitTime: '5s' });
   * await handle.unlock();
   * ```
   */
  getLock(name: LockName): RLock {
    return this.single('reentrant', name);
  }

  /**
   * A lock that serves its waiters in strict arrival order, across processes.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getFairLock('printer').withLock({ waitTime: '1m' }, () => console.log('next'));
   * ```
   */
  getFairLock(name: LockName): RLock {
    return this.single('fair', name);
  }

  /**
   * A lock that gives each holder a rising token, by which a database can refuse a stale holder.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getFencedLock('ledger').withLock(({ fencingToken }) => console.log(fencingToken));
   * ```
   */
  getFencedLock(name: LockName): RFencedLock {
    const lock = new FencedLock(this.engine, this.engine.store.open('fenced', checkKeyName(name)));
    return lock as unknown as RFencedLock;
  }

  /**
   * A lock for many readers or one writer.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getReadWriteLock('prices').readLock().withLock(() => console.log('reading'));
   * ```
   */
  getReadWriteLock(name: LockName): RReadWriteLock {
    const [read, write] = [this.single('read', name), this.single('write', name)];
    return { name: read.name, readLock: () => read, writeLock: () => write };
  }

  /**
   * A lock that takes all of its members or none, whatever their order. A name stands for its
   * reentrant lock.
   * @throws {@link LockUsageError} if it has no members, over 10,000, or one of another client.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getMultiLock(['account', 1], ['account', 2]).withLock(() => console.log('both'));
   * ```
   */
  getMultiLock(...members: readonly (LockName | RLock)[]): RLock {
    if (members.length === 1 && Array.isArray(members[0])) {
      throw new LockUsageError(
        'getMultiLock() got a single array, which could be a list of members or the parts of one name. ' +
          'Spread a list, as in getMultiLock(...names), or use getLock() for one name.',
      );
    }
    const isName = (it: unknown): it is LockName => typeof it === 'string' || Array.isArray(it);
    return Lock.multi(this.engine, members.map((it) => (isName(it) ? this.getLock(it) : it)));
  }

  /**
   * A lock that is held on a quorum of the independent servers in the `nodes` option.
   * @throws {@link LockUsageError} if the client has no `nodes`.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getRedLock('payout').withLock(() => console.log('a majority agrees'));
   * ```
   */
  getRedLock(name: LockName, options: RedLockOptions = {}): RLock {
    checkOptions("A RedLock's options", options, ['quorum']);
    const quorum = readChoice('quorum', options.quorum, ['majority', 'all']);
    return this.single(quorum === 'all' ? 'redOnAllNodes' : 'red', name);
  }

  /**
   * A lock for up to `limit` holders across all processes, served in arrival order. It needs no
   * set-up, and leaves no key behind.
   * @param limit - From 1 to 10,000. Each caller brings it, so a deploy can change it.
   * @throws {@link LockUsageError} if `limit` is not a whole number in that range.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * await locks.getLimiter(['export', 'acme'], 3).withLock({ waitTime: '10s' }, () => 'done');
   * ```
   */
  getLimiter(name: LockName, limit: Numeric): RLimiter {
    return new Limiter(this.engine, this.engine.store.open('limiter', checkKeyName(name), readLimit(limit)));
  }

  /**
   * A count of permits that have no owners. Set the count with `trySetPermits` first.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const seats = locks.getSemaphore('seats');
   * await seats.trySetPermits(100);
   * const gotTwo = await seats.tryAcquire(2);
   * ```
   */
  getSemaphore(name: LockName, options: SemaphoreOptions = {}): RSemaphore {
    const kind = isFair(options) ? 'fairSemaphore' : 'semaphore';
    return new Semaphore(this.engine, this.engine.store.open(kind, checkKeyName(name)));
  }

  /**
   * A count of permits that come back if their holder dies. Set the count with `trySetPermits` first.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const licences = locks.getPermitExpirableSemaphore('licences');
   * await licences.trySetPermits(5);
   * await licences.withPermit({ waitTime: '5s' }, () => console.log('licensed'));
   * ```
   */
  getPermitExpirableSemaphore(
    name: LockName,
    options: SemaphoreOptions = {},
  ): RPermitExpirableSemaphore {
    const kind = isFair(options) ? 'fairPermit' : 'permit';
    return new ExpirableSemaphore(this.engine, this.engine.store.open(kind, checkKeyName(name)));
  }

  /**
   * A count that callers wait on until others have counted it down to 0.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const shards = locks.getCountDownLatch('import');
   * await shards.trySetCount(3);
   * const allDone = await shards.await({ waitTime: '1m' });
   * ```
   */
  getCountDownLatch(name: LockName): RCountDownLatch {
    return new CountDownLatch(this.engine, this.engine.store.open('latch', checkKeyName(name)));
  }

  /**
   * Work that runs once for each tick, however many replicas ask to run it.
   * @throws {@link LockUsageError} if the name or an option is not valid.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const midnight = new Date().setUTCHours(0, 0, 0, 0);
   * const { ran } = await locks.getJob('report').run(midnight, ({ tick }) => console.log(tick));
   * ```
   */
  getJob(name: LockName, options?: JobOptions): Job {
    return new NamedJob(this.engine, checkName(name), options);
  }

  /**
   * Elects one leader among the replicas that start it. The same name always gives the same object.
   * @throws {@link LockUsageError} if it was given another `watchdogTimeout` before.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * const election = locks.getLeaderElection('outbox');
   * election.onChange((isLeader) => console.log({ isLeader }));
   * election.start();
   * ```
   */
  getLeaderElection(name: LockName, options?: LeaderElectionOptions): LeaderElection {
    return Election.of(this.engine, checkName(name), options);
  }

  /**
   * Takes over the lock that `handle.detach()` gave this ticket for, in any process. The lock is
   * renewed again, and keeps its fencing token. A ticket works once.
   * @throws {@link LockLostError} if the ticket has been adopted already, or has expired.
   * @throws {@link LockUsageError} if it is not a ticket, or has been changed.
   * @throws {@link LockUnavailableError} if Redis did not answer. The ticket can be tried again.
   *
   * @example
   * ```ts
   * import type { LockService } from 'nestjs-rlock';
   *
   * declare const locks: LockService;
   * declare const ticket: string;
   * const handle = await locks.adopt(ticket);
   * await handle.unlock();
   * ```
   */
  async adopt(ticket: string, options?: LeaseOptions): Promise<LockHandle> {
    const read = readTicket(ticket);
    const { kind, name, limit, permits, label } = read.contents;
    const given = readAcquireOptions(options, undefined, ADOPT_OPTIONS);
    const primitive = this.engine.store.open(kind, checkKeyName(name), limit);
    const resolved = { ...given, permits, label: given.label ?? label };
    return this.engine.adopter.adopt(primitive, read, resolved);
  }

  /**
   * Reports every lock call to `observer`. Call the returned function to stop.
   * @throws {@link LockUsageError} if `observer` has no `onEvent` method.
   */
  observe(observer: LockObserver): () => void {
    if (typeof observer?.onEvent === 'function') return this.engine.observers.add(observer);
    throw new LockUsageError('An observer needs an onEvent method');
  }

  /**
   * Checks that locks can be taken.
   * @throws {@link LockUnavailableError} unless Redis, and a majority of any `nodes`, would grant a lock.
   */
  ping(): Promise<void> {
    return this.engine.lifecycle.command(() => this.engine.store.ping());
  }

  /**
   * Stops jobs and elections, rejects calls that wait or come later, gives holders `shutdownTimeout`
   * to finish, and closes the connections that this client opened.
   */
  close(): Promise<void> {
    return this.engine.lifecycle.close();
  }

  /** The same as `close()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private single(kind: LockKind | 'redOnAllNodes', name: LockName): Lock {
    return new Lock(this.engine, this.engine.store.open(kind, checkKeyName(name)));
  }
}

function isFair(options: SemaphoreOptions): boolean {
  checkOptions("A semaphore's options", options, ['fair']);
  return readFlag('fair', options.fair, false);
}

/**
 * The same locks as `LockModule` gives, without Nest. It connects in the background.
 * @throws {@link LockUsageError} for an option that is unknown or out of range.
 *
 * @example
 * ```ts
 * import { createLockClient } from 'nestjs-rlock/core';
 *
 * const locks = createLockClient({ redis: 'redis://localhost:6379' });
 * await locks.withLock('report', () => console.log('one at a time'));
 * await locks.close();
 * ```
 */
export function createLockClient(options: LockClientOptions): LockClient {
  return new LockClient(options);
}

/** @internal */
export function engineOf(client: LockClient): Engine {
  return client['engine'];
}

/**
 * Only a limiter has a `limit`, and any will do to inspect it or to force it open.
 * @internal
 */
export function lockOfKind(client: LockClient, kind: LockKind, name: string, limit: Numeric = 1): RLock {
  if (kind === 'limiter') return client.getLimiter(name, limit);
  if (!LOCK_KINDS.includes(kind)) throw new LockUsageError(`There is no lock kind ${shown(kind)}`);
  // Through the public getter where there is one, since a test may have replaced it.
  return GETTERS[kind]?.(client, name) ?? client['single'](kind, name);
}

/**
 * Only to inspect or force open: the name may be one of the library's own, such as an election's.
 * @internal
 */
export function storedLock(client: LockClient, kind: LockKind, name: string): RLock {
  const engine = engineOf(client);
  return new Lock(engine, engine.store.open(kind, checkName(name)));
}

const GETTERS: Partial<Record<LockKind, (client: LockClient, name: string) => RLock>> = {
  reentrant: (client, name) => client.getLock(name),
  fair: (client, name) => client.getFairLock(name),
  fenced: (client, name) => client.getFencedLock(name),
  read: (client, name) => client.getReadWriteLock(name).readLock(),
  write: (client, name) => client.getReadWriteLock(name).writeLock(),
  red: (client, name) => client.getRedLock(name),
};
