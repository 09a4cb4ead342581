import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it, type TestContext, vi } from 'vitest';
import { IS_FULL_RUN } from '#scripts/full-run';
import { readArguments } from '../../apps/fault-run/src/arguments.js';
import { check, readHistory, type Violation } from '../../apps/fault-run/src/checker/check.js';
import { total } from '../../apps/fault-run/src/checker/figures.js';
import { FAULTS_A_ROUND } from '../../apps/fault-run/src/conductor/conductor.js';
import { describeViolations } from '../../apps/fault-run/src/report.js';
import { run, shortcomings } from '../../apps/fault-run/src/run.js';
import { SET_UPS, type SetUp, type SetUpName } from '../../apps/fault-run/src/set-ups.js';
import { lacks } from '../support/real-proxies.js';

const root = mkdtempSync(join(tmpdir(), 'rlock-faults-'));
afterAll(() => rmSync(root, { recursive: true }));

async function verdictOf(name: SetUpName) {
  const directory = mkdtempSync(join(root, name));
  // The same run as `npm run faults -- --seed 1`.
  await run(SET_UPS[name], { seed: `1/${name}`, directory, deadline: performance.now() + 400_000 });
  return check(readHistory(directory));
}

const EVERYWHERE = [
  'killed worker',
  'orderly shutdown',
  'frozen worker',
  'lost replies',
  'cut link',
  'silent link',
  'dropped connections',
];
const ON_REDIS = [...EVERYWHERE, 'SCRIPT FLUSH', 'full memory'];
const ON_POSTGRES = [...EVERYWHERE, 'terminated backends', 'locked table'];
const FAMILY = [
  'reentrant',
  'fair',
  'fenced',
  'read-write',
  'multi',
  'permits',
  'semaphore',
  'hot',
  'limiter',
  'ticket',
  'leader',
  'job',
  'batch',
];

const PLANNED = ['planned failover', 'planned failover with lag'];

type Promised = [name: SetUpName, kinds: string[], serverFaults: string[]];

async function findsNoViolation(
  [name, kinds, serverFaults]: Promised,
  { expect, skip }: TestContext,
) {
  skip(name === 'twemproxy' && lacks('nutcracker'));
  const verdict = await verdictOf(name);
  const { grants, faults, updates, reentries, countDowns, adoptions } = verdict.figures;

  expect(describeViolations(verdict, 3)).toBe('');
  expect(Object.keys(grants).sort()).toEqual(kinds.toSorted());
  const common = name === 'postgres' ? ON_POSTGRES : ON_REDIS;
  expect(Object.keys(faults).sort()).toEqual([...common, ...serverFaults].sort());
  expect(Math.min(updates, reentries)).toBeGreaterThan(0);
  expect(Object.keys(verdict.figures.unawaitedCalls).sort()).toEqual([
    'awaited late',
    'served afterwards',
  ]);
  expect(shortcomings(SET_UPS[name], verdict)).toEqual([]);
  expect(Math.min(countDowns, adoptions) > 0).toBe(name !== 'redlock');
}

// Pairs, because a failover leaves the processors idle.
vi.setConfig({ maxConcurrency: 2 });

const SLOW = { timeout: 600_000 };

describe('a short run', SLOW, () => {
  // Alone. Each grant here also waits for the replicas or the disk, and without enough processor time the
  // queue of multi-locks alone is longer than the bound on progress.
  it.for<Promised>([
    [
      'sentinel-replicas',
      FAMILY,
      [...PLANNED, 'crash with lag', 'restarted replica', 'frozen replica'],
    ],
    ['postgres', FAMILY, ['crash and restart', 'frozen server']],
  ])('finds no violation in %s', findsNoViolation);

  it.concurrent.for<Promised>([['single', FAMILY, ['frozen server']]])(
    'finds no violation in %s',
    findsNoViolation,
  );

  it.concurrent('catches a lock that is broken on purpose in many ways', async ({ expect }) => {
    const verdict = await verdictOf('broken');

    expect(new Set(verdict.violations.map(({ check }) => check))).toEqual(
      new Set([
        'exclusion',
        'tokens',
        'updates',
        'counts',
        'ticks',
        'tickets',
        'losses',
        'shutdowns',
        'progress',
        'clients',
        'outages',
        'leaks',
        'errors',
      ]),
    );
    const overlaps = verdict.violations.filter(({ check }) => check === 'exclusion');
    for (const name of ['leader:', 'limiter:', 'job:']) {
      expect(
        overlaps.some(({ message }) => message.includes(name)),
        name,
      ).toBe(true);
    }
    const isBesideItsHolder = ({ entries }: Violation) => {
      const grants = entries.filter((entry) => entry.type === 'granted');
      return grants.some(({ startedBy }) => grants.some(({ hold }) => hold === startedBy));
    };
    expect(overlaps.some(isBesideItsHolder)).toBe(true);
    expect(shortcomings(SET_UPS.single, verdict)).toEqual(['violations were found']);
  });
});

