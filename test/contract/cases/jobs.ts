import { currentJob, type JobOptions, LockLostError } from 'nestjs-rlock/core';
import { expect } from 'vitest';
import { aborted, deferred, failureOf, range, watched } from '../../support/promises.js';
import { until } from '../../support/until.js';
import type { Leased } from '../support/kinds.js';
import { type Case, LEASE, type Scene } from '../support/scene.js';
import type { NetworkWorld } from '../support/world.js';
import { expectRising } from '../../support/tokens.js';

const ran = <T>(result: T) => ({ ran: true, result });
const skipped = (reason: string) => ({ ran: false, reason });

async function jobOf(scene: Scene, options?: JobOptions) {
  const { locks } = await scene.replica();
  // A job's record is meant to stay, so its name is not one that the scene checks for leftovers.
  const job = locks.getJob(scene.name.replaceAll('-', ''), options);
  return Object.assign(job, { locks });
}

/** Starts a run that lasts until the test ends it. */
async function startRun(job: Awaited<ReturnType<typeof jobOf>>, tick: number) {
  const [started, end] = [deferred<number>(), deferred<unknown>()];
  const result = job.run(tick, (run) => (started.resolve(run.fencingToken), end.promise));
  result.catch(() => {});
  const fencingToken = await started.promise;
  return { result, fencingToken, end: (value?: unknown) => (end.resolve(value), result) };
}

export function jobs(it: Case): void {
  it('runs each tick once, with rising tokens, and never an earlier one', async (scene) => {
    const replicas = await Promise.all(range(3).map(() => jobOf(scene)));
    const tokens: number[] = [];
    for (const tick of [1000, 2000, 3000]) {
      const results = await Promise.all(
        replicas.map((job) =>
          job.run(new Date(tick), (run) => {
            expect(run).toMatchObject({ name: job.name, tick: new Date(tick), attempt: 1 });
            expect(currentJob()).toBe(run);
            return tokens.push(run.fencingToken);
          }),
        ),
      );
      expect(results.filter((it) => !it.ran)).toEqual([skipped('claimed'), skipped('claimed')]);
    }
    expectRising(tokens, 3);
    expect(await replicas[0]!.run(2500, () => 'late')).toEqual(skipped('claimed'));
    expect(currentJob()).toBeUndefined();
  });

  it('waits for a tick that is nearly due, and keeps one that is far off for its time', async (scene) => {
    const job = await jobOf(scene);
    expect(await job.run(Date.now() + 3_600_000, () => 'ahead')).toEqual(skipped('early'));
    const tick = Date.now() + 300;
    expect(await job.run(tick, () => Date.now() >= tick)).toEqual(ran(true));
  });

  it('skips a tick for good while the last run lasts', async (scene) => {
    const [one, other] = [await jobOf(scene), await jobOf(scene)];
    const run = await startRun(one, 1000);
    expect(await other.run(2000, () => 'second')).toEqual(skipped('overlap'));
    expect(await run.end('first')).toEqual(ran('first'));
    expect(await one.run(2000, () => 'second')).toEqual(skipped('claimed'));
    expect(await other.run(3000, () => 'third')).toEqual(ran('third'));
  });

  it("runs the latest queued tick when the last run ends, with overlap: 'queue'", async (scene) => {
    const [one, other] = await Promise.all(range(2).map(() => jobOf(scene, { overlap: 'queue' })));
    const run = await startRun(one!, 1000);
    const queued = [2000, 3000].map((tick) => watched(other!.run(tick, () => tick)));
    await other!.inspect();
    expect(queued[1]!.isSettled).toBe(false);
    await run.end();
    expect(await Promise.all(queued)).toMatchObject([{ ran: false }, ran(3000)]);
  });

  it("runs ticks side by side with overlap: 'allow', and shows them", async (scene) => {
    const job = await jobOf(scene, { overlap: 'allow' });
    expect(await job.inspect()).toEqual({ name: job.name, running: [] });
    const runs = [await startRun(job, 1000), await startRun(job, 2000)];
    const runner = (tick: number) => ({ tick: new Date(tick), attempt: 1, pid: process.pid });
    expect(await job.inspect()).toMatchObject({ running: [runner(1000), runner(2000)] });
    await runs[1]!.end();
    expect(await job.inspect()).toMatchObject({
      lastTick: new Date(2000),
      lastRun: { ...runner(2000), outcome: 'succeeded', durationMs: expect.any(Number) },
      running: [runner(1000)],
    });
    await runs[0]!.end();
  });

  it('aborts a run at its timeout, and keeps later ticks out until it has returned', async (scene) => {
    const [one, other] = [await jobOf(scene, { timeout: 20 }), await jobOf(scene)];
    const failure = await failureOf(
      one.run(1000, async ({ signal }) => {
        await aborted(signal);
        expect(await other.run(2000, () => 'beside')).toEqual(skipped('overlap'));
      }),
    );
    expect(failure).toMatchObject({ name: 'TimeoutError' });
    expect(one.locks.warnings).toEqual([expect.stringContaining('its timeout of 20 ms')]);
    expect((await other.inspect()).lastRun?.outcome).toBe('failed');
    expect(await other.run(3000, () => 'next')).toEqual(ran('next'));
  });

  it('does not repeat a tick that threw, unless it has attempts left', async (scene) => {
    const [once, error] = [await jobOf(scene), new Error('no')];
    expect(await failureOf(once.run(1000, () => Promise.reject(error)))).toBe(error);
    expect(await once.run(1000, () => 'again')).toEqual(skipped('claimed'));
    expect((await once.inspect()).lastRun?.outcome).toBe('failed');

    const replicas = await Promise.all(range(2).map(() => jobOf(scene, { attempts: 3 })));
    const attempts: number[] = [];
    const fail = ({ attempt }: { attempt: number }) => (
      attempts.push(attempt),
      Promise.reject(error)
    );
    await Promise.allSettled(replicas.map((job) => job.run(2000, fail)));
    expect(attempts).toEqual([1, 2, 3]);

    const thirdTime = ({ attempt }: { attempt: number }) =>
      attempt < 3 ? Promise.reject(error) : attempt;
    expect(await replicas[0]!.run(3000, thirdTime)).toEqual(ran(3));
    expect(replicas[0]!.locks.warnings.at(-1)).toContain('failed in attempt 2 of 3: no');
  });

  it('lets a replica that stood by go once the run has succeeded', async (scene) => {
    const [one, other] = await Promise.all(range(2).map(() => jobOf(scene, { attempts: 2 })));
    const run = await startRun(one!, 1000);
    const standby = watched(other!.run(1000, () => 'again'));
    await other!.inspect();
    expect(standby.isSettled).toBe(false);
    await run.end();
    expect(await standby).toEqual(skipped('claimed'));
  });

  it('is taken over from a replica that stops in mid-run, before any later tick', async (scene) => {
    const options = { attempts: 2, watchdogTimeout: LEASE };
    const [one, other] = [await jobOf(scene, options), await jobOf(scene, options)];
    const { fencingToken: first } = await startRun(one, 1000);
    const standby = other.run(1000, ({ attempt, fencingToken }) => [attempt, fencingToken > first]);
    await one.locks.close();
    expect(await other.run(2000, () => 'next')).toEqual(skipped('overlap'));
    expect(await standby).toEqual(ran([2, true]));
  });

  it('goes on with later ticks once the lease of a run that stopped has ended', async (scene) => {
    const [one, other] = [await jobOf(scene, { watchdogTimeout: LEASE }), await jobOf(scene)];
    await startRun(one, 1000);
    await one.locks.close();
    await until(async () => (await other.inspect()).lastRun?.outcome === 'lost');
    expect(await other.run(1000, () => 'again')).toEqual(skipped('claimed'));
    expect(await other.run(2000, () => 'next')).toEqual(ran('next'));
    expect(other.locks.warnings).toEqual([expect.stringContaining('was lost in attempt 1')]);
  });
}

