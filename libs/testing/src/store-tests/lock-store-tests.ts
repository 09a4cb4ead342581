import { randomUUID } from 'node:crypto';
import type { LockStore } from '../../../core/src/index.js';
import { type Case, CASES, CONTEXT, put } from './cases.js';

/** One case of {@link lockStoreTests}. */
export interface LockStoreTest {
  /** What the store must do. */
  readonly name: string;
  /** Rejects, with the rule that is broken, if the store does not do it. */
  readonly run: () => Promise<void>;
}

/**
 * The cases that a `LockStore` must pass, for any test runner. Run them one at a time, on real
 * timers. Each opens and closes its stores, uses keys of its own, and deletes them.
 *
 * @param makeStore - Gives another handle on the same data each time, or the same object.
 * @example
 * ```ts
 * import { test } from 'node:test';
 * import { memoryStore } from 'nestjs-rlock';
 * import { lockStoreTests } from 'nestjs-rlock/testing';
 *
 * const store = memoryStore();
 * for (const { name, run } of lockStoreTests(() => store)) test(name, run);
 * ```
 */
export function lockStoreTests(makeStore: () => LockStore | Promise<LockStore>): LockStoreTest[] {
  async function run(check: Case): Promise<void> {
    const [first, second] = [await makeStore(), await makeStore()];
    const stores = [...new Set([first, second])];
    const keys = new Set<string>();
    // Without `open` and `close`, so that a lock client cannot close a store before the clean-up.
    const handleOn = (store: LockStore): LockStore => ({
      read: (key) => store.read(key),
      write: (key, ...rest) => (keys.add(key), store.write(key, ...rest)),
      ...(store.watch && { watch: store.watch.bind(store) }),
    });
    try {
      for (const store of stores) store.open?.(CONTEXT);
      await check(handleOn(first), handleOn(second), `test:${randomUUID()}`, first);
    } finally {
      // A broken store may fail here too, which must not hide the rule that it broke.
      await Promise.allSettled([...keys].map((key) => put(first, key, undefined)));
      await Promise.allSettled(stores.map(async (store) => store.close?.()));
    }
  }
  return Object.entries(CASES).map(([name, check]) => ({ name, run: () => run(check) }));
}
