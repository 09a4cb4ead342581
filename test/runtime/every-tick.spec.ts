// A tick that was due either runs once or is reported. These cases take minutes or days.
import type { JobRun } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { engineOf } from '../../libs/core/src/internal.js';
import { aborted, deferred, range } from '../support/promises.js';
import { START } from './support/jobs.js';
import { setUpReplicas } from './support/replicas.js';

const [HOUR, DAY] = [3600, 86_400];
const hourly = { everyMs: HOUR * 1000 };
const forever = () => new Promise(() => {});

describe('a tick that passes while no replica is up', () => {
  it.each([
    [{}, 0.2],
    [{}, 60],
    [{ catchUp: true }, 3000],
    [{ client: { outageTimeout: '5m' } }, 300],
  ])('with %j runs once, %d s late', async (options, late) => {
    const { start, goTo, ran, warnings } = setUpReplicas({ ...hourly, ...options });
    await (await start()).close();
    await goTo(HOUR + late);
    await Promise.all([start(), start()]);
    await goTo(2 * HOUR);
    expect([ran, warnings]).toEqual([[HOUR, 2 * HOUR], []]);
  });

  it.each([
    [{}, 61],
    [{ catchUp: false }, 61],
    [{ client: { outageTimeout: '5m' } }, 301],
  ])('with %j is reported once, %d s late', async (options, late) => {
    const { start, goTo, ran, dropped, warnings } = setUpReplicas({ ...hourly, ...options });
    await (await start()).close();
    await goTo(HOUR + late);
    await Promise.all([start(), start()]);
    expect(warnings).toEqual([
      'Job "a", for its tick at 2030-01-01T01:00:00.000Z, was dropped, because no replica could start it before it was too late',
    ]);
    await goTo(2 * HOUR);
    expect([ran, dropped()]).toEqual([[2 * HOUR], ['missed: 1 from 3600']]);
  });

  it.each([
    [55, 50, 4, 'So were the 3 ticks after it'],
    [DAY, DAY, 1000, 'So were the 999 or more ticks after it'],
  ])('is reported if a later one runs, after %i s', async (second, latest, count, text) => {
    const { start, goTo, ran, dropped, warnings } = setUpReplicas();
    await (await start()).close();
    await goTo(second);
    await Promise.all([start(), start()]);
    expect([ran, dropped()]).toEqual([[latest], [`missed: ${count} from 10`]]);
    expect(warnings).toEqual([expect.stringContaining(text)]);
  });
});

describe('after an outage that spans several ticks', () => {
  it.each([0, '1h', Infinity])(
    'the newest runs, with an outageTimeout of %s',
    async (outageTimeout) => {
      const { start, goTo, state, ran, dropped } = setUpReplicas({ client: { outageTimeout } });
      await Promise.all([start(), start()]);
      await goTo(15);
      state.setDown(true);
      await goTo(45);
      state.setDown(false);
      await goTo(50);
      expect([ran, dropped()]).toEqual([[10, 40, 50], ['missed: 2 from 20']]);
    },
  );

  it('the newest runs on a replica that started in the outage', async () => {
    const { start, goTo, state, ran, dropped } = setUpReplicas();
    await (await start()).close();
    state.setDown(true);
    await start();
    await goTo(25);
    state.setDown(false);
    await goTo(30);
    expect([ran, dropped()]).toEqual([[20, 30], ['missed: 1 from 10']]);
  });
});

describe('behind a run that hangs', () => {
  it('each tick is counted once, and the log has a line and a summary for each minute', async () => {
    const { start, goTo, ran, dropped, warnings } = setUpReplicas({ work: forever });
    const replicas = await Promise.all([start(), start()]);
    await goTo(75);
    expect([ran, dropped()]).toEqual([
      [10],
      range(6).map((it) => `overlap: 1 from ${20 + 10 * it}`),
    ]);
    await goTo(95);
    for (const replica of replicas) await replica.close();
    const [lines, summaries] = [/was dropped, because an earlier run/, /has dropped (\d+) more/];
    const counts = warnings.map((it) => Number(summaries.exec(it)?.[1] ?? lines.test(it)));
    expect(counts.reduce((sum, it) => sum + it)).toBe(8);
    expect(warnings.filter((it) => lines.test(it)).length).toBeLessThanOrEqual(3);
  });

  it('ticks go on once its timeout has stopped it', async () => {
    const work = ({ tick, signal }: JobRun) => tick.getTime() === START + 10_000 && aborted(signal);
    const { start, goTo, ran, dropped, warnings } = setUpReplicas({ work, timeout: '15s' });
    await start();
    await goTo(30);
    expect([ran, dropped()]).toEqual([[10, 30], ['overlap: 1 from 20']]);
    expect(warnings.slice(1)).toEqual([
      expect.stringContaining('is told to stop: it has run for its timeout of 15000 ms'),
      expect.stringMatching(/failed: .*Job "a" ran for longer than its timeout/),
    ]);
  });
});

