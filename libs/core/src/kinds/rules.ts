import { LockUsageError } from '../model/errors.js';
import type { LockKind } from '../model/inspection.js';
import type { KindRules } from '../model/kind-rules.js';
import { longestLease } from '../model/numbers.js';
import type { Primitives } from '../model/store.js';

const reentrant: KindRules = {
  kind: 'reentrant',
  family: 'lock',
  admits: 'one',
  access: 'exclusive',
};

const fenced: KindRules = {
  ...reentrant,
  kind: 'fenced',
  strength: 2,
  reenter(name, _held, { fencingToken }) {
    if (fencingToken !== undefined) return;
    throw new LockUsageError(
      `Lock ${JSON.stringify(name)} is held by the calling scope with no fencing token. Make the outer lock fenced too.`,
    );
  },
};

const red: KindRules = { ...reentrant, kind: 'red', family: 'red' };

function readWriteSide(kind: 'read' | 'write'): KindRules {
  return {
    ...reentrant,
    kind,
    family: 'rw',
    // A reader inside a writer must not queue behind readers that wait for that writer.
    queueKey: (id, { owner, parentOwner }) => (parentOwner ? owner : `${kind} ${id}`),
    remainingLeaseMs: ({ holders }) => longestLease(holders.filter((it) => it.kind === kind)),
  };
}

function pool(kind: string): KindRules {
  // A request that fits must not wait behind one for more permits.
  const queueKey: KindRules['queueKey'] = (id, { permits }) => `${permits} ${id}`;
  return { kind, family: kind, admits: 'several', queueKey };
}

const fairQueueKey = (id: string): string => `fair ${id}`;

/** A row here gives a kind every `RLock` method, the decorators' `kind` and `forFeature`. */
const LOCKS: Readonly<Record<LockKind, KindRules>> = {
  reentrant,
  fair: { ...reentrant, kind: 'fair', strength: 1, queueKey: fairQueueKey },
  fenced,
  read: { ...readWriteSide('read'), access: 'shared', admits: 'all' },
  write: { ...readWriteSide('write'), strength: 1 },
  red,
  limiter: { kind: 'limiter', family: 'limiter', admits: 'several', access: 'exclusive' },
};

export const LOCK_KINDS = Object.keys(LOCKS) as readonly LockKind[];

export const RULES: Readonly<Record<keyof Primitives, KindRules>> = {
  ...LOCKS,
  redOnAllNodes: {
    ...red,
    strength: 1,
    // A queue of its own, so that a node that is down does not fail those who need a majority.
    queueKey: (id) => `all ${id}`,
    reenter: (_name, held) => (held === red ? 'stricter' : undefined),
  },
  /** A leader's term is a fenced lock that lasts. */
  leader: { ...fenced, kind: 'leader', isLongLived: true },
  job: { kind: 'job', family: 'job', admits: 'one', isLongLived: true },
  semaphore: pool('semaphore'),
  fairSemaphore: { ...pool('semaphore'), admits: 'inOrder', queueKey: fairQueueKey },
  permit: pool('permit'),
  fairPermit: { ...pool('permit'), admits: 'inOrder', queueKey: fairQueueKey },
  latch: { kind: 'latch', family: 'latch', admits: 'all' },
};
