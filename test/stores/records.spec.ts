// How a client uses a LockStore that is slow, loses replies or has a clock that jumps.
import {
  createLockClient,
  LockUnavailableError,
  LockUsageError,
  memoryStore,
} from 'nestjs-rlock/core';
import type { LockClientOptions, LockStore } from 'nestjs-rlock/core';
import { assert, describe, expect, it, onTestFinished, vi } from 'vitest';
import { add } from '../../libs/core/src/kinds/shared/counter.js';
import { Admission } from '../../libs/core/src/stores/records/admission.js';
import { RecordCopy } from '../../libs/core/src/stores/records/record-copy.js';
import { StepQueue } from '../../libs/core/src/stores/records/step-queue.js';
import { StoreTime } from '../../libs/core/src/stores/records/store-time.js';
import { DeadlineQueue } from '../../libs/core/src/time/deadline-queue.js';
import { ManualClock } from '../runtime/support/manual-clock.js';
import { Random } from '../simulation/world/random.js';
import { testOptions } from '../support/clients.js';
import { deferred, failureOf, range } from '../support/promises.js';

type Write = Parameters<LockStore['write']>;

/** It answers a write with the version and the time, so that its clients skip reads. */
class TestStore implements LockStore {
  readonly rows = new Map<string, { value: string; version: number }>();
  readonly calls: string[] = [];
  aheadMs = 0;
  /** Decides what becomes of each write. */
  deliver = async (apply: () => ReturnType<TestStore['apply']>) => apply();
  private lastVersion = 0;

  async read(key: string) {
    this.calls.push('read');
    return { ...this.rows.get(key), now: this.now() };
  }

  write(...write: Write) {
    this.calls.push('write');
    return this.deliver(() => this.apply(...write));
  }

  record(key: string) {
    return JSON.parse(this.rows.get(key)!.value);
  }

  now() {
    return performance.timeOrigin + performance.now() + this.aheadMs;
  }

  apply(...[key, version, value]: Write) {
    if (this.rows.get(key)?.version !== version) return false as const;
    if (value === undefined) this.rows.delete(key);
    else this.rows.set(key, { value, version: ++this.lastVersion });
    return { version: this.rows.get(key)?.version, now: this.now() };
  }
}

function connect(store: LockStore, options: LockClientOptions = {}) {
  const warnings: string[] = [];
  const locks = createLockClient({ store, ...testOptions(options, warnings) });
  onTestFinished(() => locks.close());
  return Object.assign(locks, { warnings });
}

/** Uses a lock until the client knows the store's time, which takes one quick answer. */
async function warmUp(locks: ReturnType<typeof connect>, store: TestStore) {
  do {
    store.calls.length = 0;
    await locks.withLock('warm-up', () => {});
  } while (store.calls.includes('read'));
  store.calls.length = 0;
}

describe('the options', () => {
  it.each([
    [{}, 'it is not set'],
    [{ redis: undefined }, 'it is not set'],
    [{ redis: 'redis://127.0.0.1:1', store: memoryStore() }, 'not both'],
    [{ store: memoryStore }, 'read and write methods'],
    [{ store: 'postgres://user:secret@127.0.0.1:1/shop' }, 'read and write methods'],
    [{ store: new TestStore(), replicas: { count: 1 } }, 'replicas is an option for Redis'],
  ])('refuse %o', (options, message) => {
    expect(() => createLockClient(options as never)).toThrow(message);
  });

  it('say once that a memory store guards only this process', () => {
    const store = memoryStore();
    const warnings = [connect(store), connect(store)].map((it) => it.warnings);
    expect(warnings).toEqual([[expect.stringContaining('guard only this process')], []]);
  });

  it('open a shared store for its first client, and close it with its last', async () => {
    const store = Object.assign(new TestStore(), { open: vi.fn(), close: vi.fn() });
    const [first, second] = [connect(store), connect(store)];
    await first.close();
    expect([store.open.mock.calls.length, store.close.mock.calls.length]).toEqual([1, 0]);
    await second.close();
    expect(store.close).toHaveBeenCalledOnce();
  });
});