describe('a run whose replica has gone', () => {
  it.each([
    ['were up', 0, 1],
    ['start within its lease', HOUR + 2, 1],
    ['start later', HOUR + 600, 1],
    ['were up, and try it again', 0, 2],
    ['start later, and try it again', HOUR + 600, 2],
  ])('is reported once, before the next tick, by replicas that %s', async (_, second, attempts) => {
    const { start, goTo, ran, lost, warnings } = setUpReplicas({ ...hourly, attempts });
    const first = await start({ work: forever });
    if (second === 0) await Promise.all([start(), start()]);
    await goTo(HOUR + 1);
    await first.close();
    await goTo(second);
    if (second > 0) await Promise.all([start(), start()]);
    await goTo(HOUR + 700);
    expect([ran, lost()]).toEqual([Array(attempts).fill(HOUR), [HOUR]]);
    expect(warnings.filter((it) => it.includes('was lost in attempt 1: its process'))).toHaveLength(
      1,
    );
  });
});

describe("when the store's clock is a day ahead for 2 s, a job", () => {
  it.each(['goes on', 'is restarted'])(
    'that %s misses no later tick, and says so',
    async (what) => {
      const { start, goTo, state, ran, warnings } = setUpReplicas({ everyMs: 1000 });
      const replica = await start();
      await goTo(2.5);
      state.aheadMs = DAY * 1000;
      await goTo(4.5);
      expect(Math.max(...ran)).toBeGreaterThan(DAY);
      if (what === 'is restarted') await replica.close();
      state.aheadMs = 0;
      if (what === 'is restarted') await start();
      await goTo(9);
      expect(ran.slice(-4)).toEqual([6, 7, 8, 9]);
      expect(
        warnings.filter((it) => it.includes("because the store's clock was ahead")),
      ).toHaveLength(1);
    },
  );

  it('with a long period runs its next tick', async () => {
    const { start, goTo, state, ran } = setUpReplicas(hourly);
    await start();
    await goTo(HOUR - 1);
    state.aheadMs = DAY * 1000;
    await goTo(HOUR + 1);
    state.aheadMs = 0;
    await goTo(3 * HOUR);
    expect(ran.slice(-2)).toEqual([2 * HOUR, 3 * HOUR]);
  });
});

describe('a deploy that moves a daily catchUp job from 01:00 to 02:00', () => {
  const daily = (hour: number) => ({ everyMs: DAY * 1000, offsetMs: hour * HOUR * 1000 });

  it.each(['before', 'after'])(
    'at 15:00, %s the old replica stops, runs nothing until the next day',
    async (when) => {
      const { start, goTo, ran, warnings } = setUpReplicas({ catchUp: true });
      const old = await start(daily(1));
      await goTo(15 * HOUR);
      if (when === 'after') await old.close();
      await start(daily(2));
      await old.close();
      await (await start(daily(2))).close();
      await goTo(DAY + 3 * HOUR);
      expect([ran, warnings]).toEqual([[HOUR, DAY + 2 * HOUR], []]);
    },
  );

  it('is logged if it leaves an old replica running', async () => {
    const { start, goTo, ran, warnings } = setUpReplicas({ catchUp: true });
    await start(daily(1));
    await start(daily(2));
    await goTo(3 * HOUR);
    expect(ran).toEqual([HOUR, 2 * HOUR]);
    const line = expect.stringMatching(
      /has the schedule ".* 3600000" here, and ".* 7200000" on another/,
    );
    expect(warnings).toEqual([line]);
  });
});

describe('a shutdown', () => {
  it("aborts a run's signal after shutdownTimeout, and the run counts as failed", async () => {
    const { start, goTo, connect, warnings } = setUpReplicas();
    const reason = deferred<unknown>();
    const work = async ({ signal }: JobRun) => reason.resolve(await aborted(signal));
    const { locks } = await start({ work, client: { shutdownTimeout: '5s' } });
    await goTo(10);
    void engineOf(locks).lifecycle.beginShutdown();
    await goTo(14.999);
    expect(warnings).toEqual([]);
    await goTo(15);
    expect(await reason.promise).toMatchObject({ code: 'LOCK_LOST' });
    expect(warnings[0]).toContain('is told to stop: the app is closing');
    expect((await connect().getJob('a').inspect()).lastRun?.outcome).toBe('failed');
  });

  it('does not wait for the run that began it', async () => {
    const { start, goTo, warnings } = setUpReplicas({ client: { shutdownTimeout: '5s' } });
    let signal: AbortSignal | undefined;
    const replica = await start({
      work: async (run) => {
        await engineOf(replica.locks).lifecycle.beginShutdown();
        signal = run.signal;
      },
    });
    await goTo(10);
    expect([signal?.aborted, warnings]).toEqual([false, []]);
  });
});
