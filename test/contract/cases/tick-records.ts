// The store's own rules for ticks. They are asked directly, since a client takes both steps at once.
import { expect } from 'vitest';
import { type Claim, engineOf, type TickRequest } from '../../../libs/core/src/internal.js';
import { AGES } from '../../support/clients.js';
import { until } from '../../support/until.js';
import type { Case, Scene } from '../support/scene.js';

const DAY_MS = 86_400_000;
const CLAIMED = { type: 'skipped', reason: 'claimed' };

async function recordOf(scene: Scene) {
  const { locks } = await scene.replica();
  const job = engineOf(locks).store.open('job', scene.name.replaceAll('-', ''));
  const claimOf = (owner: string, leaseMs = AGES) => ({ owner, leaseMs }) as Claim;
  const asking =
    (step: TickRequest['step']) =>
    (owner: string, tick: number, more: Partial<TickRequest> & { leaseMs?: number } = {}) =>
      job.claimTick(claimOf(owner, more.leaseMs), {
        ...{ step, tick, overlap: 'skip', attempts: 1, formerOwners: [], date: Date.now() },
        ...{ staleAt: undefined, schedule: undefined, nextTick: undefined, ...more },
      });
  const start = asking('start');
  const end = (owner: string, tick: number, outcome?: 'succeeded') =>
    job.endRun(claimOf(owner), tick, outcome);
  return {
    job,
    start,
    end,
    register: (schedule: string, isNew: boolean, nextTick?: number) =>
      job.read({ schedule, isNew, nextTick }),
    untilAfter: (time: number) => until(async () => (await job.read()).time > time),
    reserve: asking('reserve'),
    drop: asking('drop'),
    renew: (owner: string, tick: number) => job.renewRun(claimOf(owner), tick, AGES),
    inspect: () => locks.getJob(job.name).inspect(),
    run: async (tick: number, more?: Partial<TickRequest>) => {
      const answer = await start('runner', tick, more);
      await end('runner', tick, 'succeeded');
      return answer;
    },
    untilLapsed: () =>
      until(async () => {
        const { time, runs } = await job.read();
        return runs.every(({ expiresAt }) => expiresAt <= time);
      }),
  };
}

