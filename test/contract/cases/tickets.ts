import { LockLostError, LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { AGES, STURDY_LEASE } from '../../support/clients.js';
import { failureOf, range } from '../../support/promises.js';
import { until } from '../../support/until.js';
import type { Leased } from '../support/kinds.js';
import { type Case, expectBusy, expectFree, LEASE } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';

export function tickets(it: Case): void {
  it('goes to one of 50 adopters, and a waiter gets it only after that one', async (scene) => {
    const [first, waiter] = [await scene.replica(), await scene.replica()];
    const workers = await Promise.all(range(2).map(() => scene.replica()));
    const handle = await first.lock.lock();
    const steps: string[] = [];
    const waiting = waiter.lock.withLock({ waitTime: Infinity }, () => steps.push('waiter'));
    const ticket = await handle.detach({ leaseTime: '10m' });
    expect([handle.isHeld, handle.signal.aborted]).toEqual([false, false]);
    await handle.unlock();
    await expectBusy(first.lock);

    const outcomes = await Promise.allSettled(
      range(50).map((n) => workers[n % 2]!.locks.adopt(ticket)),
    );
    const winners = outcomes.flatMap((it) => (it.status === 'fulfilled' ? [it.value] : []));
    const errors = outcomes.flatMap((it) => (it.status === 'rejected' ? [it.reason] : []));
    expect(winners).toMatchObject([{ name: handle.name, fencingToken: handle.fencingToken }]);
    expect(errors).toEqual(range(49).map(() => expect.any(LockLostError)));
    await expectBusy(first.lock);
    steps.push('adopter');
    await winners[0]!.unlock();
    await waiting;
    expect(steps).toEqual(['adopter', 'waiter']);
  });

  it('is free, and cannot be adopted, once its ticket has expired', async (scene) => {
    const [first, other] = [await scene.replica(), await scene.replica()];
    const handle = await first.lock.lock();
    const waiting = expectFree(other.lock);
    const ticket = await handle.detach({ leaseTime: 100 });
    await waiting;
    expect(await failureOf(other.locks.adopt(ticket))).toBeInstanceOf(LockLostError);
  });

  it("outlasts its ticket's lease once adopted, and can be detached again", async (scene) => {
    const [first, other] = [await scene.replica(), await scene.replica()];
    const ticket = await (await first.lock.lock()).detach({ leaseTime: LEASE });
    const detachedAt = performance.now();
    const adopted = await other.locks.adopt(` ${ticket}\n`);
    await until(() => performance.now() > detachedAt + LEASE);
    await expectBusy(first.lock);
    const second = await adopted.detach({ leaseTime: AGES });
    expect(await failureOf(first.locks.adopt(ticket))).toBeInstanceOf(LockLostError);
    await (await first.locks.adopt(second)).unlock();
  });

  it('gives no ticket once it is lost', async (scene) => {
    const handle = await (await scene.replica()).lock.lock();
    await scene.erase();
    expect(await failureOf(handle.detach({ leaseTime: AGES }))).toBeInstanceOf(LockLostError);
  });

  it('stays with its ticket when a damaged one is tried', async (scene) => {
    const { lock, locks } = await scene.replica();
    const ticket = await lock.withLock((handle) => handle.detach({ leaseTime: AGES }));
    const changedAt = (at: number) =>
      ticket.slice(0, at) + (ticket[at] === 'A' ? 'B' : 'A') + ticket.slice(at + 1);
    const damaged = [...range(ticket.length).map(changedAt), ticket.slice(0, -1), `${ticket}x`];
    for (const text of [...damaged, '', 'rlock1..', undefined, { ticket }]) {
      const error = await failureOf(locks.adopt(text as string));
      expect(error).toBeInstanceOf(LockUsageError);
      expect(error.message).not.toContain(ticket.slice(10, 40));
    }
    await (await locks.adopt(ticket)).unlock();
  });
}

export function ticketsOnBrokenLinks(it: Case<Leased, NetworkWorld>): void {
  it('is one hold when the replies to its detach and its adoption are lost', async (scene) => {
    const [{ lock, locks, link }, other] = [await scene.replicaByProxy(), await scene.replica()];
    const handle = await lock.lock();
    const ticket = await link.losingReply(() => handle.detach({ leaseTime: AGES }));
    const adopted = await link.losingReply(() => locks.adopt(ticket));
    await expectBusy(other.lock);
    await adopted.unlock();
    await expectFree(other.lock);
  });

  it('goes back to its ticket when its adopter hears nothing', async (scene) => {
    const { lock, locks, link } = await scene.replicaByProxy({ commandTimeout: LEASE });
    const other = await scene.replica();
    const ticket = await (await lock.lock()).detach({ leaseTime: AGES });
    const hasRun = link.holdReplies();
    const adopting = failureOf(locks.adopt(ticket));
    await hasRun;
    expect(await adopting).toBeInstanceOf(LockUnavailableError);
    link.resume();
    await expectBusy(other.lock);
    await (await until(() => other.locks.adopt(ticket))).unlock();
  });

  it('is free within a watchdog lease if another adopter was refused meanwhile', async (scene) => {
    const options = { commandTimeout: LEASE, watchdogTimeout: STURDY_LEASE };
    const { locks, link } = await scene.replicaByProxy(options);
    const other = await scene.replica();
    const ticket = await (await other.lock.lock()).detach({ leaseTime: AGES });
    const hasRun = link.holdReplies();
    const adopting = failureOf(locks.adopt(ticket));
    await hasRun;
    await expect(other.locks.adopt(ticket)).rejects.toThrow('adopted already');
    expect(await adopting).toBeInstanceOf(LockUnavailableError);
    link.resume();
    await (await other.lock.lock()).unlock();
  });
}

export function refusedTickets(it: Case): void {
  it('refuses to detach what others rely on, or cannot travel, and keeps it held', async (scene) => {
    const { locks, lock } = await scene.replica();
    const expectRefusal = async (handle: any, why: string, options: any = { leaseTime: AGES }) => {
      const error = await failureOf(handle.detach(options));
      expect(error).toBeInstanceOf(LockUsageError);
      expect([error.message, handle.isHeld]).toEqual([expect.stringContaining(why), true]);
    };
    const { name } = scene;
    const others = [locks.getFairLock(name), locks.getMultiLock(`${name}:a`, `${name}:b`)];
    for (const other of others) await other.withLock((it) => expectRefusal(it, 'only reentrant'));
    await lock.withLock(() => lock.withLock((it) => expectRefusal(it, 're-entered')));
    await lock.withLock((it) => expectRefusal(it, 'lifetime', '10m'));
    await lock.withLock((it) => expectRefusal(it, 'leaseTime', { leaseTime: 0 }));
    await lock.withLock({ holdAtLeast: 1 }, (it) => expectRefusal(it, 'holdAtLeast'));
  });

  it('shows in inspect() while it is detached', async (scene) => {
    const { locks } = await scene.replica();
    const lock = locks.getFencedLock(scene.name);
    const handle = await lock.lock({ label: 'export' });
    const ticket = await handle.detach({ leaseTime: AGES });
    const { fencingToken } = handle;
    expect((await lock.inspect()).holders).toMatchObject([
      { detached: true, label: 'export', fencingToken },
    ]);
    expect(await lock.forceUnlock()).toBe(true);
    expect(await failureOf(locks.adopt(ticket))).toBeInstanceOf(LockLostError);
  });
}
