import { LAST_RELEASE } from '#scripts/releases';
import type { CheckName } from './checker/check.js';
import { total, type Figures } from './checker/figures.js';
import { cluster } from './conductor/cluster.js';
import {
  forcedOpen,
  redLock,
  single,
  twemproxy,
  type Deployment,
} from './conductor/deployments.js';
import { managed, managedWithTwoPrimaries } from './conductor/managed.js';
import { postgres } from './conductor/postgres.js';
import { distantSentinels, sentinel, sentinelWithAppsClient } from './conductor/sentinel.js';
import type { ClientOptions } from './connect.js';
import { FAMILY, HOT_LOCKS, type Kind } from './worker/protocol.js';

export interface SetUp {
  readonly deploy: () => Promise<Deployment>;
  readonly kinds: readonly Kind[];
  readonly options?: ClientOptions;
  /** In each worker. Default 1. */
  readonly clients?: number;
  /** An earlier release, which every second worker runs. */
  readonly release?: string;
  /** Whether every second worker has ioredis 5, which reconnects in other ways than 6. */
  readonly usesIoredis5?: boolean;
  readonly broken?: boolean;
  /** The checks that have to fail. */
  readonly mustFail?: readonly CheckName[];
  /** The checks of what it does not promise. With neither list, it promises no violation. */
  readonly mayFail?: readonly CheckName[];
  /** What it is there to bring about. That depends on timing, so it plays on until it has. */
  readonly goal?: (figures: Figures) => boolean;
  /**
   * Its share of the long run, and how many names of each kind it has there. No caller ever rests,
   * so waits grow with the names, and a set-up whose grants cost more has fewer.
   */
  readonly long?: { readonly grants: number; readonly rounds: number; readonly names: number };
}

/** Longer than any failover, so that only a `waitTime` may end a wait. */
const outageTimeout = 60_000;

/** Only `failover-hole` sets `replicas` or `fencing`: the others test the defaults. */
export const SET_UPS = {
  // A grant of these kinds takes the least processor time, so they carry much of the long run.
  'plain-locks': {
    deploy: single,
    kinds: ['reentrant', 'fenced'],
    long: { grants: 1_000_000, rounds: 60, names: 32 },
  },
  single: {
    deploy: single,
    kinds: FAMILY,
    goal: ({ finishedInShutdown: { job = 0, leader = 0 } }) => job > 0 && leader > 0,
    long: { grants: 450_000, rounds: 22, names: 12 },
  },
  'sentinel-replicas': {
    deploy: sentinel,
    kinds: FAMILY,
    long: { grants: 300_000, rounds: 30, names: 4 },
  },
  'sentinel-own-client': {
    deploy: sentinelWithAppsClient,
    kinds: FAMILY,
    long: { grants: 250_000, rounds: 24, names: 4 },
  },
  'sentinel-clients': {
    deploy: distantSentinels,
    kinds: FAMILY,
    options: { outageTimeout },
    clients: 25,
    usesIoredis5: true,
    long: { grants: 50_000, rounds: 12, names: 3 },
  },
  'cluster-replicas': {
    deploy: () => cluster(1),
    kinds: FAMILY,
    options: { outageTimeout },
    long: { grants: 120_000, rounds: 28, names: 4 },
  },
  managed: {
    deploy: managed,
    kinds: FAMILY,
    long: { grants: 280_000, rounds: 36, names: 4 },
  },
  cluster: {
    deploy: () => cluster(0),
    kinds: FAMILY,
    long: { grants: 150_000, rounds: 18, names: 6 },
  },
  'rolling-deploy': {
    deploy: single,
    kinds: FAMILY,
    release: LAST_RELEASE,
    long: { grants: 250_000, rounds: 16, names: 6 },
  },
  twemproxy: {
    deploy: twemproxy,
    kinds: FAMILY,
    options: { wakeUp: 'poll' },
    long: { grants: 80_000, rounds: 18, names: 4 },
  },
  redlock: { deploy: redLock, kinds: ['red'], long: { grants: 70_000, rounds: 36, names: 48 } },
  postgres: { deploy: postgres, kinds: FAMILY, long: { grants: 80_000, rounds: 24, names: 3 } },
  'forced-open': {
    deploy: () => forcedOpen({ flushes: true }),
    kinds: ['hot'],
    mayFail: ['exclusion', 'updates'],
    goal: ({ passes, holdsAfterLoss }) =>
      // Each hot lock has been handed on in memory, except the fenced one, which never may be.
      HOT_LOCKS.every(({ name, kind }) =>
        kind === 'fenced' ? !(name in passes) : name in passes,
      ) && total(holdsAfterLoss) > 0,
    long: { grants: 100_000, rounds: 20, names: 1 },
  },
  broken: {
    deploy: () => forcedOpen({ flushes: false }),
    kinds: [
      'reentrant',
      'hot',
      'fair',
      'fenced',
      'semaphore',
      'limiter',
      'ticket',
      'leader',
      'job',
      'batch',
    ],
    // Its workers say that they give their tasks time to finish, as in every other set-up.
    options: { outageTimeout, shutdownTimeout: 0 },
    broken: true,
    mustFail: [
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
    ],
  },
  'failover-hole': {
    deploy: managedWithTwoPrimaries,
    kinds: ['reentrant', 'fenced'],
    options: { replicas: { count: 0 }, fencing: 'counter' },
    mustFail: ['exclusion', 'tokens', 'updates'],
  },
} as const satisfies Record<string, SetUp>;

export type SetUpName = keyof typeof SET_UPS;
