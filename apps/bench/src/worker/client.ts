export interface Address {
  readonly port: number;
  readonly cluster?: boolean;
  /** Set where the server is a PostgreSQL. */
  readonly postgresUrl?: string;
}

/** What a row takes in place of a plain lock. Only the contenders of that row know it. */
export interface Kind {
  readonly type?:
    | 'fenced'
    | 'fair'
    | 'read'
    | 'write'
    | 'multi'
    | 'nested'
    | 'limiter'
    | 'semaphore'
    | 'permits'
    | 'latch'
    | 'job'
    | 'route';
  /** How many callers may be inside at once. */
  readonly limit?: number;
  /** The members of a multi-lock, or the count of a latch and the number of its waiters. */
  readonly size?: number;
  /** Callers on a hot write lock take the read lock this many times between two writes. */
  readonly readsPerWrite?: number;
}

/** What is left out stays at the library's default. */
export interface Settings extends Kind {
  /** Where the lock client connects, which may be a slow link. */
  readonly address: Address;
  /** The Redis of the guarded work, with no link in between. */
  readonly directAddress: Address;
  /** How long a poller sleeps between tries. */
  readonly retryDelayMs?: number;
  /** The lease of a renewed hold. */
  readonly leaseMs?: number;
}

/** What nestjs-rlock passes to the work. */
export interface Hold {
  readonly isHeld: boolean;
}

export type Work = (hold?: Hold) => Promise<void>;

/** Waits for one named lock, runs `work` and releases. */
export type LockedCall = (work: Work) => Promise<unknown>;

/** One library, connected. */
export interface Client {
  /** Called once for each caller, so a library may keep a lock object where it allows that. */
  lock(name: string): LockedCall;
  /** The read lock, where `lock` gives the write lock. */
  readLock?(name: string): LockedCall;
  /** Takes all of `names` at once. Only nestjs-rlock has it. */
  lockAll?(names: readonly string[]): LockedCall;
  /** The Redis key of a name, if it is not the name itself. */
  keyOf?(name: string): string;
  /** Set where its calls are HTTP requests already, so that it needs no route in front of it. */
  readonly hasRoute?: boolean;
  /** Set where `close` strands the waiters, because serving them all would take too long. */
  readonly stranding?: boolean;
  close(): Promise<void> | void;
}

export type Connect = (settings: Settings) => Promise<Client>;

/** The names that a caller of `name` takes together. */
export function membersOf(name: string, { size = 1 }: Kind): string[] {
  return size === 1 ? [name] : Array.from({ length: size }, (_, n) => `${name}:${n}`);
}

export const HOST = '127.0.0.1';

/** Every library is told to wait this long or without limit, so that no call gives up. */
export const PATIENCE_MS = 600_000;
