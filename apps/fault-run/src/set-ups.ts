import { LAST_RELEASE } from '#scripts/releases';
import type { CheckName } from './checker/check.js';
import { total, type Figures } from './checker/figures.js';
import {
  cluster,
  distantSentinels,
  forcedOpen,
  redLock,
  sentinel,
  single,
  twemproxy,
  type Deployment,
} from './conductor/deployments.js';
import type { ClientOptions } from './connect.js';
import { FAMILY, type Kind } from './worker/protocol.js';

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

/** The longest comes first, so that the others run beside it. */
export const SET_UPS = {
  // A grant of these kinds takes the least processor time, so they carry much of the long run.
  'plain-locks': {
    deploy: single,
    kinds: ['reentrant', 'fenced'],
    long: { grants: 1_750_000, rounds: 70, names: 32 },
  },
  single: {
    deploy: single,
    kinds: FAMILY,
    long: { grants: 550_000, rounds: 50, names: 12 },
  },
  'sentinel-replicas': {
    deploy: sentinel,
    kinds: FAMILY,
    options: { replicas: 2 },
    long: { grants: 50_000, rounds: 14, names: 4 },
  },
  'sentinel-clients': {
    deploy: distantSentinels,
    kinds: FAMILY,
    options: { replicas: 2, outageTimeout },
    clients: 25,
    usesIoredis5: true,
    long: { grants: 20_000, rounds: 12, names: 3 },
  },
  'cluster-replicas': {
    deploy: () => cluster(1),
    kinds: FAMILY,
    options: { replicas: 1, outageTimeout },
    long: { grants: 40_000, rounds: 14, names: 4 },
  },
  cluster: {
    deploy: () => cluster(0),
    kinds: FAMILY,
    long: { grants: 250_000, rounds: 40, names: 6 },
  },
  'rolling-deploy': {
    deploy: single,
    kinds: FAMILY,
    release: LAST_RELEASE,
    long: { grants: 200_000, rounds: 30, names: 6 },
  },
  twemproxy: {
    deploy: twemproxy,
    kinds: FAMILY,
    options: { wakeUp: 'poll' },
    long: { grants: 80_000, rounds: 30, names: 4 },
  },
  redlock: { deploy: redLock, kinds: ['red'], long: { grants: 60_000, rounds: 40, names: 48 } },
  'forced-open': {
    deploy: () => forcedOpen({ flushes: true }),
    kinds: ['hot'],
    mayFail: ['exclusion', 'updates'],
    goal: ({ passes, holdsAfterLoss }) => passes > 0 && total(holdsAfterLoss) > 0,
    long: { grants: 100_000, rounds: 20, names: 1 },
  },
  'clock-tokens': {
    deploy: distantSentinels,
    kinds: ['fenced'],
    options: { fencing: 'clock' },
    mayFail: ['exclusion', 'updates'],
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
    ],
    options: { outageTimeout },
    broken: true,
    mustFail: [
      'exclusion',
      'tokens',
      'updates',
      'counts',
      'ticks',
      'tickets',
      'losses',
      'progress',
      'clients',
      'outages',
      'leaks',
      'errors',
    ],
  },
  'failover-hole': {
    deploy: sentinel,
    kinds: ['reentrant', 'fenced'],
    mustFail: ['exclusion', 'tokens', 'updates'],
  },
} as const satisfies Record<string, SetUp>;

export type SetUpName = keyof typeof SET_UPS;
