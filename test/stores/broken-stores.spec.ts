import { setImmediate as nextTurn } from 'node:timers/promises';
import type { LockStore, StoredRecord } from 'nestjs-rlock';
import { lockStoreTests } from 'nestjs-rlock/testing';
import { describe, it } from 'vitest';

type Write = Parameters<LockStore['write']>;
type Watch = Parameters<NonNullable<LockStore['watch']>>;
type Version = StoredRecord['version'];

/** A correct store, in steps small enough that a subclass can break one rule. */
class Sound implements LockStore {
  readonly rows = new Map<string, { value: string; version: Version; until: number }>();
  readonly watchers = new Set<{ key: string; wake: () => void }>();
  private writes = 0;

  async read(key: string): Promise<StoredRecord> {
    const row = this.row(key);
    return { value: row?.value, version: row?.version, now: this.now() };
  }

  async write(...write: Write): ReturnType<LockStore['write']> {
    return this.matches(...write) && this.apply(...write);
  }

  watch(...[key, wake]: Watch): () => void {
    const watcher = { key, wake };
    this.watchers.add(watcher);
    return () => void this.watchers.delete(watcher);
  }

  open(): void {}

  close(): void {}

  row(key: string) {
    const row = this.rows.get(this.stored(key));
    return row && row.until > performance.now() ? row : undefined;
  }

  matches(...[key, version]: Write): boolean {
    return this.row(key)?.version === version;
  }

  apply(...[key, , value, keepMs, wakes]: Write): Omit<StoredRecord, 'value'> {
    const version = value === undefined ? undefined : this.nextVersion(key, value);
    if (value === undefined) this.rows.delete(this.stored(key));
    else this.rows.set(this.stored(key), { value, version, until: this.until(keepMs, key) });
    if (wakes) this.notify(key);
    return { version, now: this.now() };
  }

  notify(key: string): void {
    for (const watcher of this.watchers) if (watcher.key === key) watcher.wake();
  }

  stored(key: string): string {
    return key;
  }

  nextVersion(_key: string, _value: string): Version {
    return ++this.writes;
  }

  until(keepMs: number, _key: string): number {
    return performance.now() + keepMs;
  }

  now(): number {
    return Date.now();
  }
}

/** Gives the methods that replace the store's. `sound` has the original ones, on the same data. */
type Change = (sound: Sound) => Partial<Sound>;

function storeWith(change: Change): Sound {
  const store = new Sound();
  const sound = new Proxy(store, {
    get: (_, name: keyof Sound) => {
      const original = Sound.prototype[name];
      return typeof original === 'function' ? original.bind(store) : store[name];
    },
  });
  return Object.assign(store, change(sound));
}

const withGap =
  (when: (...write: Write) => boolean): Change =>
  (sound) => ({
    async write(...write) {
      if (!sound.matches(...write)) return false;
      if (when(...write)) await nextTurn();
      return sound.apply(...write);
    },
  });
const unchecked =
  (when: (...write: Write) => boolean): Change =>
  (sound) => ({
    matches: (...write) => when(...write) || sound.matches(...write),
  });
const withValues =
  (change: (value: string) => string): Change =>
  (sound) => ({
    apply: (key, version, value, ...rest) =>
      sound.apply(key, version, value && change(value), ...rest),
  });
const withKeep =
  (change: (keepMs: number) => number): Change =>
  (sound) => ({
    until: (keepMs, key) => sound.until(change(keepMs), key),
  });
const withAnswer =
  (change: object): Change =>
  (sound) => ({
    apply: (...write) => ({ ...sound.apply(...write), ...change }),
  });
const withRate =
  (rate: number): Change =>
  () => {
    const start = Date.now();
    return { now: () => start + (Date.now() - start) * rate };
  };

