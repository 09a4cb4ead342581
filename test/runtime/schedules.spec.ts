import { AsyncLocalStorage } from 'node:async_hooks';
import { type JobOptions, LockUnavailableError, LockUsageError } from 'nestjs-rlock/core';
import { describe, expect, it, vi } from 'vitest';
import { NoEffectError, engineOf, scheduleJob } from '../../libs/core/src/internal.js';
import { latestTick, type NextTick } from '../../libs/core/src/features/jobs/ticks.js';
import { AGES } from '../support/clients.js';
import { setUpJobs, START } from './support/jobs.js';
import { track } from './support/set-up.js';

const down = new NoEffectError('down');
const SCHEDULE = 'now and then';
const every = (ms: number) => (time: number) => time - (time % ms) + ms;

interface Scene {
  readonly nextAfter?: NextTick;
  /** How far the store's clock is ahead of this machine's. */
  readonly aheadMs?: number;
  readonly record?: object;
}

/** A schedule that has just been started, at a tick. By default there is one every 10 s. */
function starting(given?: JobOptions, { nextAfter = every(10_000), aheadMs }: Scene = {}) {
  // It reads its record one lease after a tick that it did not get. Most tests end before that.
  const options = { watchdogTimeout: AGES, ...given };
  const rig = setUpJobs({}, aheadMs);
  const ticks = { nextAfter, description: SCHEDULE };
  const schedule = scheduleJob(rig.client, 'a', options, () => ticks, rig.work);
  schedule.start();
  const answerRead = async (record?: object, registration?: object) => {
    const read = await rig.store.next('read', { registration });
    await read.answer({ time: rig.storeTime(), schedule: SCHEDULE, runs: [], ...record });
  };
  /** Nothing is sent for `ms`, and then `call` is. */
  const expectAfter = async (ms: number, call: string) => {
    await rig.clock.advance(ms - 1);
    expect(await rig.store.pending()).toEqual([]);
    await rig.clock.advance(1);
    expect(await rig.store.pending()).toEqual([call]);
  };
  return { ...rig, schedule, answerRead, expectAfter };
}

async function started(options?: JobOptions, scene: Scene = {}) {
  const rig = starting(options, scene);
  await rig.answerRead(scene.record);
  return rig;
}

