import { LockLostError, LockUnavailableError, type RLock } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { failureOf } from '../../support/promises.js';
import type { Leased } from '../support/kinds.js';
import { type Case, expectBusy, expectFree, LEASE } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';

export function brokenLinks(it: Case<Leased, NetworkWorld>): void {
  it('is one hold, freed by one release, when the replies to both are lost', async (scene) => {
    const [{ lock, link }, other] = [await scene.replicaByProxy(), await scene.replica()];
    const handle = await link.losingReply(() => lock.tryLock());
    expect(handle?.isHeld).toBe(true);
    await expectBusy(other.rival);

    await link.losingReply(() => handle!.unlock());
    await expectFree(other.rival);
  });

  it('gives back a grant that arrives after its caller was cancelled', async (scene) => {
    const [{ lock, link }, other] = [await scene.replicaByProxy(), await scene.replica()];
    await expectFree(lock);
    const cancel = new AbortController();
    const granted = link.holdReplies();
    const call = failureOf(lock.lock({ signal: cancel.signal }));
    await granted;

    cancel.abort();
    expect(await call).toBe(cancel.signal.reason);
    link.resume();
    await expectFree(other.rival);
  });

  it('is unavailable, not busy, while the server is silent, and gives back a late grant', async (scene) => {
    const { lock, link } = await scene.replicaByProxy({ commandTimeout: LEASE });
    const other = await scene.replica();
    link.silence();
    const calls = [lock.tryLock(), lock.tryLock({ waitTime: 50 }), lock.lock()];
    for (const error of await Promise.all(calls.map(failureOf))) {
      expect(error).toBeInstanceOf(LockUnavailableError);
    }
    link.resume();
    await expectFree(other.rival);
  });

  it('tells a holder that is cut off before the next one enters', async (scene) => {
    const { lock, link } = await scene.replicaByProxy({ watchdogTimeout: LEASE });
    const other = await scene.replica();
    const { signal } = await lock.lock();
    link.silence();
    const reasonAtEntry = await other.rival.withLock({ waitTime: Infinity }, () => signal.reason);
    expect(reasonAtEntry).toBeInstanceOf(LockLostError);
    link.resume();
  });

  it('gives the result when only the release fails, logs it, and lapses', async (scene) => {
    const options = { watchdogTimeout: LEASE, commandTimeout: LEASE };
    const [{ lock, locks, link }, other] = [
      await scene.replicaByProxy(options),
      await scene.replica(),
    ];
    expect(await lock.withLock(() => (link.refuse(), 'order 7'))).toBe('order 7');
    expect(locks.warnings).toContainEqual(expect.stringContaining('could not be released'));
    await expectFree(other.rival);
  });
}

export function lostReentries(it: Case<RLock, NetworkWorld>): void {
  it('counts a re-entry once when its reply is lost', async (scene) => {
    const { lock, link } = await scene.replicaByProxy();
    const counts = async () => (await lock.inspect()).holders.map(({ holdCount }) => holdCount);
    await lock.withLock(async () => {
      const inner = await link.losingReply(() => lock.lock());
      expect(new Set(await counts())).toEqual(new Set([2]));
      await link.losingReply(() => inner.unlock());
      expect(new Set(await counts())).toEqual(new Set([1]));
    });
  });
}
