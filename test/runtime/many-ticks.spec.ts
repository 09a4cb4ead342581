import { expect, it } from 'vitest';
import { scheduleJob } from '../../libs/core/src/internal.js';
import { range } from '../support/promises.js';
import { START } from './support/jobs.js';
import { settle } from './support/manual-clock.js';
import { setUpReplicas } from './support/replicas.js';

const JOBS = 2000;
const TICK = START + 10_000;

it('starts ticks that are due together a few in each turn, and loses none', async () => {
  const { connect, clock, goTo, warnings } = setUpReplicas();
  const locks = connect();
  const ticks = { description: 'once', nextAfter: (it: number) => (it < TICK ? TICK : undefined) };
  const ran: string[] = [];
  // Work takes time, so the next turn is always due before this one is over.
  const work = ({ name }: { name: string }) => (ran.push(name), clock.stall(1));
  for (const id of range(JOBS)) scheduleJob(locks, `job:${id}`, {}, () => ticks, work).start();
  await goTo(9.999);

  const perTurn: number[] = [];
  while (ran.length < JOBS && perTurn.length < JOBS) {
    const before = ran.length;
    clock.stall(1);
    clock.fireDue();
    await settle();
    perTurn.push(ran.length - before);
  }
  expect(Math.max(...perTurn)).toBe(50);
  expect([ran.length, new Set(ran).size, warnings]).toEqual([JOBS, JOBS, []]);
});
