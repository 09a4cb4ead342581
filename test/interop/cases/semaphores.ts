import { once } from 'node:events';
import { LockLostError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import {
  LONG_LEASE,
  MILLISECONDS,
  newName,
  PAST_THE_LEASE,
  SHORT_LEASE,
  type Arena,
} from '../support/arena.js';
import { wakeByMessagesOnly } from '../support/messages-only.js';
import { DIRECTIONS } from '../support/owners.js';
import { twins } from '../support/twins.js';

export function semaphoreCases(arena: () => Arena) {
  describe.each(DIRECTIONS)('$first sets it up', ({ first, second }) => {
    it('keeps one count of permits', async () => {
      const { [first]: one, [second]: other } = twins(arena(), 'getSemaphore');
      expect(await one.call('trySetPermits', 3)).toBe(true);
      expect(await other.call('trySetPermits', 9)).toBe(false);
      await one.call('acquire', 2);
      expect(await other.call('tryAcquire', 2)).toBe(false);
      expect(await other.call('tryAcquire')).toBe(true);
      expect(await one.call('availablePermits')).toBe(0);

      await other.call('release', 3);
      await one.call('addPermits', -5);
      expect(await other.call('availablePermits')).toBe(-2);
      await one.call('addPermits', 6);
      expect(await other.call('drainPermits')).toBe(4);
      expect(await one.call('tryAcquire')).toBe(false);
    });

    it.each(['trySetPermits', 'release', 'addPermits'])('wakes the other by %s', async (method) => {
      wakeByMessagesOnly();
      const { [first]: one, [second]: other } = twins(arena(), 'getSemaphore');
      const granted = other.call('acquire', 2);
      await other.untilWaiting();
      await one.call(method, 3);
      await granted;
      expect(await one.call('availablePermits')).toBe(1);
    });
  });

  it('sends a Java waiter nothing that it cannot read while the count is negative', async () => {
    const { Java: theirs, Node: ours } = twins(arena(), 'getSemaphore');
    const granted = theirs.call('acquire');
    await theirs.untilWaiting();
    const logged = arena().jvm.log().length;
    await ours.call('addPermits', -2);
    for (let release = 0; release < 3; release++) await ours.call('release');
    await granted;
    expect(arena().jvm.log().slice(logged)).toBe('');
  });
}

async function permitPool(arena: Arena, permits: number, watchdogTimeout?: number) {
  const name = newName();
  const ours = arena.node({ watchdogTimeout }).getPermitExpirableSemaphore(name);
  const theirs = arena.java().get('getPermitExpirableSemaphore', name);
  await theirs.call('trySetPermits', permits);
  return { name, ours, theirs };
}

export function permitCases(arena: () => Arena) {
  it('keeps one count of free and taken permits', async () => {
    const { ours, theirs } = await permitPool(arena(), 4);
    const counts = async () => ({
      Node: [await ours.availablePermits(), await ours.acquiredPermits()],
      Java: [await theirs.call('availablePermits'), await theirs.call('acquiredPermits')],
    });
    expect(await ours.trySetPermits(9)).toBe(false);
    const leased = await theirs.call('acquire', LONG_LEASE, MILLISECONDS);
    const endless = await theirs.call('acquire');
    const pair = await ours.acquire({ permits: 2 });
    expect(await counts()).toEqual({ Node: [0, 4], Java: [0, 4] });
    expect(await ours.tryAcquire()).toBeNull();
    expect(await theirs.call('tryAcquire')).toBeUndefined();

    await theirs.call('release', leased);
    await pair.unlock();
    expect(await counts()).toEqual({ Node: [3, 1], Java: [3, 1] });
    await theirs.call('release', endless);
    await ours.addPermits(1);
    expect(await counts()).toEqual({ Node: [5, 0], Java: [5, 0] });
  });

  it('wakes each language’s waiter when the other releases', async () => {
    wakeByMessagesOnly();
    const { name, ours, theirs } = await permitPool(arena(), 1);
    const theirPermit = await theirs.call('acquire');
    const ourTurn = ours.acquire();
    await arena().untilNodeListens(name);
    await theirs.call('release', theirPermit);
    const ourPermit = await ourTurn;

    const theirTurn = theirs.call('acquire');
    await theirs.untilParked();
    await ourPermit.unlock();
    expect(await theirTurn).toMatch(/^[0-9a-f]{32}$/);
  });

  it('takes back each language’s expired permit for the other', async () => {
    const { ours, theirs } = await permitPool(arena(), 1);
    const expired = await theirs.call('acquire', 150, MILLISECONDS);
    const ourPermit = await ours.acquire({ leaseTime: 1_000 });
    expect(await theirs.call('tryRelease', expired)).toBe(false);

    await theirs.call('acquire');
    await expect(ourPermit.unlock()).rejects.toThrow(LockLostError);
    expect([await ours.availablePermits(), await ours.acquiredPermits()]).toEqual([0, 1]);
  });
}

export function slowPermitCases(arena: () => Arena) {
  it('keeps Java from a renewed Node permit past its lease', async ({ expect }) => {
    const { ours, theirs } = await permitPool(arena(), 1, SHORT_LEASE);
    await ours.withPermit(async () => {
      expect(await theirs.call('tryAcquire', PAST_THE_LEASE, MILLISECONDS)).toBeUndefined();
    });
    expect(await theirs.call('availablePermits')).toBe(1);
  });

  it('tells Node when Java releases its permit by id', async ({ expect }) => {
    const { name, ours, theirs } = await permitPool(arena(), 1, SHORT_LEASE);
    const permit = await ours.acquire();
    const lost = once(permit.signal, 'abort');
    const [id] = await arena().redis.zrangeBuffer(`{${name}}:timeout`, 0, -1);
    expect(id).toHaveLength(16);
    await theirs.call('release', id!.toString('hex'));

    await lost;
    await expect(permit.unlock()).rejects.toThrow(LockLostError);
    expect(await theirs.call('availablePermits')).toBe(1);
  });
}
