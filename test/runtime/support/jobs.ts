import type { JobRun } from 'nestjs-rlock/core';
import { ManualClock } from './manual-clock.js';
import { setUp } from './set-up.js';

/** The date when a test starts. */
export const START = new ManualClock().epochMs();

/** A client whose jobs' runs last until the test ends them. `aheadMs` is the store's lead. */
export function setUpJobs(options?: Parameters<typeof setUp>[0], aheadMs = 0) {
  const rig = setUp(options);
  const { store, clock } = rig;
  const startedAt = clock.now();
  const storeTime = () => START + aheadMs + clock.now() - startedAt;
  const runs: { run: JobRun; succeed(result?: unknown): void; fail(error: unknown): void }[] = [];

  /** Takes the oldest call, which must be a claim, and answers it with the store's time. */
  async function answerClaim(answer: object, expected?: object) {
    const call = await store.next('claimTick', expected);
    await call.answer({ time: storeTime(), ...answer });
    return call;
  }

  return {
    ...rig,
    runs,
    storeTime,
    answerClaim,
    work: (run: JobRun) => new Promise((succeed, fail) => runs.push({ run, succeed, fail })),
    /** Answers both steps of a claim. */
    grant: async (expected?: object, attempt = 1) => {
      const { claim } = await answerClaim({ type: 'reserved' }, { ...expected, step: 'reserve' });
      const granted = { type: 'granted', attempt, fencingToken: 7 };
      return answerClaim(granted, { ...expected, step: 'start', claim });
    },
    skip: (expected?: object, reason = 'claimed') =>
      answerClaim({ type: 'skipped', reason }, expected),
  };
}
