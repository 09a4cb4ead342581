import type { LockParty } from './inspection.js';
import type { Duration } from './options.js';

/** The options of `getLeaderElection()`. */
export interface LeaderElectionOptions {
  /**
   * The leader's renewed lease. A leader that dies is replaced within this time.
   * @default '10s'
   */
  watchdogTimeout?: Duration;
}

/** One unbroken time as the leader. */
export interface LeaderTerm {
  /** The election's name. */
  readonly name: string;
  /** Aborts when the term ends: the lease was lost, the leader resigned, or the app is closing. */
  readonly signal: AbortSignal;
  /** Rises with each term, so that a database can refuse a former leader. */
  readonly fencingToken: number;
}

/** The process that leads, as Redis has it. */
export interface Leader extends LockParty {
  /** The token of its term. */
  readonly fencingToken: number;
  /** Milliseconds since it was elected. */
  readonly ageMs: number;
  /** Whether it is this client. */
  readonly isSelf: boolean;
}

/** Makes one of the replicas that have started it the leader. A client has one for each name. */
export interface LeaderElection {
  /** The election's name. */
  readonly name: string;
  /** Whether this replica leads now. It asks nothing of Redis, and is right even just after a stall. */
  readonly isLeader: boolean;
  /** This replica's term, while it leads. */
  readonly term: LeaderTerm | undefined;
  /** Makes this replica a candidate until `stop()`, through any outage. A second call does nothing. */
  start(): void;
  /** Withdraws this replica as a candidate. It resolves once its term, and that term's work, have ended. */
  stop(): Promise<void>;
  /** Ends this replica's term, if it has one. It stays a candidate, behind the others. */
  resign(): Promise<void>;
  /**
   * Asks Redis who leads, and gives `null` if nobody does.
   * @throws {@link LockUnavailableError} if Redis did not answer.
   */
  leader(): Promise<Leader | null>;
  /** Calls `listener` when this replica's term begins or ends. Returns a function that stops it. */
  onChange(listener: (isLeader: boolean) => void): () => void;
  /**
   * Starts `task` in each of this replica's terms, until the returned function is called. A task should
   * return soon after the term's signal aborts, since the next leader waits for that. If it throws,
   * this replica resigns, and waits a while before it is a candidate again.
   */
  whileLeader(task: (term: LeaderTerm) => unknown): () => void;
}
