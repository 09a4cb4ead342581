/** What a hold takes of one name: all of it, a reader's share, or a number of permits. */
export interface Claim {
  readonly name: string;
  readonly share: 'exclusive' | 'read' | number;
  /** Of a limiter, whose callers bring it. */
  readonly limit?: number;
}

/** One attempt at one tick of a job. */
export interface TickAttempt {
  readonly tick: number;
  readonly attempt: number;
  /** How many the job allows. */
  readonly attempts: number;
}

/** What a hold came from, where that is not just a call for a lock. */
export interface Origin {
  /** The hold whose ticket it adopted. */
  readonly adopted?: string;
  /** The hold that passed it the lock in memory, and a time just before that one left. */
  readonly passed?: { readonly from: string; readonly at: number };
  /** When its caller asked. Recorded only on the hot locks. */
  readonly askedAt?: number;
  readonly run?: TickAttempt;
  /** The hold in whose scope it was asked for, and which did not await it at first. */
  readonly startedBy?: string;
  /** It is work that a shutdown must wait for, and a `finished` entry follows. */
  readonly task?: 'job' | 'leader';
}

/** How every worker was when a lock was forced open. */
export type WorkerCondition = 'running' | 'frozen' | 'behind a silent link';

export interface Leftover {
  readonly type: 'key' | 'channel' | 'row';
  readonly name: string;
  /** Of a key or row. -1 if it has no expiry. */
  readonly ttlMs?: number;
  /** Of a key: whether its server has replicas. */
  readonly hasReplicas?: boolean;
  /** Of a row: the fields of its record that have something that has not lapsed. */
  readonly fields?: readonly string[];
}

type HoldFact =
  | (Origin & {
      readonly type: 'granted';
      readonly hold: string;
      readonly caller: string;
      readonly claims: readonly Claim[];
      /** The hold that was awaiting this call. */
      readonly parent?: string;
      readonly token?: number;
      /** As in a `held` entry of the same time. */
      readonly held?: boolean;
    })
  /** `isHeld` was true after the entry's time was read. */
  | { readonly type: 'held'; readonly hold: string }
  /** The same as `held`, seen after the hold's update had reached the store. */
  | { readonly type: 'updated'; readonly hold: string }
  /** Its `unlock` resolved, which says that it was never lost. Recorded only on the hot locks. */
  | { readonly type: 'released'; readonly hold: string }
  /** A task has ended, and has done all its work unless `error`. */
  | { readonly type: 'finished'; readonly hold: string; readonly error?: string }
  /** The lock is kept for a ticket, for `leaseMs` from some instant after `askedAt`. */
  | {
      readonly type: 'detached';
      readonly hold: string;
      readonly askedAt: number;
      readonly leaseMs: number;
    };

/** Semaphores and latches are counts. A change that is begun and never done may or may not apply. */
type CountFact =
  | { readonly type: 'created'; readonly name: string; readonly count: number }
  | {
      readonly type: 'changeBegun';
      readonly change: string;
      readonly name: string;
      readonly delta: number;
    }
  | {
      readonly type: 'changeDone';
      readonly change: string;
      readonly caller: string;
      readonly applied: boolean;
    }
  /** The count had this value at some instant after `askedAt`. An open latch reads 0. */
  | {
      readonly type: 'read';
      readonly name: string;
      readonly caller: string;
      readonly count: number;
      readonly askedAt: number;
    };

type WorkerFact =
  /** It lists what is promised progress. */
  | {
      readonly type: 'started';
      readonly callers: readonly string[];
      readonly clients: readonly string[];
      readonly outageTimeoutMs?: number;
    }
  /** A client tried to take and release a lock that nobody else uses, and did unless `error`. */
  | { readonly type: 'probed'; readonly client: string; readonly error?: string }
  /** A wait for a lock ended as unavailable. It had no limit if `waitTimeMs` is absent. */
  | {
      readonly type: 'waitFailed';
      readonly caller: string;
      readonly askedAt: number;
      readonly waitTimeMs?: number;
      readonly message: string;
    }
  | {
      readonly type: 'rejected';
      readonly caller: string;
      readonly error: string;
      readonly message: string;
    }
  /** It began a connection, over which it may send unanswered commands again. */
  | { readonly type: 'connecting' }
  | { readonly type: 'unhandled'; readonly message: string }
  /** It is about to close its clients in mid-run. Its tasks have `timeoutMs` to finish. */
  | { readonly type: 'closing'; readonly timeoutMs: number }
  /** All those clients have closed. */
  | { readonly type: 'closed' }
  /** Every caller has finished its last call. */
  | { readonly type: 'stopped' };

type ConductorFact =
  | { readonly type: 'struck'; readonly fault: string; readonly target: string }
  /** The lock was taken from whoever held it, at some instant after `askedAt`. */
  | {
      readonly type: 'forced';
      readonly name: string;
      readonly askedAt: number;
      readonly workers: WorkerCondition;
    }
  | { readonly type: 'killed'; readonly worker: string }
  /** Every fault is healed, and no other strikes until each caller has been served. */
  | { readonly type: 'calm'; readonly patienceMs: number }
  | { readonly type: 'exited'; readonly worker: string; readonly code: number | null }
  /** What the servers still had once the callers had stopped, with their clients still open. */
  | {
      readonly type: 'swept';
      readonly leftovers: readonly Leftover[];
      /** Whether some worker's fencing tokens came from a counter alone, and not from the clock. */
      readonly addsOneToTokens?: boolean;
    };

export type Fact = HoldFact | CountFact | WorkerFact | ConductorFact;

/** `at` is milliseconds into the run, on the monotonic clock that all its processes share. */
export type Entry = Fact & { readonly at: number; readonly by: string };

export type EntryOf<Type extends Fact['type']> = Extract<Entry, { type: Type }>;

/** One write to the guarded store. Its position in its name's list is the version it replaced. */
export interface Update {
  readonly hold: string;
  readonly readVersion: number;
}

export interface History {
  /** In order of time. */
  readonly entries: readonly Entry[];
  readonly updates: ReadonlyMap<string, readonly Update[]>;
}
