/** The kinds that one name can be locked as. */
export type LockKind = 'reentrant' | 'fair' | 'fenced' | 'read' | 'write' | 'red';

/** A process that holds or waits. Of a Redisson client only `owner` is known. */
export interface LockParty {
  readonly owner: string;
  readonly host?: string;
  readonly pid?: number;
}

export interface LockHolder extends LockParty {
  /** The lock's name. It tells the members of a multi-lock apart. */
  readonly name: string;
  readonly kind: LockKind;
  /** `Class.method` of a decorated call, or the `label` option. */
  readonly label?: string;
  readonly ageMs?: number;
  readonly holdCount: number;
  /** -1 if the key has no expiry. */
  readonly remainingLeaseMs: number;
  readonly fencingToken?: number;
}

export interface LockInspection {
  readonly name: string;
  /** The kind that the name is held as, or the kind that was asked about if nobody holds it. */
  readonly kind: LockKind | 'multi';
  readonly locked: boolean;
  /** -2 if nobody holds it, -1 if it has no expiry. */
  readonly remainingLeaseMs: number;
  /** Empty while a released lock is on its way to the next waiter. */
  readonly holders: readonly LockHolder[];
  /** Those queued in Redis, next first: each caller of a fair lock, else one entry a process. */
  readonly waiters: readonly LockParty[];
  /** How many connections listen for the release, Redisson's included. */
  readonly listeners: number;
}
