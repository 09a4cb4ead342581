import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { LeaderElection, LockClient } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { settle } from './support/manual-clock.js';
import { setUpReplicas } from './support/replicas.js';

/** One more than a client runs at a time. */
const ELECTIONS = 100_001;

function collectGarbage(): void {
  setFlagsFromString('--expose-gc');
  (runInNewContext('gc') as () => void)();
}

/** In a function of its own, so that no variable of the test refers to the election afterwards. */
async function startAndStop(locks: LockClient, name: string, leads: boolean) {
  const election = locks.getLeaderElection(name);
  election.start();
  if (leads) {
    await settle();
    expect(election.isLeader).toBe(true);
  }
  await election.stop();
  return new WeakRef(election);
}

it('frees 100,000 elections that have been started and stopped, and starts the next', async () => {
  const { connect, warnings } = setUpReplicas();
  const locks = connect();
  const elections: WeakRef<LeaderElection>[] = [];
  for (let id = 0; id < ELECTIONS; id++)
    elections.push(await startAndStop(locks, `tenant:${id}`, id % 1000 === 0));

  await eventually(() => (collectGarbage(), elections.filter((it) => it.deref()).length), 0);
  await startAndStop(locks, 'next', true);
  expect(warnings).toEqual([]);
});

it('keeps an election that is started or has a task, though the app has no reference to it', async () => {
  const locks = setUpReplicas().connect();
  const terms: string[] = [];
  locks.getLeaderElection('started').start();
  locks.getLeaderElection('stopped').whileLeader(({ name }) => terms.push(name));
  await startAndStop(locks, 'stopped', true);
  await settle();
  collectGarbage();

  locks.getLeaderElection('stopped').start();
  await settle();
  expect([locks.getLeaderElection('started').isLeader, terms]).toEqual([
    true,
    ['stopped', 'stopped'],
  ]);
});
