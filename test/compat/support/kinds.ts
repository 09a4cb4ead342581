// Shared by the specs and the replicas, so it imports nothing but types from the library.
import type { LockClient, RLock } from 'nestjs-rlock/core';

/** What locks and expiring permits have in common. */
export type Leased = Pick<RLock, 'lock' | 'tryLock'>;

function permitOf(locks: LockClient, name: string): Leased {
  const semaphore = locks.getPermitExpirableSemaphore(name);
  return {
    lock: (options) => semaphore.acquire(options),
    tryLock: (options) => semaphore.tryAcquire(options),
  };
}

/** How each kind is opened. A replica opens `polling` on a client with `wakeUp: 'poll'`. */
export const KINDS = {
  reentrant: (locks, name) => locks.getLock(name),
  polling: (locks, name) => locks.getLock(name),
  fair: (locks, name) => locks.getFairLock(name),
  fenced: (locks, name) => locks.getFencedLock(name),
  read: (locks, name) => locks.getReadWriteLock(name).readLock(),
  write: (locks, name) => locks.getReadWriteLock(name).writeLock(),
  multi: (locks, name) => locks.getMultiLock(`{${name}}a`, `{${name}}b`),
  mixedMulti: (locks, name) => locks.getMultiLock(`${name}:a`, locks.getFairLock(`${name}:b`)),
  red: (locks, name) => locks.getRedLock(name),
  limiter: (locks, name) => locks.getLimiter(name, 1),
  limiterOfThree: (locks, name) => locks.getLimiter(name, 3),
  permit: permitOf,
  semaphore: (locks, name) => locks.getSemaphore(name),
  permits: (locks, name) => locks.getPermitExpirableSemaphore(name),
  latch: (locks, name) => locks.getCountDownLatch(name),
  job: (locks, name) => locks.getJob(name),
  election: (locks, name) => locks.getLeaderElection(name),
} satisfies Record<string, (locks: LockClient, name: string) => unknown>;

export const DETACHABLE = ['reentrant', 'fenced', 'limiter', 'permit'] as const;

export type Kind = keyof typeof KINDS;
export type Opened<K extends Kind> = ReturnType<(typeof KINDS)[K]>;
export type LeasedKind = { [K in Kind]: Opened<K> extends Leased ? K : never }[Kind];
