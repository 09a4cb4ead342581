import { once } from 'node:events';
import { LockLostError } from 'nestjs-rlock/core';
import { describe, it } from 'vitest';
import { until } from '../../support/until.js';
import { LONG_LEASE, newName, PAST_THE_LEASE, SHORT_LEASE, type Arena } from '../support/arena.js';
import { javaLock, nodeLock } from '../support/kinds.js';
import { DIRECTIONS, ownerOn, type Conflict } from '../support/owners.js';

/** Redisson 3.52.0 renews a client's read locks in one script, where one can fail the others. */
function renewing(kind: string, name: string) {
  return { id: kind === 'read' ? name : '', watchdogTimeout: SHORT_LEASE };
}

export function renewalCases(arena: () => Arena, [held, wanted]: Conflict) {
  describe.each(DIRECTIONS)('$first holds and $second asks', ({ first, second }) => {
    it('stays held past its lease, across a re-entry', async ({ expect }) => {
      const name = newName();
      const holder = ownerOn(arena(), first, held, name, renewing(held, name));
      const rival = ownerOn(arena(), second, wanted, name);
      await holder.lock();
      await holder.lock();
      await holder.unlock();
      expect(await rival.tryLock(PAST_THE_LEASE)).toBe(false);

      await holder.unlock();
      expect(await rival.tryLock()).toBe(true);
      await rival.unlock();
    });
  });

  it('tells a Node holder of a Java force-unlock, and spares the next hold', async ({ expect }) => {
    const name = newName();
    const hold = await nodeLock(arena().node({ watchdogTimeout: SHORT_LEASE }), held, name).lock();
    const lost = once(hold.signal, 'abort');
    const next = ownerOn(arena(), 'Java', wanted, name);
    expect(await javaLock(arena().java(), held, name).call('forceUnlock')).toBe(true);
    await next.lock();

    await lost;
    expect(hold.signal.reason).toBeInstanceOf(LockLostError);
    await expect(hold.unlock()).rejects.toThrow(LockLostError);
    expect(await next.holdCount()).toBe(1);
    expect(await arena().redis.pttl(name)).toBeGreaterThan(LONG_LEASE / 2);
    await next.unlock();
  });

  it('spares a Node hold from the Java holder that it forced out', async ({ expect }) => {
    const name = newName();
    const settings = renewing(held, name);
    const ousted = ownerOn(arena(), 'Java', held, name, settings);
    await ousted.lock();
    expect(await nodeLock(arena().node(), held, name).forceUnlock()).toBe(true);
    await using _next = await nodeLock(arena().node(), wanted, name).lock();
    const before = await arena().redis.hgetall(name);

    // A lock taken later by the same client shows when the ousted one's renewal has come and gone.
    const clock = newName();
    const later = ownerOn(arena(), 'Java', held, clock, settings);
    await later.lock();
    const expiry = () => arena().redis.pexpiretime(clock);
    const firstExpiry = await expiry();
    await until(async () => (await expiry()) > firstExpiry, { interval: 100 });
    await later.unlock();

    await expect(ousted.unlock()).rejects.toThrow('IllegalMonitorStateException');
    expect(await arena().redis.hgetall(name)).toEqual(before);
    expect(await arena().redis.pttl(name)).toBeGreaterThan(LONG_LEASE / 2);
  });
}
