import { createLockClient } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { until } from '../../support/until.js';
import { LONG_LEASE, newName, type Arena } from '../support/arena.js';
import type { Kind } from '../support/kinds.js';
import { ownerOn } from '../support/owners.js';

/** What this library adds to the plain lock's protocol, and needs Redisson to tolerate. */
export function extensionCases(arena: () => Arena) {
  it('has Java pass over the message 2 in silence, and wake on 00', async () => {
    const { redis, servers, jvm } = arena();
    const name = newName();
    const publish = (payload: string) =>
      redis[servers.cluster ? 'spublish' : 'publish'](`redisson_lock__channel:{${name}}`, payload);
    await redis.hset(name, 'someone', 1);
    await redis.pexpire(name, LONG_LEASE);
    const waiter = ownerOn(arena(), 'Java', 'reentrant', name);
    const granted = waiter.lock();
    await waiter.untilWaiting();
    const logged = jvm.log().length;

    await redis.del(name);
    expect(await publish('2')).toBe(1);
    await waiter.untilWaiting();
    expect(await redis.exists(name)).toBe(0);

    await publish('00');
    await granted;
    await waiter.unlock();
    expect(jvm.log().slice(logged)).toBe('');
  });

  it('serves a Java waiter and two Node clients that all wait for one release', async () => {
    const name = newName();
    const holder = ownerOn(arena(), 'Node', 'reentrant', name);
    await holder.lock();
    const java = ownerOn(arena(), 'Java', 'reentrant', name);
    const nodes = ['elsewhere', 'far'].map((id) =>
      ownerOn(arena(), 'Node', 'reentrant', name, { id }),
    );
    const turns = [java, ...nodes].map(async (waiter) => {
      await waiter.lock();
      await waiter.unlock();
    });
    await java.untilWaiting();
    await until(async () => (await arena().node().getLock(name).inspect()).listeners === 3);

    await holder.unlock();
    await Promise.all(turns);
    await until(async () => !(await arena().redis.exists(name)));
    expect(await java.tryLock()).toBe(true);
    await java.unlock();
  });

  it('shares a prefixed lock with the Java name that spells the prefix out', async () => {
    const name = newName();
    await using locks = createLockClient({ redis: arena().servers.source(), prefix: 'shop:' });
    const hold = await locks.getLock(name).lock({ leaseTime: LONG_LEASE });
    const java = ownerOn(arena(), 'Java', 'reentrant', `shop:${name}`);
    const granted = java.lock();
    await java.untilWaiting();
    await hold.unlock();
    await granted;
    expect(await locks.getLock(name).tryLock()).toBeNull();
    await java.unlock();
  });

  it('takes a multi-lock only when Java holds no member, and then keeps Java from each', async () => {
    const names = [newName(), newName()];
    const members = names.map((name) => ownerOn(arena(), 'Java', 'reentrant', name));
    const multi = arena()
      .node()
      .getMultiLock(...names);
    await members[1]!.lock();
    expect(await multi.tryLock()).toBeNull();
    expect(await members[0]!.isLocked()).toBe(false);

    const granted = multi.lock();
    await arena().untilNodeListens(names[1]!);
    await members[1]!.unlock();
    await using _hold = await granted;
    for (const member of members) expect(await member.tryLock()).toBe(false);
  });
}

export function extraFieldCases(arena: () => Arena, kind: Kind) {
  it(`has Java ignore, and then delete, rlock: fields beside its ${kind} hold`, async () => {
    const name = newName();
    const java = ownerOn(arena(), 'Java', kind, name);
    await java.lock();
    await arena().redis.hset(name, 'rlock:text', 'a b', 'rlock:number', Date.now());
    await java.lock();
    expect(await java.holdCount()).toBe(2);
    await java.unlock();
    await java.unlock();
    expect(await arena().redis.exists(name)).toBe(0);
  });
}
