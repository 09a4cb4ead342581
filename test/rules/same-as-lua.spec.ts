import { beforeAll, expect, it } from 'vitest';
import { IS_FULL_RUN } from '#scripts/full-run';
import { engineOf, MAX_LATENESS_MS } from '../../libs/core/src/internal.js';
import { useRedis } from '../support/use-redis.js';
import {
  counter,
  exclusive,
  fair,
  fairBesideReentrant,
  job,
  limiter,
  mixedKinds,
  type Move,
  readWrite,
  recordedWaits,
} from './histories.js';
import { type Tally, Trial } from './trial.js';
import { setTime, useVirtualTime } from './virtual-time.js';

const SEEDS = Number(process.env.RULE_SEEDS ?? (IS_FULL_RUN ? 400 : 40));
const MOVES = 80;

const redis = useRedis();
beforeAll(useVirtualTime);

/** Gives a function that starts a history on an empty Redis. */
async function connect(tally: Tally = {}) {
  await setTime(redis.admin, 0);
  const clients = { clock: redis.client(), counter: redis.client({ fencing: 'counter' }) };
  await Promise.all(Object.values(clients).map((it) => it.ping()));
  return async (seed: number) => {
    const fencing = seed % 2 ? 'clock' : 'counter';
    await redis.admin.flushall();
    const trial = new Trial(seed, engineOf(clients[fencing]).store, redis.admin, fencing, tally);
    await trial.pass(0);
    return trial;
  };
}

const both = (call: string) => [`${call} true`, `${call} false`];
const granting = (kind: string) => both(`${kind}.attempt`);
const leasing = (kind: string) => [...granting(kind), ...both(`${kind}.release`)];
const ticks = ['reserved', 'granted', 'early', 'standby', 'queued', 'skipped'];

/** Each with the answers that its histories must bring about, so that none of them is idle. */
const HISTORIES: [string, (trial: Trial) => Move[], string[]][] = [
  ['reentrant and fenced locks', exclusive, [...leasing('reentrant'), ...leasing('fenced')]],
  ['a fair lock', fair('fair'), leasing('fair')],
  [
    'a fair lock beside a reentrant one',
    fairBesideReentrant,
    [...leasing('fair'), ...leasing('reentrant')],
  ],
  ['a read-write lock', readWrite, [...leasing('read'), ...leasing('write')]],
  ['a limiter', limiter, leasing('limiter')],
  ['a semaphore', counter('semaphore'), leasing('semaphore')],
  ['a fair semaphore', fair('fairSemaphore'), granting('fairSemaphore')],
  ['expiring permits', counter('permit'), leasing('permit')],
  ['fair expiring permits', fair('fairPermit'), leasing('fairPermit')],
  ['a latch', counter('latch'), granting('latch')],
  ['a job', job, [...ticks.map((it) => `job.claimTick ${it}`), ...both('job.endRun')]],
  ['the waits of the deadlock detector', recordedWaits, ['exchangeWaits']],
  [
    'kinds that share a name',
    mixedKinds,
    ['read.attempt LOCK_USAGE', 'semaphore.trySet LOCK_USAGE'],
  ],
];

it.each(HISTORIES)(
  'gives the answers of the Lua for %s',
  { timeout: SEEDS * 1500 },
  async (_, movesOf, expected) => {
    const tally: Tally = {};
    const start = await connect(tally);
    for (let seed = 0; seed < SEEDS; seed++) {
      const trial = await start(seed);
      const moves = movesOf(trial);
      for (let left = MOVES; left > 0; left--) await trial.random.pick(moves)();
    }
    for (const answer of expected) expect(tally[answer], answer).toBeGreaterThanOrEqual(5);
  },
);

it('gives plain permits back once, though the release is repeated a minute later', async () => {
  const trial = await (await connect())(0);
  const claim = trial.claim('A', { leaseMs: Infinity });
  await trial.call('semaphore', 'trySet', 1, 'A:0');
  await trial.call('semaphore', 'attempt', claim, 'none');
  await trial.call('semaphore', 'release', claim);
  await trial.pass(MAX_LATENESS_MS + 3000);
  await trial.call('semaphore', 'release', claim);
  expect(await trial.call('semaphore', 'count')).toBe(1);
});

it('grants a caller with a limit of 5, beside one holder and a waiter whose limit is 1', async () => {
  const trial = await (await connect())(0);
  const attempt = async (client: string, limit: number, mode: string) => {
    const backlog = { waitedMs: 0, count: 1 };
    await trial.pass(1);
    return (await trial.call(['limiter', limit], 'attempt', trial.claim(client), mode, backlog))
      .granted;
  };
  const answers = [
    await attempt('A', 1, 'none'),
    await attempt('B', 1, 'polling'),
    await attempt('C', 5, 'none'),
  ];
  expect(answers).toEqual([true, false, true]);
});
