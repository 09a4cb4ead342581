import { JOB_KEY_PREFIX } from '../../model/job-store.js';
import type { LockStore, LockStoreContext, StoredRecord } from '../../model/lock-store.js';
import { globalClock } from '../../time/clock.js';
import { Watchers } from './watchers.js';

const MIN_SWEEP_SIZE = 1024;

interface Entry {
  readonly value: string;
  readonly version: number;
  readonly keptUntil: number;
}

/**
 * Keeps locks in this process. Clients that are given the same one exclude each other, so test apps
 * can act as replicas of one service. It uses no timers, and follows fake ones.
 */
export class MemoryLockStore implements LockStore {
  private readonly entries = new Map<string, Entry>();
  private readonly watchers = new Watchers<() => void>();
  private readonly startedAt = Math.round(globalClock.epochMs() - globalClock.now());
  private lastVersion = 0;
  private sweepSize = MIN_SWEEP_SIZE;
  private hasWarned = false;

  /** Says once that it guards only this process. */
  open({ logger }: LockStoreContext): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    logger.warn(
      'Locks are kept in memory, so they guard only this process, and end with it. ' +
        'Before you run a second replica, give the redis option or a postgresStore() instead.',
    );
  }

  /** As {@link LockStore.read}. */
  async read(key: string): Promise<StoredRecord> {
    return this.peek(key);
  }

  /** As {@link LockStore.write}. */
  async write(
    key: string,
    version: StoredRecord['version'],
    value: string | undefined,
    keepMs: number,
    wakes: boolean,
  ): Promise<boolean> {
    if (this.entries.get(key)?.version !== version) return false;
    if (this.entries.size >= this.sweepSize) this.sweep();
    if (value === undefined) this.entries.delete(key);
    else
      this.entries.set(key, {
        value,
        version: ++this.lastVersion,
        keptUntil: globalClock.now() + keepMs,
      });
    if (wakes) this.wake(key);
    return true;
  }

  /** As {@link LockStore.watch}. */
  watch(key: string, wake: () => void): () => void {
    return this.watchers.add(key, wake);
  }

  /** @internal */
  peek(key: string): StoredRecord {
    const { value, version } = this.entries.get(key) ?? {};
    // Ticks go by the date. Leases must not, since the date can jump, as when a laptop wakes.
    const now = key.includes(JOB_KEY_PREFIX)
      ? globalClock.epochMs()
      : this.startedAt + globalClock.now();
    return { value, version, now };
  }

  /** @internal */
  keys(): string[] {
    return [...this.entries.keys()];
  }

  /**
   * Wakes the watchers of one key, or of all.
   * @internal
   */
  wake(key?: string): void {
    for (const wake of this.watchers.of(key)) wake();
  }

  /** Runs whenever the store has doubled in size, so each write pays a constant part. */
  private sweep(): void {
    const time = globalClock.now();
    for (const [key, { keptUntil }] of this.entries) if (keptUntil < time) this.entries.delete(key);
    this.sweepSize = Math.max(2 * this.entries.size, MIN_SWEEP_SIZE);
  }
}

/**
 * A store for development and tests, which needs no server. It guards only this process, and says so
 * once when the app starts.
 *
 * @example
 * ```ts
 * import { LockModule, memoryStore } from 'nestjs-rlock';
 *
 * LockModule.forRoot({ store: memoryStore() });
 * ```
 */
export function memoryStore(): LockStore {
  return new MemoryLockStore();
}