describe('a schedule', () => {
  it('asks for each tick when it is due, and keeps the process alive in between', async () => {
    const { clock, expectAfter, skip, warnings } = await started({ overlap: 'allow' });
    for (const tick of [START + 10_000, START + 20_000]) {
      expect(clock.keepsProcessAlive).toBe(true);
      await expectAfter(10_000, 'claimTick a');
      await skip({ tick, overlap: 'allow' });
    }
    expect(warnings).toEqual([]);
  });

  it('asks for the next tick while a run goes on', async () => {
    const { clock, grant, skip, runs } = await started({}, { nextAfter: every(1000) });
    await clock.advance(1000);
    await grant();
    await clock.advance(1000);
    await skip({ tick: START + 2000, overlap: 'skip' }, 'overlap');
    expect(runs.map(({ run }) => run.tick.getTime())).toEqual([START + 1000]);
  });

  it('asks only for the latest of the ticks that passed in a stall', async () => {
    const { clock, skip, expectAfter, answerRead } = await started();
    clock.stall(45_000);
    await clock.advance(0);
    await answerRead();
    await skip({ tick: START + 40_000 });
    await expectAfter(5000, 'claimTick a');
  });

  it('sets no timer after its last tick', async () => {
    const nextAfter = (time: number) => (time < START + 5 ? START + 5 : undefined);
    const { clock, skip, answerRead } = await started({}, { nextAfter });
    await clock.advance(5);
    await skip({ tick: START + 5 });
    // The turn in which ticks are started lasts 1 ms, and has a timer of its own.
    await clock.advance(1);
    expect(clock.keepsProcessAlive).toBe(false);
    await clock.advance(AGES);
    await answerRead({ tick: START + 5 });
    await clock.advance(1);
    expect(clock.timers.size).toBe(0);
  });

  it('drops a planned tick that has passed by the clock of the store', async () => {
    const nextAfter = (time: number) => (time < START + 5 ? START + 5 : undefined);
    const { clock, store } = await started({}, { nextAfter, aheadMs: 10 });
    await clock.advance(1);
    expect([clock.timers.size, await store.pending()]).toEqual([0, []]);
  });

  it('logs a run that fails, with its stack, and goes on', async () => {
    const { clock, store, grant, runs, warnings, expectAfter } = await started({ catchUp: true });
    await clock.advance(10_000);
    await grant();
    const error = new Error('broken');
    runs[0]!.fail(error);
    await store.accept('endRun');
    const about = 'Job "a", for its tick at 2030-01-01T00:00:10.000Z,';
    expect(warnings).toEqual([`${about} failed: ${error.stack}`]);
    await expectAfter(10_000, 'claimTick a');
  });

  it('works outside the async context of whoever started it', async () => {
    const context = new AsyncLocalStorage<string>();
    const { store, schedule } = context.run('request', () => starting());
    track(context.run('request', () => schedule.runNow(5)));
    const calls = [await store.next('read'), await store.next('claimTick')];
    const seen = calls.map((it) => it.runInItsContext(() => context.getStore()));
    expect(seen).toEqual([undefined, undefined]);
  });

  it('runs a tick on demand, and leaves its failure to the caller', async () => {
    const { store, schedule, grant, skip, runs, warnings, answerRead } = await started(
      {},
      { aheadMs: 70 },
    );
    const call = track(schedule.runNow());
    await answerRead();
    await grant({ tick: START + 70 });
    runs[0]!.fail('broken');
    await store.accept('endRun');
    expect([call.error, warnings]).toEqual(['broken', []]);
    track(schedule.runNow(5));
    await skip({ tick: 5 });
  });

  it('gives a tick on demand a time that no earlier tick has had', async () => {
    const { schedule, skip, answerRead } = await started();
    track(schedule.runNow());
    await answerRead({ tick: START });
    await skip({ tick: START + 1 });
  });

  it('picks another time for a tick on demand, unless its own was taken over', async () => {
    const { store, schedule, answerRead, answerClaim, skip } = await started();
    const call = track(schedule.runNow());
    await answerRead();
    await skip({ tick: START });
    await answerRead({ tick: START });
    await answerClaim({ type: 'reserved' }, { tick: START + 1 });
    await skip({ step: 'start' });
    expect([call.state, await store.pending()]).toEqual(['resolved', []]);
  });

  it('logs a tick on demand that has found no unused time in 100 tries', async () => {
    const { schedule, answerRead, skip, warnings } = await started();
    const call = track(schedule.runNow());
    for (let tries = 0; tries < 100; tries++) await answerRead().then(() => skip());
    expect([call.state, warnings]).toEqual(['resolved', [expect.stringContaining('was dropped')]]);
  });

  it('runs a tick that is being granted when it stops, since nobody else can', async () => {
    const { clock, schedule, grant, runs } = await started();
    await clock.advance(10_000);
    schedule.stop();
    await grant();
    expect(runs).toHaveLength(1);
  });

  it('does not stand by for a tick that is refused after it has stopped', async () => {
    const { clock, store, schedule, answerClaim, warnings } = await started({ attempts: 2 });
    await clock.advance(10_000);
    schedule.stop();
    await answerClaim({ type: 'standby', retryInMs: 100 });
    await clock.advance(60_000);
    expect([await store.pending(), store.listeners.size, warnings]).toEqual([[], 0, []]);
  });

  it.each([true, false])(
    'with catchUp: %s, queues behind a tick with no answer yet',
    async (catchUp) => {
      const { clock, skip } = await started({ catchUp }, { nextAfter: every(1000) });
      await clock.advance(2000);
      await skip({ tick: START + 1000, overlap: 'skip' });
      await skip({ tick: START + 2000, overlap: 'queue' });
      await clock.advance(1000);
      await skip({ tick: START + 3000, overlap: 'skip' });
    },
  );

  it.each([
    [10_000, 20_000],
    [100, 350],
  ])('with a tick every %i ms, says that its first request is stale at %i', async (ms, staleMs) => {
    const { clock, skip } = await started({}, { nextAfter: every(ms) });
    await clock.advance(ms);
    await skip({ tick: START + ms, staleAt: START + staleMs, schedule: SCHEDULE });
  });

  it('asks for nothing if it stops while it checks the time after a stall', async () => {
    const { clock, store, schedule, answerRead } = await started();
    clock.stall(45_000);
    await clock.advance(0);
    schedule.stop();
    await answerRead();
    expect(await store.pending()).toEqual([]);
  });

  it('shares its name with no other schedule, though it may with an election', async () => {
    const { client, work } = await started();
    expect(() => scheduleJob(client, 'a', {}, vi.fn(), work)).toThrow('Two jobs are named "a"');
    expect(client.getLeaderElection('a').isLeader).toBe(false);
  });

  it('is one of 100,000 at most', () => {
    const { activities } = engineOf(setUpJobs().client);
    const add = () => activities.add({ stop() {} });
    for (let left = 100_000; left > 0; left--) add();
    expect(add).toThrow(
      new LockUsageError('A client runs 100000 elections and scheduled jobs at most'),
    );
  });
});

