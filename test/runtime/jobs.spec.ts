import { currentJob, type JobOptions, LockUnavailableError } from 'nestjs-rlock/core';
import { describe, expect, it } from 'vitest';
import { NoEffectError } from '../../libs/core/src/internal.js';
import { setUpJobs, START } from './support/jobs.js';
import { settle } from './support/manual-clock.js';
import { track } from './support/set-up.js';

const DATE = '2030-01-01T00:00:00.000Z';

/** A call asks to run the tick at `START`. */
function asking(options?: JobOptions, clientOptions?: Parameters<typeof setUpJobs>[0]) {
  const rig = setUpJobs(clientOptions);
  const job = rig.client.getJob('a', options);
  return { ...rig, job, call: track(job.run(START, rig.work)) };
}

describe('a run', () => {
  it('claims its tick, gives the work its facts, and reports success before it resolves', async () => {
    const { store, grant, runs, call, clock } = asking({ overlap: 'queue', attempts: 3 });
    const request = { name: 'a', tick: START, overlap: 'queue', attempts: 3, formerOwners: [] };
    const { claim } = await grant({ ...request, claim: { leaseMs: 10_000, label: 'a' } }, 2);
    const facts = { name: 'a', tick: new Date(START), attempt: 2, fencingToken: 7 };
    expect(runs[0]!.run).toMatchObject({ ...facts, signal: { aborted: false } });
    runs[0]!.succeed('done');
    const end = await store.next('endRun', { claim, tick: START, outcome: 'succeeded' });
    expect(call.state).toBe('pending');
    await end.answer();
    expect([call.value, clock.timers.size]).toStrictEqual([{ ran: true, result: 'done' }, 0]);
  });

  it('is renewed, with no warning however long it takes', async () => {
    const { store, clock, grant, warnings } = asking(
      { watchdogTimeout: 3000 },
      { longHoldWarning: 1 },
    );
    const { claim } = await grant();
    await clock.advance(1000);
    await store.accept('renewRun', { claim, tick: START, leaseMs: 3000 });
    expect(warnings).toEqual([]);
  });

  it.each(['succeed', 'fail'] as const)(
    'is lost, if it goes on to %s after a loss',
    async (end) => {
      const { store, clock, grant, runs, call } = asking({ watchdogTimeout: 3000 });
      await grant();
      await clock.advance(1000);
      await (await store.next('renewRun')).answer(false);
      const { signal } = runs[0]!.run;
      expect(signal.reason).toMatchObject({ code: 'LOCK_LOST' });
      runs[0]![end](signal.reason);
      await store.accept('endRun', { outcome: 'lost' });
      expect(call.error).toMatchObject({ code: 'LOCK_LOST' });
    },
  );

  it.each(['claimed', 'overlap'])('does not start if the tick is skipped as %s', async (reason) => {
    const { store, clock, skip, runs, call } = asking();
    await skip({}, reason);
    expect(call.value).toStrictEqual({ ran: false, reason });
    expect([runs, clock.timers.size, await store.pending()]).toEqual([[], 0, []]);
  });

  it('is what currentJob() gives, through other locks, until it ends', async () => {
    const { client, store, grant } = setUpJobs();
    const seen: unknown[] = [currentJob()];
    let afterwards!: () => void;
    const call = client.getJob('a').run(START, async (run) => {
      store.agreesToAll = true;
      seen.push(currentJob() === run, await client.withLock('b', () => currentJob() === run));
      const ended = new Promise<void>((resolve) => (afterwards = resolve));
      // This lock outlives the run.
      void client.withLock('c', () => ended.then(() => seen.push(currentJob())));
      await settle();
    });
    await grant();
    await call;
    afterwards();
    await settle();
    expect(seen).toEqual([undefined, true, true, undefined]);
  });

  it('is told of a loss straight after a stall', async () => {
    const { grant, runs, clock } = asking();
    await grant();
    clock.stall(10_000);
    expect(runs[0]!.run.signal.reason).toMatchObject({ code: 'LOCK_LOST' });
  });

  it('fails with a TimeoutError if it returns after its timeout', async () => {
    const { store, grant, runs, call, clock } = asking({ timeout: 100 });
    await grant();
    await clock.advance(100);
    runs[0]!.succeed();
    await store.accept('endRun', { outcome: 'failed' });
    expect(call.error.name).toBe('TimeoutError');
  });
});

describe('a reservation', () => {
  it('starts no work, and may be lost to another replica before it is started', async () => {
    const { answerClaim, skip, runs, call } = asking();
    await answerClaim({ type: 'reserved' });
    await skip({ step: 'start' });
    expect([runs, call.value]).toEqual([[], { ran: false, reason: 'claimed' }]);
  });

  it('is given back if its start fails, even with no effect', async () => {
    const { store, answerClaim, call } = asking();
    const { claim } = await answerClaim({ type: 'reserved' });
    await (await store.next('claimTick')).fail(new NoEffectError('down'));
    await store.accept('endRun', { claim, outcome: undefined });
    expect(call.error).toBeInstanceOf(LockUnavailableError);
  });
});

