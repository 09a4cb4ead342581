import { getEventListeners } from 'node:events';
import { currentLock, LockLostError } from 'nestjs-rlock/core';
import type { AcquireOptions, LockHandle, RLock } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { settle } from './support/manual-clock.js';
import { setUp, track } from './support/set-up.js';

/** Asks for `lock` in the scope of `outer`, and lets the runtime do all that it can. */
async function inside(outer: LockHandle, lock: RLock, options?: AcquireOptions) {
  const call = track(outer.run(() => lock.tryLock({ waitTime: Infinity, ...options })));
  await settle();
  return call as typeof call & { value: LockHandle };
}

async function unlock(handle: LockHandle) {
  const outcome = track(handle.unlock());
  await settle();
  return outcome;
}

async function holding(options?: AcquireOptions) {
  const rig = setUp();
  return { ...rig, outer: await rig.hold(rig.lock, options) };
}

describe('re-entry', () => {
  it('shares the lease, and records the hold count on the way in and out', async () => {
    const { lock, store, outer } = await holding();
    const inner = await inside(outer, lock);
    expect(inner.state).toBe('pending');
    await store.accept('renew', { holdCount: 2, leaseMs: 30_000 });
    expect([inner.value.run(() => lock.getHoldCount()), lock.getHoldCount()]).toEqual([2, 0]);
    await unlock(inner.value);
    await store.accept('renew', { holdCount: 1, leaseMs: 0 });
    await unlock(outer);
    expect(await store.pending()).toEqual(['release a']);
  });

  it('is only for the same name and client, and never for permits', async () => {
    const { client, store, outer } = await holding();
    const other = setUp();
    await inside(outer, client.getLock('b'));
    await inside(outer, other.lock);
    expect(await other.store.pending()).toEqual(['attempt a']);
    await store.accept('attempt', { name: 'b' });
    const pool = client.getPermitExpirableSemaphore('p');
    track(pool.withPermit(() => pool.tryAcquire()));
    await store.accept('attempt');
    expect(await store.pending()).toEqual(['attempt p']);
  });

  it('reaches through the scopes of other locks, released or not', async () => {
    const { client, lock, store, outer } = await holding();
    store.agreesToAll = true;
    const { value: middle } = await inside(outer, client.getLock('b'));
    const { value: inner } = await inside(middle, client.getLock('c'));
    const seen = () => [currentLock()?.name, lock.getHoldCount()];
    const nested = () => {
      const before = inner.run(seen);
      track(middle.unlock());
      return [before, seen(), inner.run(seen)];
    };
    expect(outer.run(() => middle.run(nested))).toEqual([
      ['c', 1],
      ['a', 1],
      ['c', 1],
    ]);
    expect(currentLock()).toBeUndefined();
  });

  it('renews a fixed lease only while a renewed call is inside it', async () => {
    const { lock, store, clock, outer } = await holding({ leaseTime: 1000 });
    const inner = await inside(outer, lock);
    await store.accept('renew', { leaseMs: 1000 });
    for (let renewals = 0; renewals < 5; renewals++) {
      await clock.advance(334);
      await store.accept('renew', { leaseMs: 1000, holdCount: 2 });
    }
    await unlock(inner.value);
    await store.accept('renew');
    await clock.advance(1000);
    await store.next('renew', { leaseMs: 0 });
    expect([await store.pending(), outer.isHeld]).toEqual([[], false]);
  });

  it('is refused with reentrant: false, as busy or as a wait that cannot end', async () => {
    const { lock, outer } = await holding();
    expect((await inside(outer, lock, { reentrant: false, waitTime: 0 })).value).toBeNull();
    expect((await inside(outer, lock, { reentrant: false })).error).toMatchObject({
      code: 'LOCK_USAGE',
      message: expect.stringContaining('would wait for itself'),
    });
  });

  it('sends nothing if the lease is lost, or the signal has aborted', async () => {
    const { lock, store, clock, outer } = await holding({ leaseTime: 1000 });
    expect((await inside(outer, lock, { signal: AbortSignal.abort('stop') })).error).toBe('stop');
    const afterStall = async () => {
      clock.stall(1000);
      expect(lock.getHoldCount()).toBe(0);
      await lock.tryLock();
    };
    const call = track(outer.run(afterStall));
    await store.pending();
    expect([call.error.code, await store.pending()]).toEqual(['LOCK_LOST', []]);
  });

  it('is undone if it is cancelled while the store confirms it', async () => {
    const { lock, store, outer } = await holding();
    const cancel = new AbortController();
    const call = await inside(outer, lock, { signal: cancel.signal });
    cancel.abort('stop');
    await store.accept('renew', { holdCount: 2 });
    await store.accept('renew', { holdCount: 1 });
    expect([call.error, getEventListeners(cancel.signal, 'abort')]).toEqual(['stop', []]);
  });

  it.each([
    ['a loss', true],
    ['a failure', false],
  ])('that meets %s on the way out aborts its holders: %s', async (_, isLost) => {
    const { lock, store, outer } = await holding();
    const inner = await inside(outer, lock);
    await store.accept('renew');
    const left = await unlock(inner.value);
    const renewal = await store.next('renew');
    await (isLost ? renewal.answer(false) : renewal.fail(new Error('down')));
    expect(left.state).toBe('rejected');
    expect([inner.value.signal.aborted, outer.signal.aborted]).toEqual([isLost, isLost]);
  });

  it('that leaves just before the release takes the answer of the release', async () => {
    const { lock, store, outer } = await holding();
    const inner = await inside(outer, lock);
    await store.accept('renew');
    const left = await unlock(inner.value);
    await unlock(outer);
    await (await store.next('renew')).answer(false);
    expect(left.state).toBe('pending');
    await store.accept('release');
    expect(left.state).toBe('resolved');
  });

  it('keeps the fencing token, and cannot invent one', async () => {
    const { client, store, hold, outer } = await holding();
    expect((await inside(outer, client.getFencedLock('a'))).error.code).toBe('LOCK_USAGE');
    const fenced = await hold(client.getFencedLock('f'), {}, 7);
    const inner = await inside(fenced, client.getFencedLock('f'));
    await store.accept('renew');
    expect([outer.fencingToken, inner.value.fencingToken]).toEqual([undefined, 7]);
  });
});