describe('on a machine whose clock is wrong, a schedule', () => {
  it.each([
    [3000, 7000, START + 10_000],
    [-3000, 3000, START],
  ])("follows the store's, which is %i ms ahead", async (aheadMs, sleepMs, tick) => {
    const { expectAfter, skip } = await started({}, { aheadMs });
    await expectAfter(sleepMs, 'claimTick a');
    await skip({ tick });
  });

  it('asks for no tick from before it started, however late the first read arrives', async () => {
    const { clock, answerRead, expectAfter, skip } = starting({}, { aheadMs: 13_000 });
    await clock.advance(10_000);
    await answerRead();
    await clock.advance(1);
    await skip({ tick: START + 20_000 });
    await expectAfter(6999, 'claimTick a');
  });

  it('goes by its own while the store is down', async () => {
    const { clock, store, skip } = starting({}, { aheadMs: 3000 });
    await clock.advance(10_000);
    await (await store.next('read')).fail(down);
    await clock.advance(1);
    await skip({ tick: START + 10_000 });
  });

  it('notices within a minute that the date has jumped past its tick', async () => {
    const { clock, expectAfter } = await started({}, { nextAfter: every(3_600_000) });
    await clock.advance(120_000);
    clock.dateOffset += 3_600_000;
    await expectAfter(60_000, 'claimTick a');
  });

  it('skips no tick when the date is set forward', async () => {
    const { clock, answerRead, skip, expectAfter } = await started();
    clock.dateOffset += 100_000;
    await clock.advance(10_000);
    await answerRead();
    await skip({ tick: START + 10_000 });
    await expectAfter(10_000, 'claimTick a');
  });

  it('plans anew when the store says that its tick is far off', async () => {
    const { clock, store, answerClaim, answerRead, skip, expectAfter } = await started();
    clock.dateOffset += 100_000;
    await clock.advance(10_000);
    await (await store.next('read')).fail(down);
    await answerClaim({ type: 'early', retryInMs: 100_000 }, { tick: START + 110_000 });
    await clock.advance(1);
    await answerRead({ since: START });
    await skip({ tick: START + 10_000 });
    await expectAfter(9999, 'claimTick a');
    await skip({ tick: START + 20_000 });
  });

  it('keeps its plan after any other answer', async () => {
    const { clock, skip } = await started();
    await clock.advance(10_000);
    clock.stall(10_000);
    await skip({ tick: START + 10_000 });
    await clock.advance(0);
    await skip({ tick: START + 20_000 });
  });

  it.each([
    [59_999, []],
    [60_000, ['read a']],
  ])('that is %i ms behind follows its own run with %j', async (aheadMs, sent) => {
    const tick = START + 70_000;
    const nextAfter = (time: number) => (time < tick ? tick : undefined);
    const rig = await started({ watchdogTimeout: 3000 }, { aheadMs, nextAfter });
    await rig.clock.advance(70_000 - aheadMs);
    await rig.grant();
    rig.runs[0]!.succeed();
    await rig.store.accept('endRun');
    await rig.clock.advance(3000);
    expect(await rig.store.pending()).toEqual(sent);
  });
});