export function jobsOnBrokenLinks(it: Case<Leased, NetworkWorld>): void {
  it('runs a tick once when the reply to its claim is lost', async (scene) => {
    const { locks, link } = await scene.replicaByProxy();
    const job = locks.getJob(scene.name.replaceAll('-', ''));
    await job.inspect();
    expect(await link.losingReply(() => job.run(1000, ({ attempt }) => attempt))).toEqual(ran(1));
  });

  it('runs a tick elsewhere if the replica that reserved it never hears of that', async (scene) => {
    const { locks, link } = await scene.replicaByProxy();
    const other = await jobOf(scene);
    // So that Redis has the script, and runs it when it is next sent.
    await locks.getJob(other.name).run(0, () => {});
    const reserved = link.holdReplies();
    const silent = locks.getJob(other.name).run(1000, () => 'here');
    await reserved;
    expect(await other.run(1000, ({ attempt }) => attempt)).toEqual(ran(1));
    link.resume();
    expect(await silent).toEqual(skipped('claimed'));
  });

  it('tells a run that is cut off before its next attempt starts elsewhere', async (scene) => {
    const options = { attempts: 2, watchdogTimeout: LEASE };
    const { locks, link } = await scene.replicaByProxy();
    const other = await jobOf(scene, options);
    const started = deferred<AbortSignal>();
    const run = locks.getJob(other.name, options).run(1000, ({ signal }) => {
      started.resolve(signal);
      return aborted(signal);
    });
    const failure = failureOf(run);
    const signal = await started.promise;
    link.silence();
    expect(await other.run(1000, () => signal.reason)).toEqual(ran(expect.any(LockLostError)));
    link.resume();
    expect(await failure).toBeInstanceOf(LockLostError);
  });
}
