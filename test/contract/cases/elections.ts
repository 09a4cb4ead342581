import { LockLostError, LockUsageError } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { AGES } from '../../support/clients.js';
import { eventually } from '../../support/eventually.js';
import { aborted, deferred, range } from '../../support/promises.js';
import { until } from '../../support/until.js';
import type { Leased } from '../support/kinds.js';
import { type Case, LEASE, type Scene } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';
import { expectRising } from '../../support/tokens.js';
import { storedLock } from '../../../libs/core/src/internal.js';

async function candidateOf(scene: Scene, options = {}) {
  const { locks } = await scene.replica(options);
  const election = locks.getLeaderElection(scene.name, { watchdogTimeout: AGES });
  const changes: boolean[] = [];
  election.onChange((isLeader) => changes.push(isLeader));
  election.start();
  const waiters = async () =>
    (await storedLock(locks, 'fenced', `rlock:leader:${scene.name}`).inspect()).listeners;
  return Object.assign(election, { locks, changes, waiters });
}

export function elections(it: Case): void {
  it('has one leader at a time, with rising tokens, as each one closes', async (scene) => {
    let left = await Promise.all(range(3).map(() => candidateOf(scene)));
    const tokens = [];
    while (left.length > 0) {
      const leader = await until(() => left.find((it) => it.isLeader));
      const { fencingToken, signal } = leader.term!;
      left = left.filter((it) => it !== leader);
      expect(await leader.leader()).toMatchObject({ pid: process.pid, fencingToken, isSelf: true });
      for (const it of left) {
        expect([it.isLeader, it.term, (await it.leader())?.isSelf]).toEqual([
          false,
          undefined,
          false,
        ]);
      }
      tokens.push(fencingToken);
      await leader.locks.close();
      expect([leader.isLeader, signal.aborted, leader.changes]).toEqual([
        false,
        true,
        [true, false],
      ]);
      expect(leader.locks.warnings).toEqual([]);
    }
    expectRising(tokens, 3);
  });

  it("hands over on resign() only once the leader's tasks have stopped", async (scene) => {
    const first = await candidateOf(scene, { shutdownTimeout: AGES });
    await until(() => first.isLeader);
    const second = await candidateOf(scene);
    await eventually(second.waiters, 1);
    const [steps, cleanUp]: [string[], any] = [[], deferred()];
    first.whileLeader(async ({ signal }) => {
      await aborted(signal);
      await cleanUp.promise;
      steps.push('first stopped');
    });
    second.whileLeader(() => steps.push('second started'));

    const resigned = first.resign();
    expect([first.isLeader, (await second.leader())?.isSelf]).toEqual([false, false]);
    // As a candidate it could win again, if this process stalled for longer than a reservation.
    const stopped = first.stop();
    cleanUp.resolve();
    await Promise.all([resigned, stopped]);
    await eventually(() => steps, ['first stopped', 'second started']);
    first.start();
    await second.stop();
    await until(() => first.isLeader);
    await first.stop();
    expect([first.changes, await first.leader()]).toEqual([[true, false, true, false], null]);
  });

  it('resigns when a task throws, and runs it again in its next term', async (scene) => {
    const election = await candidateOf(scene, { shutdownTimeout: AGES });
    const tokens: number[] = [];
    election.whileLeader(async ({ fencingToken }) => {
      if (tokens.push(fencingToken) === 1) throw new Error('broken');
      await election.stop();
    });
    await eventually(() => election.changes, [true, false, true, false]);
    expectRising(tokens, 2);
    expect(election.locks.warnings).toEqual([
      expect.stringContaining('a task failed: Error: broken'),
    ]);
    await election.stop();
  });

  it('is one object for each name, with one lease', async (scene) => {
    const { locks } = await scene.replica();
    const election = locks.getLeaderElection([scene.name, 1]);
    expect(locks.getLeaderElection(`${scene.name}:1`, { watchdogTimeout: '5s' })).toBe(election);
    expect(locks.getLeaderElection(election.name, { watchdogTimeout: 5000 })).toBe(election);
    expect(() => locks.getLeaderElection(election.name, { watchdogTimeout: '6s' })).toThrow(
      LockUsageError,
    );
  });
}

export function electionsOnBrokenLinks(it: Case<Leased, NetworkWorld>): void {
  it('ends the term of a leader that is cut off before the next begins, and it stands again', async (scene) => {
    const { locks, link } = await scene.replicaByProxy({ commandTimeout: LEASE });
    const first = locks.getLeaderElection(scene.name, { watchdogTimeout: LEASE });
    first.start();
    const { signal } = await until(() => first.term);
    const second = await candidateOf(scene);
    const atEntry = deferred<unknown>();
    second.whileLeader(() => atEntry.resolve([first.isLeader, signal.reason]));
    link.silence();
    expect(await atEntry.promise).toEqual([false, expect.any(LockLostError)]);
    link.resume();
    await second.stop();
    await until(() => first.isLeader);
    await first.stop();
  });
}