describe('starting and stopping a schedule', () => {
  it('do nothing the second time, and it can start again', async () => {
    const { store, clock, schedule, answerRead, expectAfter } = await started();
    schedule.start();
    expect([schedule.isStarted, await store.pending()]).toEqual([true, []]);
    schedule.stop();
    schedule.stop();
    await clock.advance(1);
    expect([schedule.isStarted, clock.timers.size]).toEqual([false, 0]);
    schedule.start();
    await answerRead();
    await expectAfter(9999, 'claimTick a');
  });

  it('asks for no tick that was planned before it started again', async () => {
    const { clock, schedule, answerRead, expectAfter } = await started();
    clock.stall(45_000);
    await clock.advance(0);
    schedule.stop();
    schedule.start();
    await answerRead();
    await answerRead();
    await expectAfter(5000, 'claimTick a');
  });

  it('ends a wait for a tick, and logs nothing', async () => {
    const { store, clock, schedule, answerClaim, warnings } = await started();
    await clock.advance(10_000);
    await answerClaim({ type: 'standby', retryInMs: 5000 });
    schedule.stop();
    await clock.advance(1);
    expect([await store.pending(), clock.timers.size, warnings]).toEqual([[], 0, []]);
  });

  it('lets a run go on, and logs its failure, but does not look again', async () => {
    const { store, clock, schedule, grant, runs, warnings } = await started({ catchUp: true });
    await clock.advance(10_000);
    await grant();
    schedule.stop();
    expect(runs[0]!.run.signal.aborted).toBe(false);
    runs[0]!.fail(new LockUnavailableError('down'));
    await store.accept('endRun', { outcome: 'failed' });
    await clock.advance(1);
    expect([warnings.length, clock.timers.size]).toEqual([1, 0]);
  });

  it('ignores an answer to the read of an earlier start', async () => {
    const { store, clock, schedule, answerRead } = starting({ catchUp: true });
    schedule.stop();
    await answerRead({ tick: START - 50_000 });
    await clock.advance(1);
    expect([schedule.isStarted, clock.timers.size, await store.pending()]).toEqual([false, 0, []]);
  });

  it.each(['before', 'after'])('does not repeat a read that fails %s the stop', async (when) => {
    const { store, clock, schedule } = starting();
    if (when === 'after') schedule.stop();
    await (await store.next('read')).fail(down);
    schedule.stop();
    await clock.advance(1);
    expect(clock.timers.size).toBe(0);
  });

  it('happens at shutdown, for good', async () => {
    const { client, store, schedule } = await started();
    await engineOf(client).lifecycle.beginShutdown();
    schedule.start();
    expect([schedule.isStarted, await store.pending()]).toEqual([false, []]);
  });
});