describe('a call that needs every node, inside a hold of the majority', () => {
  async function askingForAll(options?: AcquireOptions) {
    const rig = setUp();
    const outer = await rig.hold(rig.client.getRedLock('a'));
    const inner = await inside(outer, rig.client.getRedLock('a', { quorum: 'all' }), options);
    await rig.store.accept('renew', { kind: 'red', holdCount: 2 });
    const vote = await rig.store.next('renew', { kind: 'redOnAllNodes', holdCount: 2 });
    return { ...rig, outer, inner, vote };
  }

  it('is renewed on its own, and can be lost alone', async () => {
    const { store, clock, outer, inner, vote } = await askingForAll();
    await vote.answer();
    await clock.advance(10_000);
    for (let left = 2; left > 0; left--) {
      const renewal = await store.next('renew');
      await renewal.answer(renewal.kind === 'red');
    }
    expect([outer.isHeld, inner.value.isHeld]).toEqual([true, false]);
  });

  it('knows straight after a stall that its own lease ran out', async () => {
    const { clock, outer, inner, vote } = await askingForAll({ leaseTime: 1000 });
    await vote.answer();
    clock.stall(1000);
    expect([outer.isHeld, inner.value.isHeld]).toEqual([true, false]);
  });

  it('leaves the release to the outer call', async () => {
    const { store, inner, vote } = await askingForAll();
    await vote.answer();
    const left = await unlock(inner.value);
    await store.accept('renew', { kind: 'red', holdCount: 1 });
    expect([left.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('ends both holds if the nodes say that the lock is gone', async () => {
    const { outer, inner, vote } = await askingForAll();
    await vote.answer(false);
    expect([outer.isHeld, inner.error.code]).toEqual([false, 'LOCK_LOST']);
  });
});

describe('parallel branches of one scope', () => {
  async function branching(options?: AcquireOptions) {
    const rig = await holding(options);
    rig.store.agreesToAll = true;
    return { ...rig, first: (await inside(rig.outer, rig.lock)).value };
  }

  it('enter one at a time, in order', async () => {
    const { lock, outer, first } = await branching();
    const [second, third] = [await inside(outer, lock), await inside(outer, lock)];
    expect([second.state, third.state]).toEqual(['pending', 'pending']);
    track(first.unlock());
    const late = await inside(outer, lock);
    expect([second.state, third.state, late.state]).toEqual(['resolved', 'pending', 'pending']);
    await unlock(second.value);
    expect([third.state, late.state]).toEqual(['resolved', 'pending']);
  });

  it('are busy at their deadline', async () => {
    const { lock, clock, outer } = await branching();
    const second = await inside(outer, lock, { waitTime: 500 });
    await clock.advance(499);
    expect(second.state).toBe('pending');
    await clock.advance(1);
    expect(second.value).toBeNull();
  });

  it('do not keep the mutex if they are cancelled as they get it', async () => {
    const { lock, outer, first } = await branching();
    const cancel = new AbortController();
    const cancelled = await inside(outer, lock, { signal: cancel.signal });
    track(first.unlock());
    cancel.abort('stop');
    const next = await inside(outer, lock);
    expect([cancelled.error, next.value.isHeld]).toEqual(['stop', true]);
  });

  it('wait for a call that outlives the branch that made it', async () => {
    const { lock, outer, first } = await branching();
    const child = await inside(first, lock);
    const second = await inside(outer, lock);
    await unlock(first);
    expect(second.state).toBe('pending');
    await unlock(child.value);
    expect(second.state).toBe('resolved');
  });

  it('wait for a branch whose own nested call has ended', async () => {
    const { lock, outer, first } = await branching();
    const second = await inside(outer, lock);
    await unlock((await inside(first, lock)).value);
    expect(second.state).toBe('pending');
  });

  it('ask the store like strangers once their scope has ended', async () => {
    const { lock, store, outer } = await branching();
    await inside(outer, lock);
    store.agreesToAll = false;
    await unlock(outer);
    expect(await store.pending()).toEqual(['renew a', 'attempt a']);
  });

  it('all fail once the lease is lost', async () => {
    const { lock, store, clock, outer } = await branching();
    const waiting = [await inside(outer, lock), await inside(outer, lock)];
    store.agreesToAll = false;
    await clock.advance(30_000);
    for (const { error } of waiting) expect(error).toBeInstanceOf(LockLostError);
  });
});

describe('a read-write lock in a scope', () => {
  async function holdingSide(side: 'read' | 'write') {
    const rig = setUp();
    const lock = rig.client.getReadWriteLock('a');
    const sides = { read: lock.readLock(), write: lock.writeLock() };
    const outer = await rig.hold(sides[side]);
    rig.store.agreesToAll = true;
    return { ...rig, ...sides, outer };
  }

  it('lets readers inside a reader run together, and counts each side apart', async () => {
    const { read, write, outer } = await holdingSide('read');
    await inside(outer, read);
    await inside(outer, read);
    expect(outer.run(() => [read.getHoldCount(), write.getHoldCount()])).toEqual([3, 0]);
  });

  it('re-enters a reader with one call to the store', async () => {
    const { read, store, outer } = await holdingSide('read');
    store.agreesToAll = false;
    const inner = await inside(outer, read);
    await store.accept('renew', { holdCount: 2 });
    expect([inner.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('refuses to upgrade a reader', async () => {
    const { write, outer } = await holdingSide('read');
    expect((await inside(outer, write)).error).toMatchObject({
      code: 'LOCK_USAGE',
      message:
        'The read lock "a" cannot be upgraded to a write lock. Release it first, or take the write lock from the start.',
    });
  });

  it('gives a reader inside a writer a lease of its own, which outlives that', async () => {
    const { read, store, outer } = await holdingSide('write');
    store.agreesToAll = false;
    const reader = await inside(outer, read);
    const attempt = await store.accept('attempt', { kind: 'read' });
    await unlock(outer);
    const release = await store.accept('release', { kind: 'write' });
    expect([attempt.claim.parentOwner, reader.value.isHeld]).toEqual([release.claim.owner, true]);
  });

  it('lets a writer follow a reader that the store refused', async () => {
    const { read, write, store, outer } = await holdingSide('write');
    store.agreesToAll = false;
    const reader = await inside(outer, read, { waitTime: 0 });
    await store.refuse();
    await inside(outer, write);
    expect([reader.value, await store.pending()]).toEqual([null, ['renew a']]);
  });

  it('keeps branches that read apart from branches that write', async () => {
    const { read, write, outer } = await holdingSide('write');
    const writer = await inside(outer, write);
    const readers = [await inside(outer, read), await inside(outer, read)];
    expect(readers.map(({ state }) => state)).toEqual(['pending', 'pending']);
    await unlock(writer.value);
    const next = await inside(outer, write);
    for (const reader of readers) {
      expect(next.state).toBe('pending');
      await unlock(reader.value);
    }
    expect(next.state).toBe('resolved');
    await unlock(next.value);
    expect((await inside(outer, read)).state).toBe('resolved');
  });

  it('lets a reader inside a writer write only while it is alone', async () => {
    const { read, write, outer } = await holdingSide('write');
    const [reader, other] = [await inside(outer, read), await inside(outer, read)];
    const upgrade = (options?: AcquireOptions) =>
      outer.run(() => inside(reader.value, write, options));
    expect((await upgrade()).error.code).toBe('LOCK_USAGE');
    await unlock(other.value);
    expect((await upgrade({ reentrant: false })).error.code).toBe('LOCK_USAGE');
    expect((await inside(reader.value, write)).error.code).toBe('LOCK_USAGE');
    const writer = await upgrade();
    const late = await inside(outer, read);
    expect([writer.state, late.state]).toEqual(['resolved', 'pending']);
    await unlock(writer.value);
    expect(late.state).toBe('resolved');
  });
});
