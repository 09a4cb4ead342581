import type { ClientSettings } from '../connect.js';

/**
 * The kinds that need one Redis or one store, which is all but `red`. `hot` is the crowded `HOT_LOCKS`, and
 * `batch` a job that locks several items in turn.
 */
export const FAMILY = [
  'reentrant',
  'hot',
  'fair',
  'fenced',
  'read-write',
  'multi',
  'permits',
  'semaphore',
  'latch',
  'limiter',
  'ticket',
  'leader',
  'job',
  'batch',
] as const;

export interface HotLock {
  readonly name: string;
  readonly kind: 'reentrant' | 'fenced' | 'limiter';
  /** In each worker. */
  readonly callers: number;
  readonly comesInBursts?: boolean;
}

export const HOT_LOCKS: readonly HotLock[] = [
  { name: 'hot:reentrant', kind: 'reentrant', callers: 8 },
  { name: 'hot:fenced', kind: 'fenced', callers: 8 },
  // A place passes in memory only while no other process waits.
  { name: 'hot:limiter', kind: 'limiter', callers: 12, comesInBursts: true },
];

const BATCH_ITEMS = 12;

export type Kind = (typeof FAMILY)[number] | 'red';

/**
 * The names in use now. A latch opens only once, and a killed holder never returns the permits of
 * a plain semaphore, so each round has new ones.
 */
export interface Stage {
  readonly semaphore: string;
  readonly isSemaphoreFair: boolean;
  readonly latch: string;
}

export interface Workload {
  readonly kinds: readonly Kind[];
  readonly namesPerKind: number;
}

/** What a worker runs in place of today's code and dependencies. */
export interface Versions {
  /** Where an earlier release has been built. */
  readonly releaseFolder?: string;
  readonly usesIoredis5?: boolean;
}

export interface WorkerSettings extends Workload, Versions {
  readonly name: string;
  readonly seed: string;
  readonly directory: string;
  readonly origin: string;
  readonly clients: readonly ClientSettings[];
  readonly stage: Stage;
  readonly broken: boolean;
}

/** What a seat adds the rest to. */
export interface SeatSettings extends Omit<WorkerSettings, 'name' | 'clients'> {
  readonly client: ClientSettings;
  readonly clientCount: number;
}

/** A worker sends it to the conductor, which offers it to the workers. */
export interface TicketOffer {
  readonly type: 'ticket';
  readonly name: string;
  readonly ticket: string;
  /** The hold that was detached. */
  readonly hold: string;
}

export type Order =
  | TicketOffer
  | { readonly type: 'stage'; readonly stage: Stage }
  /** Answered with `served`, once every caller has been served anew and every client probed. */
  | { readonly type: 'watch' }
  | { readonly type: 'tally' }
  | { readonly type: 'stop' }
  | { readonly type: 'close' }
  /** Closes the clients while the callers go on. It waits up to `withinMs` for a busy moment. */
  | { readonly type: 'shutDown'; readonly withinMs: number };

export type Reply =
  | TicketOffer
  | { readonly type: 'started' | 'served' | 'stopped' }
  /** The grants since the last tally. */
  | { readonly type: 'tally'; readonly grants: number };

export function namesOf(kind: Kind, { namesPerKind }: Workload): string[] {
  if (kind === 'hot') return HOT_LOCKS.map(({ name }) => name);
  const length = kind === 'batch' ? BATCH_ITEMS : namesPerKind;
  return Array.from({ length }, (_, index) => `${kind}:${index}`);
}
