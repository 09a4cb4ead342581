import { ok } from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLockClient, type LockClient, type LockStore } from '../../../core/src/index.js';
import { ignore } from '../../../core/src/internal.js';

/** `a` and `b` act as two replicas. Only `original`, which is behind `a`, has `open` and `close`. */
export type Case = (a: LockStore, b: LockStore, key: string, original: LockStore) => Promise<void>;

type Value = string | undefined;
type Written = Awaited<ReturnType<LockStore['write']>>;

export const CONTEXT = { logger: { warn: ignore }, commandTimeoutMs: 10_000 };
const MINUTE = 60_000;
const PRINTABLE = String.fromCharCode(...Array.from({ length: 95 }, (_, index) => 32 + index));

/** A store may refuse a current version for up to a second. */
async function untilWritten<Answer>(write: () => Promise<Answer | false>): Promise<Answer> {
  for (const end = performance.now() + 1000; ; await sleep(5)) {
    const isLastTry = performance.now() > end;
    const answer = await write();
    if (answer) return answer;
    ok(!isLastTry, 'write must succeed within a second, with the version that read gives.');
  }
}

export function put(to: LockStore, key: string, value: Value, keepMs = MINUTE): Promise<Written> {
  return untilWritten(async () => to.write(key, (await to.read(key)).version, value, keepMs, true));
}

async function has(store: LockStore, key: string, value: Value, rule: string): Promise<void> {
  ok((await store.read(key)).value === value, rule);
}

async function soon(isMet: () => boolean, withinMs: number): Promise<boolean> {
  const end = performance.now() + withinMs;
  while (!isMet() && performance.now() < end) await sleep(5);
  return isMet();
}

const race =
  (before: Value): Case =>
  async (a, b, key) => {
    // Several rounds, since a pool that is still connecting runs the first writes one by one.
    for (let round = 0; round < 6; round++) {
      await put(a, key, before);
      const values: Value[] = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
      if (before) values[round] = undefined;
      const winners = await untilWritten(async () => {
        const { version } = await a.read(key);
        const writes = values.map((it, at) =>
          (at % 2 ? a : b).write(key, version, it, MINUTE, false),
        );
        const answers = await Promise.all(writes);
        return answers.some(Boolean) && values.filter((_, at) => answers[at]);
      });
      ok(winners.length === 1, `One write with a version must succeed, not ${winners.length}.`);
      await has(b, key, winners[0], 'The value must be that of the write that succeeded.');
    }
  };

const withClients =
  (check: (a: LockClient, b: LockClient, name: string) => Promise<void>): Case =>
  async (a, b, key) => {
    const options = {
      logger: CONTEXT.logger,
      commandTimeout: CONTEXT.commandTimeoutMs,
      shutdownTimeout: 0,
      defaults: { waitTime: '4s' },
    };
    const one = createLockClient({ ...options, store: a });
    const other = createLockClient({ ...options, store: b });
    await check(one, other, key).finally(() => Promise.all([one.close(), other.close()]));
  };