/** For each case, by the start of its name: the faults that it catches, and what it then says. */
const FAULTS: Record<string, [fault: string, says: string, change: Change][]> = {
  'reads what': [
    [
      'gives null for no value',
      'must be undefined',
      (sound) => ({
        read: async (key) => ({
          ...(await sound.read(key)),
          value: sound.row(key)?.value ?? null!,
        }),
      }),
    ],
    [
      'reads from a cache',
      'the latest write',
      (sound) => {
        let cached: Promise<StoredRecord> | undefined;
        return { read: (key) => (cached ??= sound.read(key)) };
      },
    ],
  ],
  'lets one of many writers create': [
    [
      'checks and inserts in two steps',
      'must succeed, not 8',
      withGap((_, version) => version === undefined),
    ],
  ],
  'lets one of many writers change': [
    [
      'checks and updates in two steps',
      'must succeed, not',
      withGap((_, version, value) => !!version && !!value),
    ],
    [
      'checks and deletes in two steps',
      'must succeed, not 2',
      withGap((_, __, value) => value === undefined),
    ],
  ],
  'refuses a version': [
    ['ignores the version', 'must give false', unchecked(() => true)],
    ['deletes at any version', 'must give false', unchecked((_, __, value) => value === undefined)],
    [
      'lets undefined match a value',
      'is not undefined',
      unchecked((_, version) => version === undefined),
    ],
    [
      'inserts at any version',
      'must give false',
      (sound) => unchecked((key) => !sound.row(key))(sound),
    ],
    [
      'writes although it says no',
      'must change nothing',
      (sound) => ({
        async write(...write) {
          const isMatch = sound.matches(...write);
          sound.apply(...write);
          return isMatch;
        },
      }),
    ],
  ],
  'never gives a version twice': [
    [
      'counts from 1 after a delete',
      'Version 1 must not come back',
      (sound) => ({
        nextVersion: (key) => Number(sound.row(key)?.version ?? 0) + 1,
      }),
    ],
    [
      'takes the value as the version',
      'must not come back',
      () => ({ nextVersion: (_, value) => value }),
    ],
    [
      'has objects as versions',
      'a string or a number',
      () => ({ nextVersion: () => new Date() as never }),
    ],
  ],
  'deletes a key': [
    [
      'refuses a delete that finds no row',
      'write must succeed',
      (sound) => ({
        matches: (...write) => sound.matches(...write) && (write[1] ?? write[2]) !== undefined,
      }),
    ],
  ],
  'keeps similar keys': [
    ['ignores case', 'its own value', () => ({ stored: (key) => key.toLowerCase() })],
    ['ignores a trailing space', 'its own value', () => ({ stored: (key) => key.trimEnd() })],
    ['drops quotes', 'its own value', () => ({ stored: (key) => key.replaceAll("'", '') })],
    [
      'reads escapes in keys',
      'its own value',
      () => ({ stored: (key) => key.replaceAll('\\\\', '\\') }),
    ],
    ['cuts keys short', 'its own value', () => ({ stored: (key) => key.slice(0, 254) })],
  ],
  'keeps a value exactly': [
    ['cuts values at 64 KB', 'come back unchanged', withValues((value) => value.slice(0, 65_535))],
    [
      'rewrites JSON',
      'come back unchanged',
      withValues((value) => JSON.stringify(JSON.parse(value))),
    ],
  ],
  'keeps a value for the keepMs': [
    ['rounds keepMs down', 'must not be gone', withKeep((ms) => Math.floor(ms / 500) * 500)],
    [
      'keeps the first expiry',
      'must not be gone',
      (sound) => ({
        until: (keepMs, key) => sound.row(key)?.until ?? sound.until(keepMs, key),
      }),
    ],
  ],
  'keeps a value for a very long': [
    ['has a 32-bit keepMs', 'keepMs 2147483648 must be kept', withKeep((ms) => ms | 0)],
    [
      'takes Infinity for 0',
      'keepMs Infinity must be kept',
      withKeep((ms) => (ms === Infinity ? 0 : ms)),
    ],
  ],
  'writes a key again': [
    [
      'hides an old row that still blocks an insert',
      'write must succeed',
      (sound) => ({
        matches: (key, version) => sound.rows.get(key)?.version === version,
      }),
    ],
  ],
  'tells the time': [
    ['counts seconds', 'since 1970', () => ({ now: () => Date.now() / 1000 })],
    [
      'has a clock that moves 40 ms at a time',
      'to the millisecond',
      () => ({ now: () => Date.now() - (Date.now() % 40) }),
    ],
    ['gives the time as text', 'since 1970', () => ({ now: () => String(Date.now()) as never })],
    ['is in another time zone', 'since 1970', () => ({ now: () => Date.now() + 3_600_000 })],
    ['has a clock that stands still', 'keep pace', withRate(0)],
    ['has a fast clock', 'keep pace', withRate(10)],
    ['has a clock that goes back', 'must not go back', withRate(-1)],
  ],
  'answers a write': [
    [
      'answers with a count of rows',
      'true or { version, now }',
      (sound) => ({
        apply: (...write) => sound.apply(...write) && (1 as never),
      }),
    ],
    ['answers with another version', 'the version that read', withAnswer({ version: 'other' })],
    ['answers with another time', 'time during the call', withAnswer({ now: 0 })],
  ],
  'wakes each watcher': [
    ['never wakes', 'must be woken', () => ({ notify() {} })],
    [
      'does not wake for a delete',
      'must be woken',
      (sound) => ({ notify: (key) => sound.row(key) && sound.notify(key) }),
    ],
    [
      'wakes before it writes',
      'must be woken',
      (sound) => ({
        apply(key, version, value, keepMs) {
          sound.notify(key);
          return sound.apply(key, version, value, keepMs, false);
        },
      }),
    ],
    [
      'keeps one watcher for a key',
      'must be woken',
      (sound) => ({
        watch: (...watch) => (sound.watchers.clear(), sound.watch(...watch)),
      }),
    ],
    [
      'ends every watch with one',
      'must be woken',
      (sound) => ({
        watch: (...watch) => (sound.watch(...watch), () => sound.watchers.clear()),
      }),
    ],
    [
      'never ends a watch',
      'has ended',
      (sound) => ({ watch: (...watch) => (sound.watch(...watch), () => {}) }),
    ],
    [
      'says that it listens, and does not',
      'must be woken',
      () => ({
        watch(_, __, setListening) {
          setListening(false);
          setImmediate(setListening, true);
          return () => {};
        },
      }),
    ],
  ],
  'opens again': [
    ['forgets on closing', 'outlast close', (sound) => ({ close: () => sound.rows.clear() })],
  ],
  'gives a lock to one client': [['keeps nothing', 'one holder at a time', withKeep(() => 0)]],
  'gives a lock to a waiter': [['keeps nothing', 'kept until its lease', withKeep(() => 0)]],
};