it('reads and writes format 1, which releases share', async () => {
  const store = Object.assign(new TestStore(), {
    now: () => 1000,
    deliver: async (apply) => !!apply(),
  });
  const holder =
    '"kind":"fenced","label":"caf\\u00e9","grantedAt":1000,"expiresAt":61000,"holdCount":1';
  const token = '"token":{"value":7000000,"expiresAt":86401000}';
  const value = `{"format":1,"time":1000,"holders":[{"owner":"a/1@web:1",${holder},"fencingToken":7000000}],${token}}`;
  store.rows.set('shop:\\u00fc', { value, version: 0.5 });
  const lock = connect(store, { prefix: 'shop:' }).getFencedLock('ü');
  expect((await lock.inspect()).holders).toMatchObject([
    { host: 'web', label: 'café', remainingLeaseMs: 60_000 },
  ]);

  await lock.forceUnlock();
  await lock.lock({ leaseTime: 60_000, label: 'café' });
  const next = JSON.parse(value.replaceAll('7000000', '7000001'));
  next.holders[0].owner = expect.any(String);
  expect(store.record('shop:\\u00fc')).toEqual(next);
});

describe('skipped reads', () => {
  it('make a free lock one write and its release another', async () => {
    const store = new TestStore();
    const locks = connect(store);
    await warmUp(locks, store);
    await locks.withLock('a', () => {});
    expect([store.calls, store.rows.size]).toEqual([['write', 'write'], 0]);
  });

  it('never grant what another client has taken meanwhile', async () => {
    const store = new TestStore();
    const [locks, other] = [connect(store), connect(store)];
    await warmUp(locks, store);
    await other.getLock('a').lock();
    expect(await locks.getLock('a').tryLock()).toBeNull();
  });

  it("give a whole lease although the store's clock has jumped since the last answer", async () => {
    const store = new TestStore();
    const locks = connect(store);
    await warmUp(locks, store);
    store.aheadMs = 3_600_000;
    const askedAt = store.now();
    await locks.getLock('a').lock({ leaseTime: 60_000 });
    expect(store.record('a').holders[0].expiresAt).toBeGreaterThanOrEqual(askedAt + 60_000);
  });

  it("end no lease by an estimate, when the store's clock has gone back", async () => {
    const store = new TestStore();
    const [locks, other] = [connect(store), connect(store)];
    await other.getLock('a').lock({ leaseTime: 60_000 });
    await locks.getLock('a').tryLock();
    store.aheadMs = 120_000;
    await warmUp(locks, store);
    store.aheadMs = 0;
    expect(await locks.getLock('a').tryLock()).toBeNull();
  });
});

describe('a store that fails', () => {
  it('applies a change to a count once although its clock has jumped', async () => {
    const store = new TestStore();
    const locks = connect(store);
    await locks.getSemaphore('pool').trySetPermits(1);
    await warmUp(locks, store);
    store.aheadMs = 3_600_000;
    await locks.getSemaphore('pool').release();
    expect(store.record('pool').count.value).toBe(2);
  });

  it('is asked for its time again if the answer to a write has none', async () => {
    const store = new TestStore();
    store.deliver = async (apply) => {
      const written = apply();
      return written && { ...written, now: String(written.now) as never };
    };
    const locks = connect(store);
    await locks.withLock('a', () => {});
    expect(store.calls).toEqual(['read', 'write', 'read', 'write']);
  });

  it('finishes a round that has had little time, although an older step times out in it', async () => {
    const [clock, store] = [new ManualClock(), new TestStore()];
    const services = {
      deadlines: new DeadlineQueue(clock),
      admission: new Admission(),
      timeoutMs: 1000,
    };
    const queue = new StepQueue(services, new RecordCopy(store, new StoreTime(), 'pool'), () => {});
    const addPermits = (request: number) =>
      queue.add({ name: 'pool', rule: add as never, request });
    const read = vi.spyOn(store, 'read').mockRejectedValue(new Error('down'));
    const older = failureOf(addPermits(1));
    await clock.advance(700);

    const newer = addPermits(10);
    const slowly = new Promise<void>((resolve) => clock.setTimeout(resolve, 500));
    read.mockReset().mockImplementation(() => slowly.then(() => ({ now: store.now() }) as never));
    await clock.advance(500);
    expect([await older, await newer]).toEqual([expect.any(LockUnavailableError), 10]);
    expect(read).toHaveBeenCalledOnce();
  });

  it('is polled, with one warning each, if its open rejects and its watch throws', async () => {
    const store = Object.assign(new TestStore(), {
      open: (() => Promise.reject(new Error('no pool'))) as () => void,
      watch: () => assert.fail('no channel'),
    });
    const locks = connect(store);
    const held = await connect(store).getLock('a').lock();
    const waiting = locks.withLock('a', { waitTime: Infinity }, () => 'in');
    await vi.waitFor(() => expect(locks.warnings).toHaveLength(2), 20_000);
    await held.unlock();
    expect([await waiting, locks.warnings.join()]).toEqual([
      'in',
      expect.stringMatching(/no pool.*no channel/),
    ]);
  });

  it('is unavailable after commandTimeout if it never answers, and is used again afterwards', async () => {
    const store = new TestStore();
    const { deliver } = store;
    const locks = connect(store, { commandTimeout: 200 });
    store.deliver = () => new Promise(() => {});
    expect(await failureOf(locks.getLock('a').tryLock())).toBeInstanceOf(LockUnavailableError);
    store.deliver = deliver;
    expect(await locks.withLock('a', { waitTime: Infinity, outageTimeout: '1m' }, () => 'in')).toBe(
      'in',
    );
  });

  it('has its last error in the message', async () => {
    const store = Object.assign(new TestStore(), {
      read: () => Promise.reject(new Error('disk full')),
    });
    await expect(connect(store, { commandTimeout: 100 }).ping()).rejects.toThrow('disk full');
  });

  it.each(['not JSON', '{"format":2}', 'null'])(
    'leaves a foreign value alone: %s',
    async (value) => {
      const store = new TestStore();
      store.rows.set('a', { value, version: 0.5 });
      await expect(connect(store).getLock('a').tryLock()).rejects.toBeInstanceOf(LockUsageError);
      expect(store.rows.get('a')!.value).toBe(value);
    },
  );

  it.each(range(20))(
    'loses no permit to lost, refused and late writes, with seed %i',
    async (seed) => {
      const [store, random] = [new TestStore(), new Random(seed)];
      const late: (() => unknown)[] = [];
      const pools = range(3).map(() => connect(store).getSemaphore('pool'));
      await pools[0]!.trySetPermits(4);
      store.deliver = async (apply) => {
        if (random.chance(0.2)) late.shift()?.();
        if (random.chance(0.7)) return apply();
        random.pick<() => unknown>([apply, () => late.push(apply), () => {}])();
        throw new Error('connection reset');
      };
      let inside = 0;
      const visit = async (pool: (typeof pools)[number]) => {
        for (let left = 10; left > 0; left--) {
          if (!(await pool.tryAcquire())) continue;
          expect(++inside).toBeLessThanOrEqual(4);
          await pool.availablePermits();
          inside--;
          await pool.release();
        }
      };
      await Promise.all([...pools, ...pools].map(visit));
      for (const apply of late) apply();
      expect(await pools[0]!.availablePermits()).toBe(4);
    },
  );
});

