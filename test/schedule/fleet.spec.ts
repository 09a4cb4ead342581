import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import {
  type Fate,
  fatesOf,
  missedTicks,
  mostInside,
  overlappingRuns,
  overlappingTerms,
  repeatedTicks,
  runsEndedWhileClosing,
} from './fleet/audit.js';
import { type Entry, Fleet, type RunEntry } from './fleet/fleet.js';

// `npm run ticks` is the long form of this, and measures the times.
describe('three processes whose clocks are 5 s apart, through a restart and a kill', () => {
  const when = { cron: '* * * * * *' };
  // Short enough to wait for, and long enough to outlast a pause of a busy machine.
  const watchdogTimeout = 3600;
  let fleet: Fleet;
  let first: number, last: number;
  let closedLeader: number, successor: Entry;
  let adopters: unknown[];
  let hung: RunEntry, redone: RunEntry;

  beforeAll(async () => {
    fleet = new Fleet({
      redis: (await startRedis()).url,
      leaderLeaseMs: watchdogTimeout,
      jobs: [
        { name: 'quick', when },
        { name: 'interval', when: { period: 1000 } },
        { name: 'slow', when, watchdogTimeout, durationsMs: [0, 1500, 2500] },
        { name: 'redo', when, watchdogTimeout, attempts: 2 },
      ],
    });
    await fleet.start();
    first = (await fleet.nextRun('quick')).tick + 1000;

    closedLeader = await fleet.leader();
    const elected = fleet.next(({ type }) => type === 'elected');
    await fleet.close(closedLeader);
    [successor] = await Promise.all([elected, fleet.replace(closedLeader)]);

    fleet.tellAll({ type: 'export', callers: 8 });
    await until(() => fleet.count('left') === 3 * 8);

    const parcel = await fleet.locks.getLock('parcel').lock();
    const ticket = await parcel.detach({ leaseTime: '10m' });
    fleet.tellAll({ type: 'adopt', ticket, callers: 17 });
    await until(() => fleet.count('adopted') + fleet.count('refused') === 3 * 17);
    adopters = (await fleet.locks.getLock('parcel').inspect()).holders.map(({ pid }) => pid);

    // The runner dies, and so does the leader if that is another process.
    hung = await fleet.hangRun('redo');
    await fleet.betweenRuns('quick', 'interval');
    const recovered = Promise.all([
      fleet.nextRun('redo', ({ tick }) => tick === hung.tick),
      fleet.next(({ type }) => type === 'elected'),
    ]);
    await Promise.all([...new Set([hung.pid, successor.pid])].map((pid) => fleet.kill(pid)));
    [redone] = await recovered;
    last = (await fleet.nextRun('quick')).tick - 1000;
  });
  afterAll(() => fleet.stop());

  it.each(['quick', 'interval', 'slow', 'redo'])('run no tick of the %s job twice', (job) => {
    expect(fleet.runsOf(job).length).toBeGreaterThan(1);
    expect(repeatedTicks(fleet.runsOf(job))).toEqual([]);
    expect(overlappingRuns(fleet.history, job)).toBe(0);
  });

  it.each(['quick', 'interval'])('miss no tick of the %s job', (job) => {
    expect(last - first).toBeGreaterThanOrEqual(3000);
    expect(missedTicks(fleet.runsOf(job), first, last)).toEqual([]);
  });

  it('fill a limit of 2, and never pass it', () => {
    expect(mostInside(fleet.history)).toBe(2);
  });

  it('give a ticket to one of 51 racing adopters', () => {
    const winners = fleet.history.filter(({ type }) => type === 'adopted').map(({ pid }) => pid);
    expect(winners).toHaveLength(1);
    expect(adopters).toEqual(winners);
  });

  it('redo the killed run elsewhere', () => {
    expect(redone).toMatchObject({ tick: hung.tick, attempt: 2 });
    expect(redone.pid).not.toBe(hung.pid);
  });

  it('replace the leader each time, and never have two', () => {
    const leaders = fleet.history.filter(({ type }) => type === 'elected').map(({ pid }) => pid);
    expect(leaders).toEqual([closedLeader, successor.pid, expect.any(Number)]);
    expect(new Set(leaders).size).toBe(3);
    expect(overlappingTerms(fleet.history)).toBe(0);
  });
});

describe('the audit finds', () => {
  const run = (tick: number, pid: number, at = tick): RunEntry => {
    return { type: 'started', job: 'job', tick, attempt: 1, pid, at };
  };

  it('a tick that ran twice, and one that was missed', () => {
    const runs = [run(1000, 1), run(3000, 1), run(3000, 2)];
    expect([repeatedTicks(runs), missedTicks(runs, 1000, 3000)]).toEqual([[3000], [2000]]);
  });

  // Each word is an entry and its attempt. Only the first attempt's process can be killed.
  it.each<[string, Fate]>([
    ['started:1 ended:1', 'finished'],
    ['started:1 killed lost:1 started:2 ended:2', 'finished'],
    ['dropped:0', 'dropped'],
    ['started:1 killed lost:1', 'lost'],
    ['killed', 'wrong'],
    ['started:1', 'wrong'],
    ['started:1 killed', 'wrong'],
    ['started:1 lost:1', 'wrong'],
    ['started:1 killed lost:1 lost:1', 'wrong'],
    ['started:1 started:1 ended:1', 'wrong'],
    ['started:1 ended:1 started:2 ended:2', 'wrong'],
    ['dropped:0 dropped:0', 'wrong'],
    ['dropped:0 started:1 ended:1', 'wrong'],
  ])('that a tick with "%s" is %s', (words, fate) => {
    const history = words.split(' ').map((word): Entry => {
      const [type, attempt] = [word.split(':')[0] as RunEntry['type'], Number(word.at(-1))];
      if (word === 'killed') return { type: 'killed', pid: 1, at: 0 };
      return { ...run(1000, attempt), type, attempt };
    });
    expect([...fatesOf(history, 'job', 1000, 1000)]).toEqual([[1000, fate]]);
  });

  it('the runs that ended while their own replica was closing', () => {
    const ended = (pid: number): Entry => ({ ...run(1000, pid), type: 'ended' });
    const closing: Entry = { type: 'closing', pid: 1, at: 0 };
    expect(runsEndedWhileClosing([ended(1), closing, ended(2), ended(1)])).toBe(1);
  });

  it('runs and terms that overlap, unless the first process was dead', () => {
    const runs = [run(1000, 1), run(2000, 2)];
    const terms = runs.map(({ pid, at }): Entry => ({ type: 'elected', pid, at }));
    expect([overlappingRuns(runs, 'job'), overlappingTerms(terms)]).toEqual([1, 1]);
    expect(overlappingRuns([...runs, { type: 'killed', pid: 1, at: 1500 }], 'job')).toBe(0);
  });
});