describe('as it starts, a schedule records itself', () => {
  it.each([
    ['a new job', { schedule: undefined }, false],
    ['another schedule', { schedule: 'other', tick: START }, true],
    [
      'no schedule, and a last tick that is one of its own',
      { schedule: undefined, tick: START },
      false,
    ],
    ['no schedule, and a last tick that is not', { schedule: undefined, tick: START - 1 }, true],
  ])('over %s', async (_, record, isNew) => {
    const { answerRead, expectAfter } = await started({}, { record });
    await answerRead({ since: START }, { schedule: SCHEDULE, nextTick: START + 10_000, isNew });
    await expectAfter(10_000, 'claimTick a');
  });

  it.each([
    [{}, 1],
    [{ since: START }, 0],
  ])('and says if its date had passed before the record %j', async (known, count) => {
    const scene = { nextAfter: () => undefined, record: { schedule: undefined, ...known } };
    const { answerRead, warnings } = await started({}, scene);
    await answerRead({ since: START }, { nextTick: undefined });
    expect(warnings).toEqual(Array(count).fill(expect.stringContaining('Job "a" will not run')));
  });

  it('but not later, when another replica has recorded its own', async () => {
    const { clock, store, skip, expectAfter, answerRead } = await started({
      watchdogTimeout: 3000,
    });
    await clock.advance(10_000);
    await skip();
    await expectAfter(3000, 'read a');
    await answerRead({ schedule: 'other', tick: START + 10_000 });
    expect(await store.pending()).toEqual([]);
  });
});