describe('under load', () => {
  it("keeps only a process's latest receipts", async () => {
    const store = new TestStore();
    const pool = connect(store).getSemaphore('pool');
    for (let left = 100; left > 0; left--) await pool.release();
    expect(store.record('pool')).toMatchObject({ count: { value: 100 }, receipts: [{}] });
  });

  it('writes nothing for a waiter that only polls again', async () => {
    const store = new TestStore();
    const [holder, waiter] = [connect(store), connect(store)];
    await holder.getLock('a').lock();
    const cancel = new AbortController();
    const waiting = failureOf(waiter.getLock('a').lock({ signal: cancel.signal }));
    await vi.waitFor(() => expect(store.record('a').turns).toHaveLength(1));
    store.calls.length = 0;
    await vi.waitFor(() => expect(store.calls.length).toBeGreaterThan(2), 20_000);
    expect(store.calls).not.toContain('write');
    cancel.abort();
    await waiting;
  });

  it('lets a release go ahead of a burst of attempts, which all succeed', async () => {
    const store = new TestStore();
    const locks = connect(store);
    const held = await locks.getLock('held').lock();
    const [gate, { deliver }] = [deferred(), store];
    store.calls.length = 0;
    store.deliver = (apply) => gate.promise.then(apply);
    const burst = range(3000).map((id) => locks.withLock(`order:${id}`, () => id));
    const writes = () => store.calls.filter((it) => it === 'write').length;
    await vi.waitFor(() => expect(writes()).toBe(1024));
    store.deliver = deliver;
    await held.unlock();
    expect(writes()).toBe(1025);
    gate.resolve();
    expect(await Promise.all(burst)).toEqual(range(3000));
  });

  it('fails all of a burst if the store is silent, without sending it all', async () => {
    const store = new TestStore();
    store.deliver = () => new Promise(() => {});
    const locks = connect(store, { commandTimeout: 200 });
    const errors = await Promise.all(
      range(3000).map((id) => failureOf(locks.getLock(`order:${id}`).tryLock())),
    );
    expect(errors.filter((it) => it instanceof LockUnavailableError)).toHaveLength(3000);
    expect(store.calls.filter((it) => it === 'write').length).toBeLessThan(3000);
  });
});
