import type { ClientSettings } from '../connect.js';

/** The kinds that need one Redis. The other kind is `red`. */
export const FAMILY = [
  'reentrant',
  'fair',
  'fenced',
  'read-write',
  'multi',
  'permits',
  'semaphore',
  'latch',
] as const;

export type Kind = (typeof FAMILY)[number] | 'red';

/**
 * The names in use now. A latch opens only once, and a killed holder never returns the permits of
 * a plain semaphore, so each round has new ones.
 */
export interface Stage {
  readonly semaphore: string;
  readonly latch: string;
}

export interface Workload {
  readonly kinds: readonly Kind[];
  readonly namesPerKind: number;
}

export interface WorkerSettings extends Workload {
  readonly name: string;
  readonly seed: string;
  readonly directory: string;
  readonly origin: string;
  readonly client: ClientSettings;
  readonly stage: Stage;
  readonly broken: boolean;
}

export type Order =
  | { readonly type: 'stage'; readonly stage: Stage }
  /** Answered with `served`, once every caller has been served anew. */
  | { readonly type: 'watch' }
  | { readonly type: 'tally' }
  | { readonly type: 'stop' }
  | { readonly type: 'close' };

export type Reply =
  | { readonly type: 'started' | 'served' | 'stopped' }
  /** The grants since the last tally. */
  | { readonly type: 'tally'; readonly grants: number };

export function namesOf(kind: Kind, { namesPerKind }: Workload): string[] {
  // All the multi-locks share one pool, where a larger crowd only forms a longer convoy.
  const length = kind === 'multi' ? Math.min(namesPerKind, 2) : namesPerKind;
  return Array.from({ length }, (_, index) => `${kind}:${index}`);
}