export const CASES: Record<string, Case> = {
  async 'reads what the latest write has left'(a, b, key) {
    await has(b, key, undefined, 'The value of a new key must be undefined.');
    for (const value of ['first', 'second', undefined, 'third']) {
      await put(a, key, value);
      await has(b, key, value, 'read must give what the latest write has left, on every handle.');
    }
  },

  'lets one of many writers create a key': race(undefined),
  'lets one of many writers change a key': race('before'),

  async 'refuses a version that the key does not have'(a, b, key) {
    await put(a, key, 'old');
    const stale = (await a.read(key)).version;
    for (const [version, current] of [
      [stale, 'new'],
      [undefined, 'new'],
      [stale, undefined],
    ] as const) {
      await put(b, key, current);
      for (const value of ['wrong', undefined]) {
        const answer = await a.write(key, version, value, MINUTE, false);
        ok(answer === false, `write must give false: the key's version is not ${version}.`);
        await has(b, key, current, 'A write that gives false must change nothing.');
      }
    }
  },

  async 'never gives a version twice'(a, b, key) {
    const seen = new Set<unknown>();
    for (const store of [a, b, a, b]) {
      for (let repeat = 0; repeat < 3; repeat++) {
        await put(store, key, 'same');
        const { version } = await store.read(key);
        ok(/string|number/.test(typeof version), 'A version must be a string or a number.');
        ok(!seen.has(version), `Version ${version} must not come back, even after a delete.`);
        seen.add(version);
      }
      await put(store, key, undefined);
    }
  },

  async 'deletes a key that has no value'(a, b, key) {
    await put(a, key, undefined);
    await has(b, key, undefined, 'A delete must leave no value.');
  },

  async 'keeps similar keys apart'(a, b, key) {
    const endings = ['', ' ', 'a', 'A', '%', '_', "'", '"', '\\', '\\\\', PRINTABLE];
    const keys = endings.map((it) => key + it);
    keys.push(key.padEnd(255, 'x'), `${key.padEnd(254, 'x')}y`);
    for (const it of keys) await put(a, it, `<${it}>`);
    for (const it of keys) await has(b, it, `<${it}>`, `The key <${it}> must have its own value.`);
  },

  async 'keeps a value exactly, up to 1 MB'(a, b, key) {
    for (const value of ['{"b": 1.0, "a":"\\u0000"} ', PRINTABLE.repeat(11_100)]) {
      await put(a, key, value);
      await has(b, key, value, `A value of ${value.length} characters must come back unchanged.`);
    }
  },

  async 'keeps a value for the keepMs of its latest write'(a, b, key) {
    await put(a, key, 'brief', 300);
    const start = performance.now();
    await put(a, key, 'kept', 900);
    while (performance.now() - start < 850) {
      const isKept = (await b.read(key)).value === 'kept';
      const ms = Math.round(performance.now() - start);
      ok(isKept || ms >= 850, `A value with keepMs 900 must not be gone after ${ms} ms.`);
      await sleep(50);
    }
  },

  async 'keeps a value for a very long keepMs'(a, b, key) {
    for (const keepMs of [2 ** 31, 2 ** 32 + 1, Infinity]) {
      await put(a, key, 'kept', keepMs);
      await sleep(50);
      await has(b, key, 'kept', `A value with keepMs ${keepMs} must be kept.`);
    }
  },

  async 'writes a key again after its keepMs'(a, b, key) {
    await put(a, key, 'brief', 1);
    await sleep(50);
    await put(b, key, 'next');
    await has(a, key, 'next', 'A key must be usable after its keepMs.');
  },

  async 'tells the time'(a, b, key) {
    await Promise.all([a.read(key), b.read(key)]);
    const firstSent = performance.now();
    const first = (await a.read(key)).now;
    const firstAnswered = performance.now();
    const isNear = typeof first === 'number' && Math.abs(first - Date.now()) < 10 * MINUTE;
    ok(isNear, `now must be a number of ms since 1970, not ${JSON.stringify(first)}.`);
    await put(a, key, 'present');
    let last = first;
    for (const store of [b, a, b, a, b, a]) {
      const least = performance.now() - firstAnswered;
      const { now } = await store.read(key);
      const most = performance.now() - firstSent;
      ok(now >= last, `now must not go back, on any handle: ${now} came after ${last}.`);
      const error = Math.max(first + least - now, now - (first + most));
      ok(error < 50, `now must keep pace with real time, but is off by ${Math.round(error)} ms.`);
      last = now;
      if (store === a) await sleep(200);
    }
    // A holder allows for 2 ms. A coarser clock would end its lease before it knows.
    for (let left = 20; left > 0; left--) {
      const before = (await a.read(key)).now;
      await sleep(3);
      ok(
        (await a.read(key)).now > before,
        'now must be exact to the millisecond, but it has stood still.',
      );
    }
  },

  async 'answers a write with true, or with the new version and the time'(a, b, key) {
    for (const value of ['first', 'second', undefined]) {
      const before = await a.read(key);
      const answer = await put(a, key, value);
      if (answer === true) continue;
      ok(typeof answer === 'object', 'A write must give true or { version, now }.');
      const { version, now } = await b.read(key);
      ok(answer.version === version, 'write must give the version that read then gives.');
      const isDuring =
        typeof answer.now === 'number' && before.now <= answer.now && answer.now <= now;
      ok(isDuring, "write must give the store's time during the call.");
    }
  },

  async 'wakes each watcher until its watch ends, if it has watch'(a, b, name) {
    if (!a.watch) return;
    const key = (name + PRINTABLE).padEnd(255, 'x');
    const watchers = [0, 1].map(() => {
      const state = { isListening: true, wakes: 0, seen: [] as Value[] };
      const wake = (): void => {
        state.wakes++;
        a.read(key).then(({ value }) => state.seen.push(value), ignore);
      };
      return Object.assign(state, { end: a.watch!(key, wake, (it) => (state.isListening = it)) });
    });
    async function change(value: Value): Promise<void> {
      const listeners = watchers.filter((it) => it.isListening);
      for (const it of listeners) it.seen = [];
      await put(b, key, value);
      const areWoken = (): boolean =>
        listeners.every((it) => !it.isListening || it.seen.includes(value));
      ok(await soon(areWoken, 3000), 'Each watcher must be woken once a write can be read.');
    }
    try {
      await soon(() => watchers.every((it) => it.isListening), 1000);
      for (const value of ['first', 'second', undefined]) await change(value);
      const ended = watchers.shift()!;
      ended.end();
      const { wakes } = ended;
      await change('third');
      ok(ended.wakes === wakes, 'A watch that has ended must not be woken.');
    } finally {
      for (const { end } of watchers) end();
    }
  },

  async 'opens again after it has closed'(a, _, key, original) {
    await put(a, key, 'before');
    await original.close?.();
    original.open?.(CONTEXT);
    await has(a, key, 'before', 'A value must outlast close and open.');
  },

  'gives a lock to one client at a time, with rising tokens': withClients(async (a, b, name) => {
    let [holders, lastToken] = [0, 0];
    const calls = [a, b, a, b, a, b].map((client) =>
      client.getFencedLock(name).withLock(async ({ fencingToken }) => {
        ok(++holders === 1, 'A lock must have one holder at a time.');
        ok(fencingToken > lastToken, 'Each token must be higher than the one before.');
        lastToken = fencingToken;
        await sleep(20);
        holders--;
      }),
    );
    await Promise.all(calls);
  }),

  'gives a lock to a waiter when its lease ends': withClients(async (a, b, name) => {
    const holder = await a.getLock(name).lock({ leaseTime: '1s' });
    ok(await b.getLock(name).tryLock(), 'A lock must be free once its lease has ended.');
    ok(!holder.isHeld, 'A lock must be kept until its lease has ended.');
  }),
};
