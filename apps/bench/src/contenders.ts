import type { Kind } from './worker/client.js';

export interface Contender {
  /** Its name for `--peers`. */
  readonly id: string;
  readonly label: string;
  /** A `java` peer has targets of its own. A floor or a baseline is a yardstick, and never wins. */
  readonly role: 'ours' | 'peer' | 'java' | 'floor' | 'baseline';
  /** Its file in worker/contenders, where that is not named after the id. */
  readonly adapter?: string;
  /** What it takes, where that is not the row's kind of lock. */
  readonly kind?: Kind;
  /** It keeps nobody out, so on a hot key it has only as many callers as may be inside. */
  readonly takesNoLock?: boolean;
  /** Set for a library that polls. */
  readonly defaultDelayMs?: number;
}

export const RLOCK: Contender = { id: 'rlock', label: 'nestjs-rlock', role: 'ours' };
export const DECORATOR: Contender = { id: 'decorator', label: '@DistributedLock', role: 'ours' };
export const SERVICE: Contender = { id: 'service', label: 'LockService', role: 'ours' };
export const CRON: Contender = { id: 'cron', label: '@DistributedCron', role: 'ours' };
export const LOCK_REQUEST: Contender = { id: 'lock-request', label: '@LockRequest', role: 'ours' };
export const LOCKED_HANDLER: Contender = { ...DECORATOR, adapter: 'locked-handler' };
export const OBSERVED: Contender = { id: 'observed', label: 'With a no-op observer', role: 'ours' };
export const UNCONFIRMED: Contender = {
  id: 'unconfirmed',
  label: 'replicas: { count: 0 }',
  role: 'ours',
};
export const PLAIN_LOCK: Contender = {
  id: 'plain',
  label: 'Our plain lock',
  role: 'ours',
  adapter: 'rlock',
  kind: {},
};
/** A baseline, because a row of kinds takes every other contender of ours for a decorator. */
export const PLAIN_SERVICE: Contender = { ...PLAIN_LOCK, role: 'baseline', adapter: 'service' };
export const PREVIOUS: Contender = {
  id: 'last-release',
  label: 'The last release',
  role: 'baseline',
};
export const PREVIOUS_SERVICE: Contender = { ...PREVIOUS, adapter: 'last-service' };

export const FLOOR: Contender = { id: 'floor', label: 'Floor (SET NX, delete)', role: 'floor' };
export const NO_LOCK: Contender = {
  ...FLOOR,
  label: 'Floor (no lock)',
  adapter: 'no-lock',
  takesNoLock: true,
};
export const POSTGRES_FLOOR: Contender = {
  ...FLOOR,
  label: 'Floor (INSERT, DELETE)',
  adapter: 'postgres-floor',
};
export const RELAY: Contender = { ...FLOOR, label: 'Floor (PUBLISH, SET)', adapter: 'relay' };
export const IOREDIS: Contender = { ...FLOOR, label: 'Floor (ioredis alone)' };
/** A baseline, so that targets and summaries stay with the floor that any layout could reach. */
export const HASH_FLOOR: Contender = {
  id: 'hash-floor',
  label: "Floor on Redisson's layout",
  role: 'baseline',
};
export const HASH_RELAY: Contender = { ...HASH_FLOOR, adapter: 'hash-relay' };
export const TOKEN_FLOOR: Contender = {
  id: 'token-floor',
  label: 'Floor with a token (INCR)',
  role: 'baseline',
  takesNoLock: true,
};

export const REDIS_SEMAPHORE: Contender = {
  id: 'redis-semaphore',
  label: 'redis-semaphore',
  role: 'peer',
  defaultDelayMs: 10,
};
export const VERROU: Contender = {
  id: 'verrou',
  label: '@verrou/core',
  role: 'peer',
  defaultDelayMs: 250,
};
export const VERROU_POSTGRES: Contender = { ...VERROU, adapter: 'verrou-postgres' };
export const SESAMECARE: Contender = {
  id: 'sesamecare',
  label: '@sesamecare-oss/redlock',
  role: 'peer',
  defaultDelayMs: 200,
};
export const NODE_REDISSON: Contender = {
  id: 'node-redisson',
  label: 'node-redisson',
  role: 'peer',
};
/** Each label is the name of the package. */
export const NODE_PEERS: readonly Contender[] = [
  REDIS_SEMAPHORE,
  SESAMECARE,
  { id: 'redlock-universal', label: 'redlock-universal', role: 'peer', defaultDelayMs: 100 },
  VERROU,
  NODE_REDISSON,
];

export const REDISSON: Contender = { id: 'redisson', label: 'Redisson (Java)', role: 'java' };

export const PEER_IDS = [
  ...NODE_PEERS,
  REDISSON,
  FLOOR,
  HASH_FLOOR,
  TOKEN_FLOOR,
  PLAIN_SERVICE,
  PREVIOUS,
].map(({ id }) => id);