describe('what was left undone', () => {
  const missed = START;

  it.each([
    ['skip', 'queue'],
    ['queue', 'queue'],
    ['allow', 'allow'],
  ] as const)('with catchUp and %s is the latest missed tick, as %s', async (overlap, asked) => {
    const record = { tick: START - 50_000, since: START - 90_000 };
    const { store, skip } = await started({ catchUp: true, overlap }, { record, aheadMs: 500 });
    await skip({ tick: START, overlap: asked });
    expect(await store.pending()).toEqual([]);
  });

  // Both the record and the timer show the tick as due. It is the timer's, so `overlap` applies.
  it.each([1, 2])('is asked for once if %i ticks fell due during the first read', async (ticks) => {
    const { clock, answerRead, skip, expectAfter } = starting({ catchUp: true });
    await clock.advance(ticks * 10_000);
    await answerRead({ tick: START });
    await clock.advance(1);
    // Before it passes over a tick, it checks the store's time.
    if (ticks > 1) await answerRead({ tick: START });
    await skip({ tick: START + ticks * 10_000, overlap: 'skip' });
    await expectAfter(9999, 'claimTick a');
  });

  it.each([
    [true, { since: START - 1 }, 1],
    [true, { tick: START - 10_000 }, 1],
    [true, { tick: START, since: START - 50_000 }, 0],
    [true, { since: START }, 0],
    [true, {}, 0],
    [true, { tick: START - 50_000, since: START }, 0],
    [undefined, { tick: START - 50_000 }, 1],
    [false, { tick: START - 50_000 }, 0],
  ])('with catchUp %s and the record %j is %i ticks', async (catchUp, record, ticks) => {
    // The latest tick is 1 ms late. One that is due at this very moment has not been missed.
    const { store } = await started({ catchUp }, { record, aheadMs: 1 });
    expect(await store.pending()).toHaveLength(ticks);
  });

  it.each([
    { attempt: 1, attempts: 2, catchUp: false, isRun: true },
    { attempt: 2, attempts: 2, catchUp: true, isRun: false },
    { attempt: 0, attempts: 2, catchUp: false, isRun: false },
    { attempt: 0, attempts: 1, catchUp: true, isRun: true },
  ])('includes an unfinished run: %j', async ({ attempt, isRun, ...options }) => {
    const run = { tick: missed, attempt, startedAt: START, expiresAt: START + 5000 };
    const record = { tick: START, runs: [run] };
    const { store, skip } = await started(options, { record, aheadMs: 2000 });
    if (isRun) await skip({ tick: missed, overlap: 'skip' });
    expect(await store.pending()).toEqual([]);
  });

  it.each([
    [undefined, 'reserve'],
    [true, 'reserve'],
    [false, 'drop'],
  ])('with catchUp %s, is a %s for a retry that is an hour late', async (catchUp, step) => {
    const tick = START - 3_600_000;
    const runs = [{ tick, attempt: 1, startedAt: tick, expiresAt: tick + 1 }];
    const { skip } = await started({ catchUp, attempts: 2 }, { record: { tick: START, runs } });
    await skip({ tick, step });
  });

  it('is reported after a minute, if it is too late to run and no tick follows', async () => {
    const record = { since: START - 1 };
    const nextAfter = (time: number) => (time < missed ? missed : undefined);
    const scene = { record, nextAfter, aheadMs: 20_000 };
    const rig = await started({ catchUp: false }, scene);
    await rig.expectAfter(40_001, 'read a');
    await rig.answerRead(record);
    const answer = { type: 'skipped', reason: 'overlap', previousTick: record.since };
    await rig.answerClaim(answer, { step: 'drop', tick: missed });
    expect(rig.warnings.at(-1)).toContain('was dropped, because no replica');
  });

  it('includes a tick that had waited for an earlier run, however late it is', async () => {
    const record = { since: START - 1, queued: missed };
    const { skip } = await started({ catchUp: false }, { record, aheadMs: 5000 });
    await skip({ tick: missed, step: 'reserve' });
  });

  it('leaves out a reservation that has lapsed if a later tick is due', async () => {
    const tick = START - 10_000;
    const runs = [{ tick, attempt: 0, startedAt: tick, expiresAt: tick + 1000 }];
    const record = { tick: START, runs };
    const { expectAfter, answerRead, skip } = await started(
      { catchUp: true },
      { record, nextAfter: (time) => (time < START ? START : undefined) },
    );
    await expectAfter(50_001, 'read a');
    await answerRead(record);
    await skip({ tick, step: 'drop' });
  });

  it('is given up at once if its last attempt has lapsed, and again if that fails', async () => {
    const runs = [{ tick: missed, attempt: 1, startedAt: START - 1, expiresAt: START }];
    const record = { tick: START, runs };
    const { store, expectAfter } = await started({ watchdogTimeout: 3000 }, { record });
    await (await store.next('claimTick', { step: 'drop', tick: missed })).fail(down);
    await expectAfter(3000, 'read a');
  });

  it.each([
    [60_000, []],
    [60_001, ['claimTick a']],
  ])('is a record that is %i ms ahead of both clocks: %j', async (ms, sent) => {
    const record = { tick: START + ms };
    const { store } = await started({}, { record, aheadMs: -1000 });
    expect(await store.pending()).toEqual(sent);
  });

  it('is not asked for again while this replica is waiting for it', async () => {
    const { store, clock, answerRead, answerClaim, skip } = await started({
      attempts: 2,
      watchdogTimeout: 15_000,
    });
    await clock.advance(10_000);
    await skip();
    await clock.advance(10_000);
    const tick = START + 20_000;
    await answerClaim({ type: 'standby', retryInMs: 60_000 }, { tick });
    await clock.advance(5000);
    const runs = [{ tick, attempt: 1, startedAt: tick, expiresAt: tick + 15_000 }];
    await answerRead({ tick, runs });
    expect(await store.pending()).toEqual([]);
  });
});

