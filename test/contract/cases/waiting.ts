import { LockBusyError } from 'nestjs-rlock/core';
import { expect, vi } from 'vitest';
import { failureOf } from '../../support/promises.js';
import { type Case, expectBusy, expectFree } from '../support/scene.js';

export function waiting(it: Case): void {
  it('gives up after waitTime, saying which lock and how long, and runs nothing', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    await using _held = await a.rival.lock();
    const work = vi.fn();
    const error = await failureOf(b.lock.withLock({ waitTime: 150 }, work));
    expect(error).toBeInstanceOf(LockBusyError);
    expect(error).toMatchObject({ code: 'LOCK_BUSY', lockName: b.lock.name });
    expect(error.waitedMs).toBeGreaterThanOrEqual(150);
    expect(work).not.toHaveBeenCalled();
  });

  it('does not let a waiter that timed out hold up the next', async (scene) => {
    const [a, b] = [await scene.replica(), await scene.replica()];
    const held = await a.rival.lock();
    const [impatient, patient] = [b.lock.tryLock({ waitTime: 100 }), b.lock.lock()];
    expect(await impatient).toBeNull();
    await held.unlock();
    await (await patient).unlock();
  });

  it('takes nothing for a signal that has aborted already', async (scene) => {
    const { lock, rival } = await scene.replica();
    const signal = AbortSignal.abort(new Error('too late'));
    await expect(lock.lock({ signal })).rejects.toBe(signal.reason);
    await expectFree(rival);
  });

  it('does not let a cancelled waiter hold up the next, here or elsewhere', async (scene) => {
    const [a, b, c] = [await scene.replica(), await scene.replica(), await scene.replica()];
    const held = await a.rival.lock();
    const cancel = new AbortController();
    const cancelled = failureOf(b.lock.lock({ signal: cancel.signal }));
    await expectBusy(b.lock);
    const others = [b, c].map(({ lock }) => lock.withLock({ waitTime: Infinity }, () => 'in'));
    await expectBusy(c.lock);

    cancel.abort(new Error('the client left'));
    expect(await cancelled).toBe(cancel.signal.reason);
    await held.unlock();
    expect(await Promise.all(others)).toEqual(['in', 'in']);
  });

  it('keeps a hold whose signal aborts after the grant', async (scene) => {
    const { lock, rival } = await scene.replica();
    const cancel = new AbortController();
    await using handle = await lock.lock({ signal: cancel.signal });
    cancel.abort();
    await expectBusy(rival);
    expect(handle.isHeld).toBe(true);
  });
}
