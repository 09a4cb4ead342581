import type { JobOverlap } from './jobs.js';
import type { LockStore } from './lock-store.js';
import type { LockLogger } from './logger.js';
import type { RedisSource } from './options.js';

/** `LockClientOptions` once checked, with every default filled in. */
export interface Settings {
  /** Exactly one of `redis` and `store` is set. */
  readonly redis: RedisSource | undefined;
  readonly store: LockStore | undefined;
  readonly nodes: readonly RedisSource[];
  readonly prefix: string;
  readonly watchdogMs: number;
  readonly defaultWaitMs: number;
  /** 0 if the watchdog renews. */
  readonly defaultLeaseMs: number;
  readonly defaultOutageMs: number;
  readonly defaultReentrant: boolean | undefined;
  readonly fencing: 'clock' | 'counter';
  readonly eviction: 'refuse' | 'ignore';
  readonly deadlocks: 'auto' | 'report' | 'break' | 'off';
  readonly handoff: 'local' | 'confirmed';
  readonly commandTimeoutMs: number;
  readonly shutdownTimeoutMs: number;
  readonly longHoldMs: number;
  /** Nothing if they are to be found out. */
  readonly replicas: { readonly count: number; readonly timeoutMs: number } | undefined;
  readonly polls: boolean;
  /** Never throws. */
  readonly logger: LockLogger;
}

/** `AcquireOptions` once checked, with every default filled in. */
export interface ResolvedOptions {
  readonly waitMs: number;
  readonly outageMs: number;
  /** 0 if the watchdog renews. */
  readonly leaseMs: number;
  /** The renewed lease, if it is not the client's. */
  readonly watchdogMs: number | undefined;
  readonly holdAtLeastMs: number;
  readonly onLost: 'throw' | 'return';
  readonly releaseOnError: boolean;
  /** Nothing if it depends on whether the holder awaits the call. */
  readonly reentrant: boolean | undefined;
  readonly permits: number;
  readonly signal: AbortSignal | undefined;
  readonly label: string | undefined;
  /** Hears how each of its attempts has ended. */
  readonly afterAttempt?: (outcome: 'granted' | 'refused' | 'failed') => void;
  /** It ends its own wait at a shutdown, by its `signal`, so closing does not reject it early. */
  readonly endsOwnWait?: boolean;
}

/** `JobOptions` once checked, with every default filled in. */
export interface ResolvedJobOptions {
  readonly overlap: JobOverlap;
  readonly attempts: number;
  readonly catchUp: boolean | undefined;
  readonly timeoutMs: number | undefined;
  readonly leaseMs: number;
}
