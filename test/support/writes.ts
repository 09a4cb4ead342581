import type { LockClient } from 'nestjs-rlock/core';

/** Sets a name up, and gives one call whose answer a caller would rely on. */
type Write = (locks: LockClient, name: string) => Promise<() => Promise<unknown>>;

function grantOf(open: (locks: LockClient, name: string) => { lock(): Promise<unknown> }): Write {
  return async (locks, name) => () => open(locks, name).lock();
}

/** What a server must not answer while it may have lost another holder. */
export const GRANTS: Record<string, Write> = {
  reentrant: grantOf((locks, name) => locks.getLock(name)),
  fenced: grantOf((locks, name) => locks.getFencedLock(name)),
  fair: grantOf((locks, name) => locks.getFairLock(name)),
  read: grantOf((locks, name) => locks.getReadWriteLock(name).readLock()),
  write: grantOf((locks, name) => locks.getReadWriteLock(name).writeLock()),
  multi: grantOf((locks, name) => locks.getMultiLock(`{${name}}a`, `{${name}}b`)),
  limiter: grantOf((locks, name) => locks.getLimiter(name, 2)),
  async permits(locks, name) {
    const pool = locks.getPermitExpirableSemaphore(name);
    await pool.trySetPermits(1);
    return () => pool.acquire();
  },
  async semaphore(locks, name) {
    const pool = locks.getSemaphore(name);
    await pool.trySetPermits(1);
    return () => pool.acquire();
  },
  async job(locks, name) {
    const job = locks.getJob(name);
    // It resolves when the work begins, since the end of a run is confirmed too.
    return () => new Promise((resolve, reject) => void job.run(1, resolve).catch(reject));
  },
};

/** Everything that the replicas must confirm. */
export const WRITES: Record<string, Write> = {
  ...GRANTS,
  async renewal(locks, name) {
    const handle = await locks.getLock(name).lock();
    return () => handle.extend('1m');
  },
  async detachment(locks, name) {
    const handle = await locks.getLock(name).lock();
    return () => handle.detach({ leaseTime: '1m' });
  },
  async adoption(locks, name) {
    const ticket = await (await locks.getLock(name).lock()).detach({ leaseTime: '1m' });
    return () => locks.adopt(ticket);
  },
  async 'count-down'(locks, name) {
    const latch = locks.getCountDownLatch(name);
    await latch.trySetCount(2);
    return () => latch.countDown();
  },
  async 'end of a run'(locks, name) {
    let run!: Promise<unknown>;
    const end = await new Promise<() => void>((onStart) => {
      run = locks.getJob(name).run(1, () => new Promise<void>(onStart));
    });
    // A run whose end is not confirmed still resolves, and logs that.
    return () => (end(), run);
  },
};
