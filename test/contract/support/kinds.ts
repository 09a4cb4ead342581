import type { LockClient, RLock } from 'nestjs-rlock/core';
import type { Options } from '../../support/clients.js';

/** What every leased kind can do. Only those that are `reentrant` are a whole `RLock`. */
export type Leased = Pick<RLock, 'name' | 'lock' | 'tryLock' | 'withLock'>;

export interface Kind<Lock extends Leased = Leased> {
  readonly name: string;
  readonly options?: Options;
  readonly isRedLock?: boolean;
  open(locks: LockClient, name: string): Lock;
  /** What it keeps out, if its own holders may overlap. */
  openRival?(locks: LockClient, name: string): Lock;
  prepare?(locks: LockClient, name: string): Promise<unknown>;
}

/** What a world has. It is needed before the world starts, to list the cases. */
export interface Features {
  /** Default `true`. */
  readonly redLock?: boolean;
}

export const lockKinds: readonly Kind<RLock>[] = [
  { name: 'reentrant', open: (locks, name) => locks.getLock(name) },
  { name: 'spin', options: { wakeUp: 'poll' }, open: (locks, name) => locks.getLock(name) },
  { name: 'fair', open: (locks, name) => locks.getFairLock(name) },
  { name: 'fenced', open: (locks, name) => locks.getFencedLock(name) },
  { name: 'write', open: (locks, name) => locks.getReadWriteLock(name).writeLock() },
  {
    name: 'read',
    open: (locks, name) => locks.getReadWriteLock(name).readLock(),
    openRival: (locks, name) => locks.getReadWriteLock(name).writeLock(),
  },
  {
    name: 'multi in one script',
    open: (locks, name) => locks.getMultiLock(`{${name}}a`, locks.getFencedLock(`{${name}}b`)),
  },
  {
    name: 'multi of mixed kinds',
    open: (locks, name) =>
      locks.getMultiLock(
        `${name}:a`,
        locks.getFairLock(`${name}:b`),
        locks.getReadWriteLock(`${name}:c`).writeLock(),
      ),
  },
  { name: 'limiter of one', open: (locks, name) => locks.getLimiter(name, 1) },
  { name: 'red', isRedLock: true, open: (locks, name) => locks.getRedLock(name) },
  {
    name: 'red on all nodes',
    isRedLock: true,
    open: (locks, name) => locks.getRedLock(name, { quorum: 'all' }),
  },
];

const expiringPermit: Kind = {
  name: 'expiring permit',
  prepare: (locks, name) => locks.getPermitExpirableSemaphore(name).trySetPermits(1),
  open(locks, name) {
    const semaphore = locks.getPermitExpirableSemaphore(name);
    return {
      name,
      lock: semaphore.acquire.bind(semaphore),
      tryLock: semaphore.tryAcquire.bind(semaphore),
      withLock: semaphore.withPermit.bind(semaphore),
    };
  },
};

export const leasedKinds: readonly Kind[] = [...lockKinds, expiringPermit];

/** Those of `kinds` that a world has. */
export function kindsIn<Some extends Kind>(
  { redLock = true }: Features,
  kinds: readonly Some[],
): Some[] {
  return kinds.filter(({ isRedLock }) => redLock || !isRedLock);
}

export const detachableKinds = leasedKinds.filter(({ name }) =>
  ['reentrant', 'fenced', 'limiter of one', 'expiring permit'].includes(name),
);
