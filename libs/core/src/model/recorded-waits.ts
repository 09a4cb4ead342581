// What the deadlock detector keeps in the store.

/** What one long wait tells other processes. Releases exchange it as JSON, so only add to it. */
export interface WaitDetails {
  readonly label?: string | undefined;
  readonly wants: readonly (readonly [lockId: string, kind: string])[];
  /**
   * `call` tells the branches of one scope apart. `isEndless`: the lock is renewed, its holder awaits
   * this wait, and the wait has no limit.
   */
  readonly holds: readonly (readonly [lockId: string, call: string, isEndless?: boolean])[];
}

/** What has changed among the long waits of one process. It also shows that the process is alive. */
export interface WaitReport {
  /** Names the process. The id of each of its waits is this, a dot and a number. */
  readonly reporter: string;
  readonly added: readonly { id: string; waitedMs: number; details: WaitDetails }[];
  readonly ended: readonly string[];
  /** The waits to give back, with all that they wait for, directly or not. */
  readonly search: readonly string[] | 'all';
}

/** Times are by the store's clock. */
export interface RecordedWait {
  readonly id: string;
  /** Rises with each wait that the store records. */
  readonly order: number;
  readonly since: number;
  /** When its process last reported. */
  readonly reportedAt: number;
  readonly details: WaitDetails;
}

export interface RecordedWaits {
  readonly time: number;
  /** How many waits of the reporter the store has. */
  readonly ownCount: number;
  /** At least those that were searched for. */
  readonly waits: readonly RecordedWait[];
}
