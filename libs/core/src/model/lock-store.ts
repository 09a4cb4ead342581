import type { LockLogger } from './logger.js';

/** What a store has under one key at one moment. */
export interface StoredRecord {
  /** The text that was last written. Leave it out if there is none. */
  readonly value?: string | undefined;
  /**
   * Differs after each write, and never comes back, even once the key has been deleted. A key with
   * no value may have no version.
   */
  readonly version?: string | number | undefined;
  /** The store's own time during the call, in milliseconds since 1970, and to the millisecond. */
  readonly now: number;
}

/** What a store is told of the client that opens it. */
export interface LockStoreContext {
  /** The client's logger. */
  readonly logger: LockLogger;
  /** How long the client waits for an answer, in milliseconds. */
  readonly commandTimeoutMs: number;
}

/**
 * Keeps one text for each key, and changes it by compare-and-set. Every kind but RedLock is built on
 * that. Keys have up to 255 characters, and both keys and values are printable ASCII.
 *
 * A call that rejects is tried again until `commandTimeout`, unless it rejects with a `LockError`.
 * `lockStoreTests` from `nestjs-rlock/testing` checks a store against these rules.
 */
export interface LockStore {
  /** Gives what the latest successful write has left. A cache or a replica that lags will not do. */
  read(key: string): Promise<StoredRecord>;

  /**
   * Replaces the value if the key still has `version`, in one atomic step.
   *
   * @param version - From `read`. `undefined` matches only a key that has no value.
   * @param value - `undefined` deletes the key.
   * @param keepMs - Keep the value at least this long, and remove it at any time after that. It may
   * be `Infinity`.
   * @param wakes - Whether someone waits for this change. Only then do watchers have to be woken.
   * @returns `true`, or the key's new `version` with the store's time, which saves the client most
   * of its reads. `false` if nothing was written, and the client then reads again. A store may also
   * refuse a current version for up to a second, to give another writer its turn.
   */
  write(
    key: string,
    version: StoredRecord['version'],
    value: string | undefined,
    keepMs: number,
    wakes: boolean,
  ): Promise<boolean | Omit<StoredRecord, 'value'>>;

  /**
   * Calls `wake` after each write to `key` that `wakes`, by any process. Without it, waiters poll.
   *
   * @param setListening - Call it with `false` while wake-ups cannot arrive, such as until a
   * connection is made, and with `true` once they can. Waiters poll in between.
   * @returns A function that ends the watch.
   */
  watch?(key: string, wake: () => void, setListening: (isListening: boolean) => void): () => void;

  /** Called when the first client starts to use the store, and again if one does after `close`. It is not awaited. */
  open?(context: LockStoreContext): void;

  /** Called when the last client that uses the store has closed. */
  close?(): void | Promise<void>;
}