// The workers meet the same faults as above, on other servers or with other options.
if (IS_FULL_RUN) describe('a short run of the other set-ups', SLOW, otherSetUps);

function otherSetUps() {
  // One at a time, since these too wait for replicas.
  it.for<Promised>([
    ['sentinel-own-client', FAMILY, [...PLANNED, 'unheard failover', 'crash with lag']],
    ['sentinel-clients', FAMILY, ['planned failover', 'crash with replication cut']],
    [
      'cluster-replicas',
      FAMILY,
      [
        'planned failover',
        'forced failover with lag',
        'crash with lag',
        'crash with replication cut',
        'failover after a freeze',
        'restarted replica',
        'resharding',
      ],
    ],
    [
      'managed',
      FAMILY,
      [
        ...PLANNED,
        'planned failover after a long lag',
        'failover with two primaries',
        'crash with lag',
        'restarted replica',
      ],
    ],
  ])('finds no violation in %s', findsNoViolation);

  it.concurrent.for<Promised>([
    ['cluster', FAMILY, ['resharding', 'frozen server']],
    ['rolling-deploy', FAMILY, ['frozen server']],
    ['twemproxy', FAMILY, ['frozen server']],
    ['redlock', ['red'], ['node down', 'frozen server']],
  ])('finds no violation in %s', findsNoViolation);

  it.concurrent('tells everyone who ran after a hot lock was forced open', async ({ expect }) => {
    const verdict = await verdictOf('forced-open');
    const { faults, passes, holdsAfterLoss } = verdict.figures;

    expect(shortcomings(SET_UPS['forced-open'], verdict), describeViolations(verdict, 3)).toEqual(
      [],
    );
    expect(Object.keys(faults).sort()).toEqual([...ON_REDIS, 'forced unlock', 'FLUSHALL'].sort());
    expect(Object.keys(passes).sort()).toEqual(['hot:limiter', 'hot:reentrant']);
    expect(total(holdsAfterLoss)).toBeGreaterThan(0);
  });

  it.concurrent('catches a second holder when confirmation is off', async ({ expect }) => {
    const { violations } = await verdictOf('failover-hole');

    expect(new Set(violations.map(({ check }) => check))).toEqual(
      new Set(['exclusion', 'tokens', 'updates']),
    );
  });
}

describe('the command', () => {
  const empty = check({
    entries: [{ at: 0, by: 'conductor', type: 'swept', leftovers: [] }],
    updates: new Map(),
  });

  it('fails a run that did nothing', () => {
    expect(shortcomings(SET_UPS.single, empty)).toEqual([expect.stringContaining('time ran out')]);
  });

  it('excuses only the checks of what a set-up does not promise', () => {
    const problemsWith = (check: 'exclusion' | 'tokens') =>
      shortcomings(SET_UPS['forced-open'], {
        ...empty,
        violations: [{ check, message: '', entries: [] }],
      });

    expect(problemsWith('tokens')).toContain('violations were found');
    expect(problemsWith('exclusion')).not.toContain('violations were found');
  });

  it('excuses nothing but a forced opening, and sets no option that makes a failover safer', () => {
    const namesWhere = (test: (setUp: SetUp) => unknown) =>
      Object.entries(SET_UPS).flatMap(([name, setUp]) => (test(setUp) ? [name] : []));

    expect(namesWhere(({ mayFail }) => mayFail)).toEqual(['forced-open']);
    expect(namesWhere(({ options }) => options?.replicas ?? options?.fencing)).toEqual([
      'failover-hole',
    ]);
  });

  it('fails a run that missed what it has to catch', () => {
    expect(shortcomings(SET_UPS['failover-hole'], empty)).toContain(
      'the exclusion check found nothing',
    );
  });

  it('asks 3 million grants and 1,500 faults of the long run', () => {
    const setUps = readArguments(['--long']).names.map((name): SetUp => SET_UPS[name]);
    const quotas = setUps.filter(({ mayFail }) => !mayFail).map(({ long }) => long!);
    const sum = (counts: number[]) => counts.reduce((a, b) => a + b);

    expect(sum(quotas.map(({ grants }) => grants))).toBeGreaterThanOrEqual(3_000_000);
    expect(sum(quotas.map(({ rounds }) => rounds * FAULTS_A_ROUND))).toBeGreaterThanOrEqual(1500);
  });

  it.each([
    [['sentinal'], 'There is no set-up "sentinal"'],
    [['constructor'], 'There is no set-up'],
    [['--minutes', 'soon'], '--minutes must be'],
    [['--minutes', '241'], 'at most 240'],
    [['--lnog'], '--lnog'],
  ])('refuses %j', (args, message) => {
    expect(() => readArguments(args)).toThrow(message);
  });
});
