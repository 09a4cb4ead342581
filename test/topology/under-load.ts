import { LockUnavailableError, type LockClient } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import type { Options } from '../support/clients.js';
import { failureOf, range } from '../support/promises.js';
import type { RedisServer } from '../support/redis-server.js';
import { untilReplicated } from '../support/topologies/replicated.js';
import { until } from '../support/until.js';

/** Both are shorter than a failover. The lease frees a lock whose release the old primary took. */
const SHORT_LIMITS = { commandTimeout: 1000, watchdogTimeout: 2000 };
const PATIENCE_MS = 50_000;

type Visit = (locks: LockClient, name: string, work: () => void) => Promise<void>;

interface Deployment {
  readonly primary: RedisServer;
  readonly replicas: number;
  readonly failOver: () => Promise<unknown>;
}

const waiting = { waitTime: PATIENCE_MS };
const VISITS: Record<string, Visit> = {
  reentrant: (locks, name, work) => locks.getLock(name).withLock(waiting, work),
  fenced: (locks, name, work) => locks.getFencedLock(name).withLock(waiting, work),
  fair: (locks, name, work) => locks.getFairLock(name).withLock(waiting, work),
  read: (locks, name, work) => locks.getReadWriteLock(name).readLock().withLock(waiting, work),
  write: (locks, name, work) => locks.getReadWriteLock(name).writeLock().withLock(waiting, work),
  multi: (locks, name, work) =>
    locks.getMultiLock(`${name}:a`, `${name}:b`).withLock(waiting, work),
  permits: (locks, name, work) => locks.getPermitExpirableSemaphore(name).withPermit(waiting, work),
};

/**
 * Callers of two clients take every kind of lock without pause, on names that start with `tag`,
 * while `failOver` replaces the primary. Each is served again, and no wait fails.
 */
export async function expectWaitersToOutlast(
  { primary, replicas, failOver }: Deployment,
  connect: (options: Options) => LockClient,
  tag: string,
): Promise<void> {
  const clients = range(2).map(() => connect({ ...SHORT_LIMITS, outageTimeout: PATIENCE_MS }));
  const setter = connect({});
  await setter.getPermitExpirableSemaphore(`${tag}permits`).trySetPermits(1);
  await setter.getLock(`${tag}control`).lock();
  // Nobody repeats these two writes, and a replica that has just been demoted can lag for seconds.
  await untilReplicated(primary, replicas);

  const failures: string[] = [];
  const unserved = new Set<string>();
  let isStopping = false;
  const keepCalling = async (caller: string, visit: (work: () => void) => Promise<void>) => {
    for (;;) {
      if (isStopping) return;
      let isWaiting = true;
      try {
        await visit(() => {
          isWaiting = false;
          unserved.delete(caller);
        });
      } catch (error) {
        // A holder may lose its lease, or fail to release.
        if (isWaiting) return void failures.push(`${caller}: ${String(error)}`);
      }
    }
  };
  const callers = Object.entries(VISITS).flatMap(([kind, visit]) =>
    range(4).map((index) => {
      const name = /read|write/.test(kind) ? `${tag}read-write` : tag + kind;
      const caller = `${kind} ${index}`;
      return { caller, done: keepCalling(caller, (it) => visit(clients[index % 2]!, name, it)) };
    }),
  );
  const untilAllAreServed = () => {
    for (const { caller } of callers) unserved.add(caller);
    const isOver = () => {
      if (unserved.size === 0 || failures.length > 0) return true;
      throw new Error(`Not served: ${[...unserved].join(', ')}`);
    };
    return until(isOver, { what: 'every caller to be served' });
  };

  try {
    await untilAllAreServed();
    // With no outageTimeout the same failover does fail a waiter.
    const unprotected = failureOf(connect(SHORT_LIMITS).getLock(`${tag}control`).lock());
    await failOver();
    await untilAllAreServed();
    expect(failures).toEqual([]);
    expect(await unprotected).toBeInstanceOf(LockUnavailableError);
  } finally {
    isStopping = true;
  }
  await Promise.all(callers.map(({ done }) => done));
  expect(failures).toEqual([]);
}
