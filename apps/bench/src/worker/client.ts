export interface Address {
  readonly port: number;
  readonly cluster?: boolean;
}

/** What a row takes in place of a plain lock. Only the contenders of that row know it. */
export interface Kind {
  readonly fenced?: boolean;
  /** How many callers may be inside at once. */
  readonly limit?: number;
}

/** What is left out stays at the library's default. */
export interface Settings extends Kind {
  /** Where the lock client connects, which may be a slow link. */
  readonly address: Address;
  /** The same Redis with no link in between, for the guarded work. */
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
  /** Takes all of `names` at once. Only nestjs-rlock has it. */
  lockAll?(names: readonly string[]): LockedCall;
  /** The Redis key of a name, if it is not the name itself. */
  keyOf?(name: string): string;
  /** Set where `close` strands the waiters, because serving them all would take too long. */
  readonly stranding?: boolean;
  close(): Promise<void> | void;
}

export type Connect = (settings: Settings) => Promise<Client>;

export const HOST = '127.0.0.1';

/** Every library is told to wait this long or without limit, so that no call gives up. */
export const PATIENCE_MS = 600_000;