const caseOf = (start: string, store: LockStore) =>
  lockStoreTests(() => store).find(({ name }) => name.startsWith(start))!;

describe.concurrent('lockStoreTests', () => {
  for (const [start, faults] of Object.entries(FAULTS)) {
    it.for(faults)(`fails "${start}…" on a store that %s`, async ([, says, change], { expect }) => {
      await expect(caseOf(start, storeWith(change)).run()).rejects.toThrow(says);
    });
  }

  it('has no case that is not shown to fail', ({ expect }) => {
    const names = lockStoreTests(() => new Sound()).map(({ name }) => name);
    const starts = Object.keys(FAULTS);
    expect(names.filter((name) => !starts.some((it) => name.startsWith(it)))).toEqual([]);
  });

  it.for<[string, Change]>([
    ['is sound', () => ({})],
    ['has no watch', () => ({ watch: undefined })],
    [
      'says that it does not listen',
      () => ({ watch: (_, __, setListening) => (setListening(false), () => {}) }),
    ],
    [
      'answers a write with true',
      (sound) => ({ write: async (...write) => !!(await sound.write(...write)) }),
    ],
    [
      'refuses a current version now and then',
      (sound) => {
        let writes = 0;
        return { matches: (...write) => writes++ % 20 >= 10 && sound.matches(...write) };
      },
    ],
    ['never removes a value', withKeep(() => Infinity)],
  ])('passes a store that %s, and leaves no key or watch', async ([, change], { expect }) => {
    const store = storeWith(change);
    for (const { run } of lockStoreTests(async () => store)) await run();
    expect([...store.rows.keys(), ...store.watchers]).toEqual([]);
  });

  it('opens and closes each store once, and cleans up after a failure', async ({ expect }) => {
    const calls: string[] = [];
    const store = storeWith(() => ({
      open: () => void calls.push('open'),
      close: () => void calls.push('close'),
      nextVersion: () => 1,
    }));
    await expect(caseOf('never gives', store).run()).rejects.toThrow('must not come back');
    expect({ calls, keys: store.rows.size }).toEqual({ calls: ['open', 'close'], keys: 0 });
  });
});
