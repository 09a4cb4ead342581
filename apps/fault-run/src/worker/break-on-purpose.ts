import { Redis } from 'ioredis';
import { createLockClient, type LockClient, type RLock } from 'nestjs-rlock/core';
import type { Address } from '../connect.js';
import { HOT_LOCKS } from './protocol.js';

/** clients: a client whose connection has ended, and that nothing reconnects. */
export function deadClient(server: Address): LockClient {
  const redis = new Redis({ ...server, lazyConnect: true });
  redis.disconnect();
  return createLockClient({ redis });
}

/** Gives the client the bugs that lock libraries really have, so that every check has one to find. */
export function breakOnPurpose(client: LockClient): void {
  const getLock = client.getLock.bind(client);
  const getFencedLock = client.getFencedLock.bind(client);
  const getSemaphore = client.getSemaphore.bind(client);

  // exclusion, updates: the holder is never told that its lease has run out.
  // outages: the client's `outageTimeout` is ignored.
  client.getLock = (name) => {
    const lock = getLock(name);
    if (isHot(name)) return hidingLosses(lock);
    const tryLock = lock.tryLock.bind(lock);
    lock.tryLock = async (options) => {
      const handle = await tryLock({ ...options, outageTimeout: 0 });
      return handle && Object.defineProperty(handle, 'isHeld', { value: true });
    };
    return lock;
  };

  // exclusion: each process has an election and a limiter of its own.
  const getLeaderElection = client.getLeaderElection.bind(client);
  client.getLeaderElection = (name, options) => getLeaderElection(ownName(name), options);
  const getLimiter = client.getLimiter.bind(client);
  client.getLimiter = (name, limit) =>
    isHot(name) ? hidingLosses(getLimiter(name, limit)) : getLimiter(ownName(name), limit);

  // tokens: each process has a lock and a counter of its own.
  // exclusion: a nested call re-enters even if its holder does not await it.
  client.getFencedLock = (name) => {
    if (isHot(name)) return hidingLosses(getFencedLock(name));
    const lock = getFencedLock(ownName(name));
    const tryLock = lock.tryLock.bind(lock);
    lock.tryLock = (options) => tryLock({ ...options, reentrant: true });
    return lock;
  };

  // counts: a release is applied twice.
  client.getSemaphore = (name) => {
    const semaphore = getSemaphore(name);
    const release = semaphore.release.bind(semaphore);
    semaphore.release = (permits) => release(permits).then(() => release(permits));
    return semaphore;
  };

  // ticks: each process has its own record of the ticks that have run.
  const getJob = client.getJob.bind(client);
  client.getJob = (name, options) => getJob(ownName(name), options);

  // tickets: an adopter that is refused is given another lock in its place.
  const adopt = client.adopt.bind(client);
  client.adopt = (ticket) => adopt(ticket).catch(() => getLock(ownName('adopted')).lock());

  // progress, leaks: a grant that nobody knows of is renewed for ever, and retaken if it is lost.
  const hoard = (): void => {
    client
      .getFairLock('fair:0')
      .lock()
      .then(
        ({ signal }) => (signal.aborted ? hoard() : signal.addEventListener('abort', hoard)),
        () => setTimeout(hoard, 20).unref(),
      );
  };
  hoard();

  // errors
  void Promise.reject(new Error('A renewal failed, and nobody was listening'));
}

/** losses: `unlock` resolves even if the lock was forced open. */
function hidingLosses<Lock extends RLock>(lock: Lock): Lock {
  const acquire = lock.lock.bind(lock);
  lock.lock = async (options) => {
    const handle = await acquire(options);
    const unlock = handle.unlock.bind(handle);
    return Object.assign(handle, { unlock: () => unlock().catch(() => {}) });
  };
  return lock;
}

function isHot(name: unknown): boolean {
  return HOT_LOCKS.some((hot) => hot.name === name);
}

function ownName(name: unknown): string {
  return `${String(name)}@${process.pid}`;
}