describe('a call that must wait', () => {
  it.each(['standby', 'queued'])('as %s sleeps until its time or a wake-up', async (type) => {
    const { store, clock, answerClaim, grant, runs } = asking();
    const refusal = { type, retryInMs: 20_000 };
    await answerClaim(refusal);
    await clock.advance(19_999);
    expect(await store.pending()).toEqual([]);
    await clock.advance(1);
    await answerClaim(refusal);
    store.wake();
    await grant({ formerOwners: [] });
    expect([runs.length, store.listeners.size]).toEqual([1, 0]);
  });

  it('waits for a tick that is up to 10 s early', async () => {
    const { clock, answerClaim, grant, runs } = asking();
    await answerClaim({ type: 'early', retryInMs: 10_000 });
    await clock.advance(10_000);
    await grant();
    expect(runs).toHaveLength(1);
  });

  it('does not wait for one that is further off', async () => {
    const { answerClaim, call } = asking();
    await answerClaim({ type: 'early', retryInMs: 10_001 });
    expect(call.value).toEqual({ ran: false, reason: 'early' });
  });

  it('does not hold up the call for another tick', async () => {
    const { job, work, answerClaim, grant, runs } = asking();
    await answerClaim({ type: 'standby', retryInMs: 5000 });
    track(job.run(START + 1, work));
    await grant({ tick: START + 1 });
    expect(runs).toHaveLength(1);
  });
});

describe('work that fails', () => {
  const error = new Error('broken');

  /** The first attempt of two has failed. */
  async function retrying() {
    const rig = asking({ attempts: 2 });
    await rig.grant();
    rig.runs[0]!.fail(error);
    await rig.store.accept('endRun', { outcome: 'failed' });
    return rig;
  }

  it('is logged and tried again while attempts are left', async () => {
    const { store, grant, runs, call, warnings } = await retrying();
    expect(warnings).toEqual([
      `Job "a", for its tick at ${DATE}, failed in attempt 1 of 2: broken`,
    ]);
    await grant({ tick: START }, 2);
    runs[1]!.succeed('done');
    await store.accept('endRun', { outcome: 'succeeded' });
    expect(call.value).toEqual({ ran: true, result: 'done' });
  });

  it('rejects with the error of the last attempt, which is not logged', async () => {
    const { store, grant, runs, call, warnings } = await retrying();
    await grant({}, 2);
    runs[1]!.fail('last');
    await store.accept('endRun', { outcome: 'failed' });
    expect([call.error, warnings.length, await store.pending()]).toEqual(['last', 1, []]);
  });

  it('rejects with its own error if another call takes the tick over', async () => {
    const { skip, call } = await retrying();
    await skip();
    expect(call.error).toBe(error);
  });
});

describe('a claim whose outcome is unknown', () => {
  const down = new LockUnavailableError('down');

  it('is given back as no attempt, and fails the call although attempts are left', async () => {
    const { store, call } = asking({ attempts: 2 });
    const claim = await store.next('claimTick');
    await claim.fail(down);
    await store.accept('endRun', { claim: claim.claim, outcome: undefined });
    expect([call.error, await store.pending()]).toEqual([down, []]);
  });

  it('is named by the claims that follow it, 16 at most', async () => {
    const { store, clock } = asking({}, { outageTimeout: Infinity });
    const owners: string[] = [];
    while (owners.length < 18) {
      // Less the repeats of the earlier ends.
      while ((await store.pending())[0] === 'endRun a') await store.accept('endRun');
      const call = await store.next('claimTick', { formerOwners: owners.slice(-16) });
      owners.push(call.claim.owner);
      await call.fail(down);
      await clock.advance(200);
    }
    expect(new Set(owners).size).toBe(18);
  });

  it('does not report the outcome of the claim that ran in its stead', async () => {
    const { store, clock, grant } = asking({}, { outageTimeout: 1000 });
    const lost = await store.next('claimTick');
    await lost.fail(down);
    await store.accept('endRun');
    await clock.advance(200);
    await grant();
    await clock.advance(1800);
    await store.next('endRun', { claim: lost.claim, outcome: undefined });
  });

  it.each([
    [{ type: 'granted', attempt: 1 }, true, ['endRun a']],
    [{ type: 'granted', attempt: 1 }, undefined, []],
    [{ type: 'skipped', reason: 'claimed' }, true, ['endRun a']],
  ])('after %j, with mayRunAgain %s, is followed by %j', async (answer, mayRunAgain, repeats) => {
    const { store, clock, answerClaim, runs } = asking();
    await answerClaim({ ...answer, mayRunAgain });
    runs[0]?.succeed();
    await store.accept('endRun');
    await clock.advance(2000);
    expect(await store.pending()).toEqual(repeats);
  });
});

it('inspecting a job does not register it', async () => {
  const { client, store } = setUpJobs();
  const inspection = track(client.getJob('a').inspect());
  const read = await store.next('read', { registration: undefined });
  await read.answer({ time: START, tick: START - 5, runs: [] });
  expect(inspection.value.lastTick).toEqual(new Date(START - 5));
});
