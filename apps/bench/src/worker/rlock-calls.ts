import type { LockClient, RLock } from 'nestjs-rlock/core';
import { membersOf, PATIENCE_MS, type Client, type Kind, type LockedCall } from './client.js';

type Open = (locks: LockClient, name: string, kind: Kind) => LockedCall;

function holding(lock: RLock): LockedCall {
  return (work) => lock.withLock({ waitTime: PATIENCE_MS }, work);
}

/** Only a caller's first call waits for `setUp`, so that the others pay nothing for it. */
function after(setUp: Promise<unknown>, call: LockedCall): LockedCall {
  let isSetUp = false;
  const ready = setUp.then(() => (isSetUp = true));
  return (work) => (isSetUp ? call(work) : ready.then(() => call(work)));
}

const plain: Open = (locks, name) => (work) =>
  locks.withLock(name, { waitTime: PATIENCE_MS }, work);

const nested: Open = (locks, name, kind) => {
  const call = plain(locks, name, kind);
  return (work) => call(() => call(work) as Promise<void>);
};

const lastTokens = new Map<string, number>();

/** A token that is not above its predecessor's fails the row. */
const fenced: Open = (locks, name) => {
  const lock = locks.getFencedLock(name);
  return (work) =>
    lock.withLock({ waitTime: PATIENCE_MS }, ({ fencingToken }) => {
      const last = lastTokens.get(name) ?? 0;
      if (fencingToken <= last) throw new Error(`Token ${fencingToken} came after ${last}`);
      lastTokens.set(name, fencingToken);
      return work();
    });
};

const semaphore: Open = (locks, name, { limit }) => {
  const pool = locks.getSemaphore(name);
  return after(pool.trySetPermits(limit!), async (work) => {
    await pool.acquire({ waitTime: PATIENCE_MS });
    try {
      await work();
    } finally {
      await pool.release();
    }
  });
};

const permits: Open = (locks, name, { limit }) => {
  const pool = locks.getPermitExpirableSemaphore(name);
  return after(pool.trySetPermits(limit!), (work) =>
    pool.withPermit({ waitTime: PATIENCE_MS }, work),
  );
};

/** A latch that opens early, does not open, or does not reach 0 fails the row. */
const latch: Open = (locks, name, { size = 1 }) => {
  const counter = locks.getCountDownLatch(name);
  return async (work) => {
    if (!(await counter.trySetCount(size))) throw new Error(`${name} had not reached 0`);
    let left = size;
    const waiters = Array.from({ length: size }, async () => {
      if (!(await counter.await({ waitTime: PATIENCE_MS })))
        throw new Error(`${name} never opened`);
      if (left > 0) throw new Error(`${name} opened with a count of ${left}`);
    });
    await work();
    while (left-- > 0) await counter.countDown();
    await Promise.all(waiters);
  };
};

/** Each tick must be later than the last, and a tick in the future would be waited for. */
let lastTick = Date.now() - 365 * 86_400_000;

const job: Open = (locks, name) => {
  const ticks = locks.getJob(name);
  return async (work) => {
    const outcome = await ticks.run(++lastTick, () => work());
    if (!outcome.ran) throw new Error(`A tick of ${name} was skipped: ${outcome.reason}`);
  };
};

const BY_TYPE: Record<NonNullable<Kind['type']>, Open> = {
  fair: (locks, name) => holding(locks.getFairLock(name)),
  read: (locks, name) => holding(locks.getReadWriteLock(name).readLock()),
  write: (locks, name) => holding(locks.getReadWriteLock(name).writeLock()),
  multi: (locks, name, kind) => holding(locks.getMultiLock(...membersOf(name, kind))),
  limiter: (locks, name, { limit }) => holding(locks.getLimiter(name, limit!)),
  route: plain,
  nested,
  fenced,
  semaphore,
  permits,
  latch,
  job,
};

/** How nestjs-rlock is called for a kind of lock, with no decorator. */
export function callsOn(locks: LockClient, kind: Kind): Omit<Client, 'close'> {
  const open = kind.type ? BY_TYPE[kind.type] : plain;
  return {
    lock: (name) => open(locks, name, kind),
    readLock: (name) => BY_TYPE.read(locks, name, kind),
    lockAll: (names) => (work) =>
      locks.getMultiLock(...names).withLock({ waitTime: PATIENCE_MS }, work),
  };
}
