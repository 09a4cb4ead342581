// What weakens when Java takes part, as docs/redisson.md lists it. When a release of Redisson
// mends one of these, its case fails, and the page needs a change.
import { LockLostError } from 'nestjs-rlock/core';
import { it } from 'vitest';
import { until } from '../../support/until.js';
import { LONG_LEASE, newName, SHORT_LEASE, type Arena } from '../support/arena.js';
import { javaLock, nodeLock } from '../support/kinds.js';
import { ownerOn, type Side } from '../support/owners.js';

/** A Java client of its own, since one read lock's renewal can disturb another's. */
const apart = (name: string) => ({ id: name, watchdogTimeout: SHORT_LEASE });
const SLOWLY = { interval: 100 };

export function limitCases(arena: () => Arena) {
  it('keeps a lapsed Java reader for as long as Node kept the hash', async ({ expect }) => {
    const name = newName();
    const ours = await nodeLock(arena().node(), 'read', name).lock();
    await ownerOn(arena(), 'Java', 'read', name).lock(150);
    const leaseKey = await javaLeaseKey(arena(), name);
    await until(async () => !(await arena().redis.exists(leaseKey)), SLOWLY);

    await ours.unlock();
    expect(await ownerOn(arena(), 'Node', 'write', name).tryLock()).toBe(false);
    expect(await arena().redis.pttl(name)).toBeGreaterThan(LONG_LEASE / 2);
  });

  it('has a Java reader’s renewal cut the hash below a fixed Node lease', async ({ expect }) => {
    const { name, theirs, ours } = await fixedReaderBesideJava(arena());
    expect(await arena().redis.pttl(name)).toBeLessThanOrEqual(SHORT_LEASE);
    expect(ours.isHeld).toBe(true);
    await theirs.unlock();
    await ours.unlock();
  });

  it('loses a Java write hold whose thread has read and stopped reading', async ({ expect }) => {
    const name = newName();
    const redisson = arena().java(apart(name));
    const writing = javaLock(redisson, 'write', name);
    const reading = javaLock(redisson, 'read', name);
    await writing.call('lock');
    await reading.call('lock');
    await reading.call('unlock');

    const writer = ownerOn(arena(), 'Node', 'write', name);
    expect(await writer.tryLock(3 * SHORT_LEASE)).toBe(true);
    await expect(writing.call('unlock')).rejects.toThrow('IllegalMonitorStateException');
    await writer.unlock();
  });
}

/** The script that renews read locks in 3.52.0 mixes up two loop counters. */
export function faultyReadRenewalCases(arena: () => Arena) {
  it('lets the lease key of a live, re-entered Java reader lapse', async ({ expect }) => {
    const name = newName();
    const theirs = ownerOn(arena(), 'Java', 'read', name, apart(name));
    await theirs.lock();
    await theirs.lock();
    const leaseKey = await javaLeaseKey(arena(), name);
    await until(async () => !(await arena().redis.exists(leaseKey)), SLOWLY);
    expect(await ownerOn(arena(), 'Node', 'write', name).tryLock()).toBe(false);
    await theirs.forceUnlock();
  });

  it('fails Java’s renewal on a Node read count of 2', async ({ expect }) => {
    const name = newName();
    const ours = ownerOn(arena(), 'Node', 'read', name);
    const theirs = ownerOn(arena(), 'Java', 'read', name, apart(name));
    await ours.lock();
    await ours.lock();
    await theirs.lock();
    const complaint = () =>
      arena()
        .jvm.log()
        .split('\n')
        .find((line) => line.includes(name) && line.includes('RedisException'));
    expect(await until(complaint, SLOWLY)).toContain('attempt to concatenate');
    await theirs.forceUnlock();
  });

  it('ends a fixed Node read lease early, which shows at its release', async ({ expect }) => {
    const { name, theirs, ours } = await fixedReaderBesideJava(arena());
    await theirs.unlock();
    const writer = ownerOn(arena(), 'Java', 'write', name);
    expect(await writer.tryLock(3 * SHORT_LEASE)).toBe(true);

    expect(ours.isHeld).toBe(true);
    await expect(ours.unlock()).rejects.toThrow(LockLostError);
    await writer.unlock();
  });
}

export function soundReadRenewalCases(arena: () => Arena) {
  it('gives a fixed Node read lease back when the Java reader leaves', async ({ expect }) => {
    const { name, theirs, ours } = await fixedReaderBesideJava(arena());
    await theirs.unlock();
    expect(await arena().redis.pttl(name)).toBeGreaterThan(LONG_LEASE / 2);
    await ours.unlock();
  });
}

/** For a Redisson that uses classic channels on a cluster, where this library uses sharded ones. */
export function classicChannelCases(arena: () => Arena) {
  it('lets Java in only when the Node lease ends', async ({ expect }) => {
    const leaseEnd = await handOver(arena(), 'Node', 'Java', SHORT_LEASE);
    expect(Date.now()).toBeGreaterThan(leaseEnd - 100);
  });

  it('lets Node in before the Java lease ends, since it looks each second', async ({ expect }) => {
    const leaseEnd = await handOver(arena(), 'Java', 'Node', LONG_LEASE);
    expect(Date.now()).toBeLessThan(leaseEnd);
  });
}

/** Releases a lock to a waiter that is asleep. Gives the time at which the lease would have ended. */
async function handOver(arena: Arena, from: Side, to: Side, leaseTime: number) {
  const name = newName();
  const holder = ownerOn(arena, from, 'reentrant', name);
  const waiter = ownerOn(arena, to, 'reentrant', name);
  await holder.lock(leaseTime);
  const leaseEnd = await arena.redis.pexpiretime(name);
  const granted = waiter.lock();
  await waiter.untilWaiting();
  await holder.unlock();
  await granted;
  await waiter.unlock();
  return leaseEnd;
}

/** Two readers, once Java has renewed. */
async function fixedReaderBesideJava(arena: Arena) {
  const name = newName();
  const theirs = ownerOn(arena, 'Java', 'read', name, apart(name));
  await theirs.lock();
  const ours = await nodeLock(arena.node(), 'read', name).lock({ leaseTime: LONG_LEASE });
  await until(async () => (await arena.redis.pttl(name)) <= SHORT_LEASE, SLOWLY);
  return { name, theirs, ours };
}

async function javaLeaseKey(arena: Arena, name: string) {
  const { holders } = await nodeLock(arena.node(), 'read', name).inspect();
  const { owner } = holders.find(({ pid }) => pid === undefined)!;
  return `{${name}}:${owner}:rwlock_timeout:1`;
}
