import type { CheckName } from './checker/check.js';
import { cluster, redLock, sentinel, single, type Deployment } from './conductor/deployments.js';
import { FAMILY, type Kind } from './worker/protocol.js';

export interface SetUp {
  readonly deploy: () => Promise<Deployment>;
  readonly kinds: readonly Kind[];
  /** Always every replica that a primary has: with fewer, one that lacks a grant may be promoted. */
  readonly replicas?: number;
  readonly broken?: boolean;
  /** The checks that have to fail. Absent where no violation is promised. */
  readonly mustFail?: readonly CheckName[];
  /** Its share of the long run. */
  readonly long?: { readonly grants: number; readonly rounds: number };
}

/** The longest comes first, so that the others run beside it. */
export const SET_UPS = {
  single: { deploy: single, kinds: FAMILY, long: { grants: 720_000, rounds: 40 } },
  'sentinel-replicas': {
    deploy: sentinel,
    kinds: FAMILY,
    replicas: 2,
    long: { grants: 80_000, rounds: 12 },
  },
  'cluster-replicas': {
    deploy: () => cluster(1),
    kinds: FAMILY,
    replicas: 1,
    long: { grants: 50_000, rounds: 10 },
  },
  cluster: { deploy: () => cluster(0), kinds: FAMILY, long: { grants: 120_000, rounds: 20 } },
  redlock: { deploy: redLock, kinds: ['red'], long: { grants: 30_000, rounds: 18 } },
  broken: {
    deploy: single,
    kinds: ['reentrant', 'fair', 'fenced', 'semaphore'],
    broken: true,
    mustFail: ['exclusion', 'tokens', 'updates', 'counts', 'progress', 'leaks', 'errors'],
  },
  'failover-hole': {
    deploy: sentinel,
    kinds: ['reentrant', 'fenced'],
    mustFail: ['exclusion', 'tokens', 'updates'],
  },
} as const satisfies Record<string, SetUp>;

export type SetUpName = keyof typeof SET_UPS;