export function tickRecords(it: Case): void {
  it('keeps others on standby while a tick is reserved, which is not yet a run', async (scene) => {
    const { reserve, start, renew, inspect } = await recordOf(scene);
    const answers = await Promise.all([
      reserve('a', 1000),
      reserve('a', 1000),
      reserve('b', 1000),
      reserve('b', 2000),
    ]);
    expect(answers.map(({ type }) => type)).toEqual(['reserved', 'reserved', 'standby', 'standby']);
    expect([await renew('a', 1000), (await inspect()).running]).toEqual([false, []]);
    const granted = await start('a', 1000);
    expect(granted).toMatchObject({ type: 'granted', attempt: 1 });
    expect(await start('a', 1000)).toMatchObject({ ...granted, time: expect.any(Number) });
    expect(await reserve('b', 1000)).toMatchObject(CLAIMED);
  });

  it('gives a lapsed reservation to the next caller, and not to both', async (scene) => {
    const { reserve, start, untilLapsed } = await recordOf(scene);
    await reserve('a', 1000);
    await untilLapsed();
    const taken = await reserve('b', 1000);
    expect([taken.type, taken.abandoned ?? []]).toEqual(['reserved', []]);
    expect(await start('b', 1000)).toMatchObject({ type: 'granted', attempt: 1 });
    expect(await start('a', 1000)).toMatchObject(CLAIMED);
  });

  for (const step of ['reserve', 'start'] as const) {
    it(`does not count a tick that is given back after its ${step} as an attempt`, async (scene) => {
      const record = await recordOf(scene);
      await record[step]('a', 1000);
      await record.end('a', 1000);
      expect(await record.start('b', 1000)).toMatchObject({ type: 'granted', attempt: 1 });
    });
  }

  it('tells a later tick of one that was reserved and never started', async (scene) => {
    const { reserve, start, end, inspect } = await recordOf(scene);
    await reserve('a', 1000);
    await end('a', 1000);
    expect((await start('b', 2000)).abandoned).toMatchObject([{ tick: 1000, attempt: 0 }]);
    expect(await start('a', 1000)).toMatchObject(CLAIMED);
    expect((await inspect()).lastRun).toBeUndefined();
  });

  it('refuses a stale request, unless its tick has been taken before', async (scene) => {
    const { reserve, start, job } = await recordOf(scene);
    expect(await reserve('a', 1000, { staleAt: 2000 })).toMatchObject(CLAIMED);
    expect((await job.read()).tick).toBeUndefined();
    await reserve('a', 1000, { staleAt: Date.now() + DAY_MS });
    expect(await start('a', 1000, { staleAt: 2000 })).toMatchObject({ type: 'granted' });
  });

  it('tells one caller which ticks it has passed over', async (scene) => {
    const { run, start, reserve, drop } = await recordOf(scene);
    expect((await run(1000)).previousTick).toBe(1000);
    const answers = [
      await drop('a', 3000),
      await drop('b', 3000),
      await start('a', 5000),
      await reserve('b', 6000),
      await reserve('c', 6000),
    ];
    expect(answers.map((it) => it.previousTick)).toEqual([1000, undefined, 3000, 5000, undefined]);
    expect(answers.map((it) => it.type === 'granted')).toEqual([false, false, true, false, false]);
  });

  it('tells one caller of a run that has lapsed, and none of a run that has not', async (scene) => {
    const { start, drop, end, untilLapsed, job } = await recordOf(scene);
    await start('a', 1000);
    expect((await drop('b', 1000)).abandoned ?? []).toEqual([]);
    await end('a', 1000, 'succeeded');
    await start('a', 2000, { leaseMs: 1 });
    await untilLapsed();
    const answers = [await drop('b', 2000), await drop('c', 2000)];
    expect(answers.flatMap((it) => it.abandoned ?? [])).toMatchObject([{ tick: 2000, owner: 'a' }]);
    expect(await job.read()).toMatchObject({ runs: [], last: { tick: 2000, outcome: 'lost' } });
  });

  it('counts ticks as due from when their schedule was recorded', async (scene) => {
    const { run, register, untilAfter } = await recordOf(scene);
    const first = await register('hourly', false);
    expect(first).toMatchObject({ schedule: 'hourly', since: first.time });
    await untilAfter(first.time);
    expect((await register('hourly', false)).since).toBe(first.time);
    expect((await run(1000)).previousTick).toBe(first.time);
    const changed = await register('daily', true);
    expect(changed).toMatchObject({ schedule: 'daily', since: changed.time });
  });

  it('keeps the schedule that started last, and runs the ticks of an older one too', async (scene) => {
    const { job, run, register } = await recordOf(scene);
    await register('old', false);
    const { since } = await register('new', true, 2000);
    const answers = [
      await run(1000, { schedule: 'old', nextTick: 2000 }),
      await run(2000, { schedule: 'old', nextTick: 3000 }),
      await run(2000, { schedule: 'new', nextTick: 4000 }),
      await run(3000, { schedule: 'old', nextTick: 4000 }),
    ];
    expect(answers.map(({ type }) => type)).toEqual(['granted', 'granted', 'skipped', 'granted']);
    expect(answers.map((it) => it.otherSchedule)).toEqual(['new', 'new', undefined, 'new']);
    expect(answers.flatMap((it) => it.formerTicks ?? [])).toEqual([]);
    expect(await job.read()).toMatchObject({ schedule: 'new', since });
  });

  it('goes back to an older schedule once the latest has missed a tick, and tells of that', async (scene) => {
    const { job, run, register } = await recordOf(scene);
    await register('new', false, 1500);
    const answers = [await run(2000, { schedule: 'old' }), await run(3000, { schedule: 'old' })];
    expect(answers.map(({ formerTicks }) => formerTicks)).toEqual([[1500], []]);
    expect((await job.read()).schedule).toBe('old');
  });

  for (const schedules of [['new'], ['new', 'newer'], ['new', 'old']]) {
    it(`tells one caller of a tick that was due before a change to ${schedules.join(', then ')}`, async (scene) => {
      const { run, register } = await recordOf(scene);
      await register('old', false, 1000);
      for (const schedule of schedules) await register(schedule, true, Date.now() + DAY_MS);
      const schedule = schedules.at(-1);
      const answers = [await run(4000, { schedule }), await run(8000, { schedule })];
      expect(answers.map(({ formerTicks }) => formerTicks)).toEqual([[1000], []]);
    });
  }

  it('tells of a tick that was queued when its schedule was changed', async (scene) => {
    const { start, end, run, register } = await recordOf(scene);
    const old = { schedule: 'old', overlap: 'queue' } as const;
    await start('a', 1000, { ...old, nextTick: 2000 });
    expect((await start('b', 2000, { ...old, nextTick: 3000 })).type).toBe('queued');
    await end('a', 1000, 'succeeded');
    await register('new', true, 5000);
    expect((await run(5000, { schedule: 'new' })).formerTicks).toEqual([2000]);
  });

  it('tells of no former tick that an old replica takes after all', async (scene) => {
    const { run, register } = await recordOf(scene);
    await register('old', false, 1000);
    await register('new', true, 5000);
    const answers = [await run(1000, { schedule: 'old' }), await run(5000, { schedule: 'new' })];
    expect(answers.map(({ formerTicks }) => formerTicks)).toEqual([[], []]);
  });

  it('tells of no tick that a former schedule would have had after the change', async (scene) => {
    const { job, run, register, untilAfter } = await recordOf(scene);
    const due = (await job.read()).time + 1000;
    await register('old', false, due);
    const changed = await register('new', true);
    await untilAfter(due);
    await register('newer', true, due + 1);
    const { formerTicks } = await run(due + 1, { schedule: 'newer' });
    expect(formerTicks).toEqual(changed.time < due ? [] : [due]);
  });

  it('resets a record from the future, and ends its run within a lease', async (scene) => {
    const { job, start, drop, run, register, untilLapsed } = await recordOf(scene);
    const { time } = await register('hourly', true);
    await start('a', time);
    await scene.world.postdateJob(job.name, DAY_MS);
    const reset = await drop('b', 0, { leaseMs: 1 });
    expect(reset).toMatchObject({ ...CLAIMED, futureTick: time + DAY_MS });
    expect(await job.read()).toMatchObject({ tick: reset.time, since: reset.time });
    await untilLapsed();
    expect(await run(reset.time)).toMatchObject(CLAIMED);
    const next = await run(reset.time + 1);
    expect([next.type, next.futureTick]).toEqual(['granted', undefined]);
  });

  for (const [what, aheadMs, callerAheadMs] of [
    ['is under a minute ahead', 59_000, 0],
    ["is not ahead of the caller's clock, since the store's may have gone back", DAY_MS, DAY_MS],
  ] as const) {
    it(`keeps a record that ${what}`, async (scene) => {
      const { job, run } = await recordOf(scene);
      const { time } = await job.read();
      await run(time);
      await scene.world.postdateJob(job.name, aheadMs);
      const answer = await run(time + 1, { date: time + callerAheadMs });
      expect([answer.type, answer.futureTick]).toEqual(['skipped', undefined]);
      expect((await job.read()).tick).toBe(time + aheadMs);
    });
  }
}
