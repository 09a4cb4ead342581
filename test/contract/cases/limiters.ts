import { setImmediate as nextTurn } from 'node:timers/promises';
import { LockLostError, LockUsageError } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { RESERVATION_MS } from '../../../libs/core/src/kinds/shared/timing.js';
import { eventually } from '../../support/eventually.js';
import { aborted, failureOf, range } from '../../support/promises.js';
import { type Case, LEASE, type Scene } from '../support/scene.js';

async function limiterOf(scene: Scene, limit: number, options = {}) {
  return (await scene.replica(options)).locks.getLimiter(scene.name, limit);
}

type Limiter = Awaited<ReturnType<typeof limiterOf>>;

/** Runs `work`, and gives the longest time for which this process or the store did not respond. */
async function longestStallDuring(limiter: Limiter, work: () => Promise<unknown>) {
  let longestMs = 0;
  const ended = new AbortController();
  const probe = async () => {
    while (!ended.signal.aborted) {
      const sentAt = performance.now();
      await limiter.isLocked();
      await nextTurn();
      longestMs = Math.max(longestMs, performance.now() - sentAt);
    }
  };
  await Promise.all([probe(), work().finally(() => ended.abort())]);
  return longestMs;
}

/** Lines six callers up behind the one free place, and frees it. */
async function serveInTurn(replicas: Limiter[]) {
  const held = await replicas[0]!.lock();
  const [served, calls]: [number[], Promise<unknown>[]] = [[], []];
  for (const [position, replica] of [1, 2, 2, 0, 1, 0].entries()) {
    const calledAt = performance.now();
    calls.push(replicas[replica]!.withLock({ waitTime: Infinity }, () => served.push(position)));
    // Arrival is measured over a round trip, so callers that close together count as a tie.
    await eventually(() => performance.now() - calledAt > 400, true);
  }
  expect((await replicas[0]!.inspect()).waiters).toHaveLength(3);
  const serveAll = () => Promise.all([held.unlock(), ...calls]);
  return { served, stallMs: await longestStallDuring(replicas[0]!, serveAll) };
}

/** What a limiter does beyond a lock. With a limit of one it runs every lock's cases too. */
export function limiters(it: Case): void {
  it('fills every place, never more, and serves all', async (scene) => {
    const replicas = await Promise.all(range(3).map(() => limiterOf(scene, 4)));
    const first = await Promise.all(range(4).map((n) => replicas[n % 3]!.tryLock()));
    expect(first.map((it) => it?.isHeld)).toEqual([true, true, true, true]);
    expect(await replicas[1]!.tryLock()).toBeNull();

    let inside = 0;
    const work = async () => {
      expect(++inside).toBeLessThanOrEqual(4);
      await nextTurn();
      inside--;
    };
    const calls = range(90).map((n) => replicas[n % 3]!.withLock({ waitTime: Infinity }, work));
    await Promise.all([...first.map((it) => it!.unlock()), ...calls]);
  });

  it('serves callers in the order that they came, across replicas', async (scene) => {
    const replicas = await Promise.all(range(3).map(() => limiterOf(scene, 2)));
    const kept = await replicas[0]!.lock();
    // A process that stalls for a whole reservation rightly loses its place. Only a measured stall
    // allows a second trial: a lost wake-up takes as long, and must fail.
    let trial = await serveInTurn(replicas);
    if (trial.stallMs >= RESERVATION_MS) trial = await serveInTurn(replicas);
    expect(trial.served, `after a stall of ${trial.stallMs} ms`).toEqual(range(6));
    await kept.unlock();
  });

  it('keeps the order of its callers when places are freed together', async (scene) => {
    const { locks } = await scene.replica();
    const [narrow, wide] = [locks.getLimiter(scene.name, 2), locks.getLimiter(scene.name, 3)];
    const holders = [await wide.lock(), await wide.lock(), await wide.lock()];
    const served: string[] = [];
    const calls = [narrow.withLock({ waitTime: Infinity }, () => served.push('first'))];
    await eventually(async () => (await wide.inspect()).waiters.length, 1);
    calls.push(wide.withLock({ waitTime: Infinity }, () => served.push('second')));
    await eventually(async () => (await wide.inspect()).listeners > 0, true);
    // The first release leaves no room for the first caller. The second leaves room for either.
    await Promise.all([holders[0]!.unlock(), holders[1]!.unlock(), ...calls]);
    expect(served).toEqual(['first', 'second']);
    await holders[2]!.unlock();
  });

  it('goes by the limit that each caller brings', async (scene) => {
    const [before, after] = [await limiterOf(scene, 1), await limiterOf(scene, 3)];
    const handles = [await before.lock({ label: 'old' })];
    expect(await before.tryLock()).toBeNull();
    handles.push(await after.lock(), await after.lock());
    expect(await after.tryLock()).toBeNull();
    const { holders, ...seen } = await before.inspect();
    expect(seen).toMatchObject({ kind: 'limiter', locked: true, limit: 3 });
    expect(holders.map(({ kind }) => kind)).toEqual(['limiter', 'limiter', 'limiter']);
    expect(holders.filter(({ label }) => label === 'old')).toHaveLength(1);

    await handles.pop()!.unlock();
    expect(await before.tryLock()).toBeNull();
    await Promise.all(handles.map((it) => it.unlock()));
  });

  it('gives back the place of a holder whose lease ends, while the others keep theirs', async (scene) => {
    const [one, other] = [await limiterOf(scene, 2), await limiterOf(scene, 2)];
    const [lasting, dying] = [await one.lock(), await one.lock({ leaseTime: LEASE })];
    const reasonAtEntry = await other.withLock({ waitTime: Infinity }, () => dying.signal.reason);
    expect(reasonAtEntry).toBeInstanceOf(LockLostError);
    await lasting.unlock();
  });

  it('is forced open as a whole', async (scene) => {
    const limiter = await limiterOf(scene, 2);
    const handles = [await limiter.lock(), await limiter.lock()];
    expect(await limiter.forceUnlock()).toBe(true);
    for (const { signal } of handles) expect(await aborted(signal)).toBeInstanceOf(LockLostError);
  });

  it('does not share its name with another kind', async (scene) => {
    const { locks } = await scene.replica();
    const limiter = locks.getLimiter(scene.name, 2);
    const others = [locks.getLock(scene.name), locks.getReadWriteLock(scene.name).readLock()];
    for (const other of others) {
      for (const [holder, comer] of [
        [limiter, other],
        [other, limiter],
      ]) {
        const handle = await holder!.lock();
        expect(await failureOf(comer!.tryLock())).toBeInstanceOf(LockUsageError);
        expect(await failureOf(comer!.forceUnlock())).toBeInstanceOf(LockUsageError);
        await handle.unlock();
      }
    }
  });
}
