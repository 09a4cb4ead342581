import type { Cluster, Redis, RedisOptions } from 'ioredis';
import type { LockStore } from './lock-store.js';
import type { LockLogger } from './logger.js';

/** A whole number, or its digits as the environment gives them (`"5000"`). */
export type Numeric = number | string;

/** Milliseconds (`5000` or `"5000"`), or a time with a unit: `'500ms'`, `'30s'`, `'5m'`, `'2h'`, `'1d'`. */
export type Duration = number | string;

/** A URL, ioredis options (Sentinel too), or your own client, which is never closed or changed. */
export type RedisSource =
  | string
  | RedisOptions
  | Redis
  | Cluster
  // A client of iovalkey, or of another version of ioredis.
  | {
      readonly status: string;
      readonly isCluster: boolean;
      sendCommand(...args: never[]): unknown;
    };

/** The settings of one client. */
export interface LockClientOptions {
  /** The Redis that keeps the locks. Give exactly one of `redis` and `store`. */
  redis?: RedisSource;
  /** What keeps the locks in place of Redis: `memoryStore()`, `postgresStore()` or your own. */
  store?: LockStore;
  /**
   * Put before every lock name. Without one, a lock's name is its Redis key.
   * @default ''
   */
  prefix?: string;
  /**
   * The lease of a lock that is renewed. It is renewed every third of this time, and a crashed
   * holder blocks others for this long at most.
   * @default '30s'
   */
  watchdogTimeout?: Duration;
  /**
   * For calls that do not give these options themselves.
   * @default no wait, a renewed lease, and re-entry for calls that the holder awaits
   */
  defaults?: { waitTime?: Duration; leaseTime?: Duration; reentrant?: boolean };
  /**
   * How long Redis may take to answer a command before it counts as unavailable.
   * @default '3s'
   */
  commandTimeout?: Duration;
  /**
   * How long a caller keeps waiting while Redis is unavailable, within its `waitTime`.
   * @default 0
   */
  outageTimeout?: Duration;
  /**
   * Where fencing tokens come from. With `'clock'` a token follows Redis's time in microseconds,
   * so it still rises after Redis has lost its data, and needs a 64-bit column. `'counter'` gives
   * 1, 2, 3 and so on, and starts again from 1 after such a loss.
   * @default 'clock'
   */
  fencing?: 'clock' | 'counter';
  /**
   * What to do on a Redis that evicts keys and is nearly full. `'refuse'` grants nothing there.
   * `'ignore'` goes on, and a held lock that is evicted then has two holders.
   * @default 'refuse'
   */
  eviction?: 'refuse' | 'ignore';
  /**
   * What to do when calls wait for each other's locks. `'report'` logs it, and `'break'` also
   * rejects one of them. `'auto'` rejects one only if the calls would otherwise wait for ever.
   * @default 'auto'
   */
  deadlocks?: 'auto' | 'report' | 'break' | 'off';
  /**
   * How a busy reentrant lock or limiter passes between callers in one process.
   * With `'local'` the next caller enters at once, if Redis confirmed the lock in the last 5 ms.
   * With `'confirmed'` each one asks Redis.
   * @default 'local'
   */
  handoff?: 'local' | 'confirmed';
  /**
   * How long closing waits for holders, runs of jobs and leaders' work to finish.
   * @default '10s'
   */
  shutdownTimeout?: Duration;
  /**
   * A grant or renewal counts only once `count` replicas have it, and fails after `timeout`, which
   * defaults to 1 s. With a `count` of 0 the primary's answer is enough, and a failover can let a
   * second holder in.
   * @default every replica that the primary has, found out while the client runs
   */
  replicas?: { count: Numeric; timeout?: Duration };
  /** Independent Redis servers for `getRedLock`. */
  nodes?: readonly RedisSource[];
  /**
   * How a waiter learns of a release: by a message from Redis, or by asking again and again.
   * @default 'pubsub'
   */
  wakeUp?: 'pubsub' | 'poll';
  /**
   * A renewed lock that is held for this long is logged, once. `Infinity` turns that off.
   * @default '1m'
   */
  longHoldWarning?: Duration;
  /**
   * Gets warnings of lost locks, long holds, failed releases and unsafe server settings.
   * @default Nest's `Logger`, or `console` without Nest
   */
  logger?: LockLogger;
}

/** How a call waits. */
export interface WaitOptions {
  /**
   * How long to wait if it is busy. 0 tries once, and `Infinity` is allowed.
   * @default 0, or no limit for `lock()`, `acquire()` and `await()`
   */
  waitTime?: Duration;
  /** Cancels the wait, which then rejects with the signal's reason. It does not release a lock. */
  signal?: AbortSignal;
  /**
   * How long to keep waiting while Redis is unavailable.
   * @default the module's `outageTimeout`
   */
  outageTimeout?: Duration;
}

/** How long Redis keeps a lock for its holder. */
export interface LeaseOptions {
  /**
   * A fixed lease, which is never renewed. 0 or -1 asks for a renewed one.
   * @default the client's `defaults.leaseTime`, or a renewed lease
   */
  leaseTime?: Duration;
  /**
   * The renewed lease of this call. It cannot be given together with `leaseTime`.
   * @default the module's `watchdogTimeout`
   */
  watchdogTimeout?: Duration;
  /** Names the call site in `inspect()` and in telemetry. Keep ids out of it. */
  label?: string;
}

/** The options of `lock()` and `tryLock()`. */
export interface AcquireOptions extends WaitOptions, LeaseOptions {
  /**
   * Whether a call may enter a lock that its caller holds already. Set `true` only for a call that
   * the holder awaits through a library that hides it, such as Knex or p-limit.
   * @default the module's `defaults.reentrant`, or only while the holder is seen to await the call
   */
  reentrant?: boolean;
  /**
   * Keeps others out for this long after the grant, even if the lock is released sooner.
   * @default 0
   */
  holdAtLeast?: Duration;
}

/** What happens when the lock is lost during the work. */
export interface LossOptions {
  /**
   * If the work finishes although the lock was lost, `'throw'` rejects with `LockLostError`.
   * `'return'` logs the loss and gives the result, so that a queue does not run the work again.
   * @default 'throw'
   */
  onLost?: 'throw' | 'return';
}

/** The options of `withLock()`. */
export interface WithLockOptions extends AcquireOptions, LossOptions {
  /**
   * With `holdAtLeast`: work that throws frees the lock at once, so that it can be tried again.
   * @default false
   */
  releaseOnError?: boolean;
}

/** The options of `handle.detach()`. */
export interface DetachOptions {
  /** How long the lock is kept for the ticket. Nothing renews it until the ticket is adopted. */
  leaseTime: Duration;
}

/** How many permits a call takes or gives back. */
export interface PermitCount {
  /**
   * A whole number of permits.
   * @default 1
   */
  permits?: Numeric;
}

/** The options of a call that takes expiring permits. */
export interface PermitOptions extends PermitCount, WaitOptions, LeaseOptions {}

/** The options of `getSemaphore()` and `getPermitExpirableSemaphore()`. */
export interface SemaphoreOptions {
  /**
   * Serves requests in arrival order across processes, so that small ones cannot overtake a large one.
   * @default false
   */
  fair?: boolean;
}

/** The options of `getRedLock()`. */
export interface RedLockOptions {
  /**
   * How many of the `nodes` must agree.
   * @default 'majority'
   */
  quorum?: 'majority' | 'all';
}
