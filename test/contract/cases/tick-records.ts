// The store's own rules for ticks. They are asked directly, since a client takes both steps at once.
import { expect } from 'vitest';
import { type Claim, runtimeOf, type TickRequest } from '../../../libs/core/src/internal.js';
import { AGES } from '../../support/clients.js';
import { until } from '../../support/until.js';
import type { Case, Scene } from '../support/scene.js';

const DAY_MS = 86_400_000;
const CLAIMED = { type: 'skipped', reason: 'claimed' };

async function recordOf(scene: Scene) {
  const { locks } = await scene.replica();
  const job = runtimeOf(locks).store.open('job', scene.name.replaceAll('-', ''));
  const claimOf = (owner: string, leaseMs = AGES) => ({ owner, leaseMs }) as Claim;
  const asking =
    (step: TickRequest['step']) =>
    (owner: string, tick: number, more: Partial<TickRequest> & { leaseMs?: number } = {}) =>
      job.claimTick(claimOf(owner, more.leaseMs), {
        ...{ step, tick, overlap: 'skip', attempts: 1, formerOwners: [], date: Date.now() },
        ...{ staleAt: undefined, schedule: undefined, ...more },
      });
  const start = asking('start');
  const end = (owner: string, tick: number, outcome?: 'succeeded') =>
    job.endRun(claimOf(owner), tick, outcome);
  return {
    job,
    start,
    end,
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
    const { job, run } = await recordOf(scene);
    const first = await job.read({ schedule: 'hourly', isNew: false });
    expect(first).toMatchObject({ schedule: 'hourly', since: first.time });
    await until(async () => (await job.read()).time > first.time);
    expect((await job.read({ schedule: 'hourly', isNew: false })).since).toBe(first.time);
    expect((await run(1000)).previousTick).toBe(first.time);
    const changed = await job.read({ schedule: 'daily', isNew: true });
    expect(changed).toMatchObject({ schedule: 'daily', since: changed.time });
  });

  it("tells a caller of another replica's schedule, and runs the ticks of both", async (scene) => {
    const { run } = await recordOf(scene);
    const answers = [];
    for (const [tick, schedule] of ['daily', 'daily', 'hourly', undefined, 'daily'].entries())
      answers.push(await run(tick, { schedule }));
    expect(answers.map(({ type }) => type)).toEqual(Array(5).fill('granted'));
    const told = [undefined, undefined, 'daily', undefined, 'hourly'];
    expect(answers.map(({ otherSchedule }) => otherSchedule)).toEqual(told);
  });

  it('resets a record from the future, and ends its run within a lease', async (scene) => {
    const { job, start, drop, run, untilLapsed } = await recordOf(scene);
    const { time } = await job.read({ schedule: 'hourly', isNew: true });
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