describe('in an outage, a schedule', () => {
  it('repeats its first read every second until it is answered', async () => {
    const { store, answerRead, expectAfter, warnings } = starting();
    for (let failures = 0; failures < 2; failures++) {
      await (await store.next('read')).fail(down);
      await expectAfter(1000, 'read a');
    }
    await answerRead();
    await expectAfter(8000, 'claimTick a');
    expect(warnings).toEqual([]);
  });

  it('does not repeat a read that the store rejected', async () => {
    const { store, expectAfter } = starting();
    await (await store.next('read')).fail(new LockUsageError('wrong type'));
    await expectAfter(10_000, 'claimTick a');
  });

  it('keeps no process alive for a read alone', async () => {
    const { store, clock } = starting({}, { nextAfter: () => undefined });
    await (await store.next('read')).fail(down);
    await clock.advance(1);
    expect([clock.timers.size, clock.keepsProcessAlive]).toEqual([1, false]);
  });

  it.each([{}, { catchUp: true }, { catchUp: false }, { attempts: 2 }])(
    'logs a missed tick, and with %j reads its record a second later',
    async (options) => {
      const { store, clock, warnings, expectAfter } = await started(options);
      await clock.advance(10_000);
      await (await store.next('claimTick')).fail(down);
      expect(warnings).toEqual(['Job "a", for its tick at 2030-01-01T00:00:10.000Z, failed: down']);
      await expectAfter(1000, 'read a');
    },
  );

  it('does not let further failures put that read off, and then catches up', async () => {
    const { store, clock, answerRead, skip } = await started(
      { catchUp: true },
      { nextAfter: every(600) },
    );
    for (let ticks = 0; ticks < 2; ticks++) {
      await clock.advance(600);
      await (await store.next('claimTick')).fail(down);
    }
    await clock.advance(400);
    await answerRead({ tick: START });
    await skip({ tick: START + 1200 });
  });

  it('does not drop a tick that falls due while that read is answered', async () => {
    const { store, clock, answerRead, skip } = await started({ attempts: 2 });
    await clock.advance(10_000);
    await (await store.next('claimTick')).fail(down);
    await clock.advance(1000);
    clock.stall(9000);
    await answerRead();
    await clock.advance(0);
    await skip({ tick: START + 20_000 });
  });
});

describe('the latest tick', () => {
  it('is found for any times, among ticks that are uneven and come to an end', () => {
    const ticks = [3, 4, 10, 11, 12, 40, 77];
    const nextAfter = (time: number) => ticks.find((it) => it > time);
    for (const first of ticks) {
      const times = Array.from({ length: 90 }, (_, ms) => first + ms);
      const expected = times.map((time) => ticks.findLast((it) => it <= time));
      expect(times.map((time) => latestTick(nextAfter, first, time))).toEqual(expected);
    }
  });

  it.each([
    [999, 0, 1],
    [1e12 + 999, 1e12, 42],
  ])('up to %i is %i, in %i looks at most', (time, tick, looks) => {
    const nextAfter = vi.fn(every(1000));
    expect(latestTick(nextAfter, 0, time)).toBe(tick);
    expect(nextAfter.mock.calls.length).toBeLessThanOrEqual(looks);
  });
});

describe("what the store's answer shows of earlier ticks", () => {
  const tick = START - 10_000;
  const run = { tick, attempts: 1, startedAt: tick, expiresAt: tick + 1, fencingToken: 0 };

  async function told(findings: object) {
    const rig = await started();
    const events = rig.recordEvents();
    await rig.clock.advance(10_000);
    await rig.answerClaim({ type: 'skipped', reason: 'claimed', ...findings });
    return { ...rig, events };
  }

  it.each([
    ['a tick of a former schedule', { formerTicks: [tick] }],
    ['a reservation that was never started', { abandoned: [{ ...run, attempt: 0, owner: 'x' }] }],
  ])('is reported as missed: %s', async (_, findings) => {
    const { events, warnings, clock, schedule } = await told(findings);
    const call = { name: 'a', kind: 'job', label: 'a' };
    expect(events).toMatchObject([
      { ...call, type: 'ticksDropped', reason: 'missed', tick: new Date(tick), count: 1 },
      { ...call, type: 'busy', waitedMs: 0 },
    ]);
    schedule.stop();
    await clock.advance(60_000);
    expect(warnings).toEqual([expect.stringContaining('no replica could start it')]);
  });

  it.each([
    ['that has reported its own end', { owner: undefined, fencingToken: 7 }],
    ['whose next attempt was only reserved', { owner: 'x', fencingToken: 0 }],
  ])('is no lost run: one %s', async (_, rest) => {
    const { events, warnings } = await told({ abandoned: [{ ...run, attempt: 1, ...rest }] });
    expect([events.map(({ type }) => type), warnings]).toEqual([['busy'], []]);
  });
});
