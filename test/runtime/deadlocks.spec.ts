import { getEventListeners } from 'node:events';
import { currentLock, LockBusyError, LockDeadlockError } from 'nestjs-rlock/core';
import type { AcquireOptions, LockClientOptions, LockEvent, RLock } from 'nestjs-rlock/core';
import { describe, expect, it, vi } from 'vitest';
import { LockClient, engineOf } from '../../libs/core/src/internal.js';
import { DirectRecords } from '../support/direct-records.js';
import { deferred } from '../support/promises.js';
import { ManualClock, settle } from './support/manual-clock.js';
import { track } from './support/set-up.js';

const FOR_EVER = { waitTime: Infinity };

/** Clients that share one in-memory store and one manual clock. */
function setUpClients(deadlocks?: LockClientOptions['deadlocks']) {
  const clock = new ManualClock();
  const state = new DirectRecords(clock);
  const store = state.open();
  const exchanges = vi.spyOn(store, 'exchangeWaits');
  const warnings: string[] = [];
  const events: (LockEvent & { type: 'deadlock' })[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };

  function start() {
    const client = new LockClient({ redis: 'unused', logger, deadlocks }, () => store, clock);
    client.observe({ onEvent: (it) => it.type === 'deadlock' && events.push(it) });
    return client;
  }

  /** Each caller holds one lock and asks for the next one's, 10 ms after the caller before it. */
  async function cycle(length: number, options: AcquireOptions = {}, clientOf = start) {
    const calls = Array.from({ length }, (_, i) => {
      const client = clientOf();
      const work = async () => {
        await new Promise<void>((resolve) => clock.setTimeout(resolve, 10 * (i + 1)));
        const wait = { ...FOR_EVER, label: `call${i}`, ...options };
        await client.withLock(`l${(i + 1) % length}`, wait, () => {});
      };
      return track(client.withLock(`l${i}`, work));
    });
    await clock.advance(10 * length);
    return calls;
  }

  /** A client, and a lock that another holds. */
  async function blocked() {
    const client = start();
    const holder = await start().getLock('busy').lock();
    const waitInside = (outer: RLock, options: AcquireOptions = {}, own: AcquireOptions = {}) =>
      track(
        outer.withLock({ ...FOR_EVER, ...own }, () =>
          client.withLock('busy', { ...FOR_EVER, ...options }, () => {}),
        ),
      );
    return { client, holder, waitInside, outer: client.getLock('outer') };
  }

  const recorded = () =>
    exchanges.mock.calls.flatMap(([{ added }]) => added.map(({ details }): any => details));
  return { clock, state, exchanges, warnings, events, start, cycle, blocked, recorded };
}

describe.each([2, 3, 4, 5])('a deadlock of %i', (length) => {
  const labels = Array.from({ length }, (_, i) => `call${(i + length - 1) % length}`);

  it.each([
    ["with 'report'", 'report', {}],
    ['by default, if its waits have a limit', undefined, { waitTime: '1h' }],
  ] as const)('is reported once %s, and every call goes on waiting', async (_, mode, options) => {
    const { cycle, clock, events, warnings } = setUpClients(mode);
    const calls = await cycle(length, options);
    await clock.advance(3000);
    expect(events).toHaveLength(1);
    await clock.advance(2000);
    expect(events.map((it) => it.cycle.map(({ label }) => label))).toEqual([labels]);
    expect(events[0]).toMatchObject({ name: 'l0', label: labels[0] });
    expect(warnings).toEqual([
      expect.stringMatching(
        /^Deadlock: call\d on .+ pid \d+ holds "l\d" and waits for "l0"; .*\. Take them with one multi-lock\.$/,
      ),
    ]);
    expect(calls.every(({ state }) => state === 'pending')).toBe(true);
  });

  it.each([
    ['a client each', undefined, {}],
    ['one client', undefined, {}],
    ["'break' and a limit", 'break', { waitTime: '1h' }],
  ] as const)('is broken at its youngest, with %s', async (how, mode, options) => {
    const { cycle, clock, events, warnings, start, state } = setUpClients(mode);
    const shared = start();
    const calls = await cycle(length, options, how === 'one client' ? () => shared : start);
    await clock.advance(5000);
    const { error } = calls.pop()!;
    expect(error).toBeInstanceOf(LockDeadlockError);
    expect(error).toBeInstanceOf(LockBusyError);
    expect(error).toMatchObject({ lockName: 'l0', cycle: events[0]!.cycle });
    expect(error.waitedMs).toBe(error.cycle[0].waitedMs);
    expect(calls.every((call) => call.state === 'resolved')).toBe(true);
    expect(warnings).toEqual([expect.stringMatching(/\. The first of them is rejected\.$/)]);
    expect([state.get('rlock:waits').waits.length, clock.keepsProcessAlive]).toEqual([0, false]);
  });
});

describe('by default, a cycle that can end by itself', () => {
  /** Two holders, of which the first asks for the second's lock in the way that `ask` has. */
  async function crossed(ask: (other: RLock) => Promise<unknown>, own: AcquireOptions = {}) {
    const rig = setUpClients();
    const [first, second] = [rig.start(), rig.start()];
    const [a, b] = [await first.getLock('a').lock(own), await second.getLock('b').lock()];
    const calls = [
      track(a.run(() => ask(first.getLock('b')))),
      track(b.run(() => second.getLock('a').lock())),
    ];
    await rig.clock.advance(5000);
    return { ...rig, errors: () => calls.flatMap(({ error }) => error?.name ?? []) };
  }

  it.each([
    ['one wait has a limit', (other: RLock) => other.lock({ waitTime: '1h' }), {}],
    ['one lock has a fixed lease', (other: RLock) => other.lock(), { leaseTime: '1h' }],
    ['one wait is not awaited', (other: RLock) => new Promise(() => void other.lock()), {}],
  ])('is only reported if %s', async (_, ask, own) => {
    const { errors, events } = await crossed(ask, own);
    expect([errors(), events.length]).toEqual([[], 1]);
  });

  it('is broken once its holder begins to await the call', async () => {
    const later = deferred();
    const { errors, clock } = await crossed(async (other) => {
      const call = other.lock();
      await later.promise;
      await call;
    });
    expect(errors()).toEqual([]);
    later.resolve();
    await clock.advance(6000);
    expect(errors()).toEqual(['LockDeadlockError']);
  });
});

describe('a long wait inside a lock', () => {
  it('is recorded and searched once, vouched for every 400 ms, and forgotten when it ends', async () => {
    const { blocked, clock, exchanges, recorded, events } = setUpClients();
    const { waitInside, outer, holder } = await blocked();
    waitInside(outer, { label: 'job' });
    await clock.advance(999);
    expect(exchanges).not.toHaveBeenCalled();
    await clock.advance(802);
    expect(recorded()).toEqual([
      {
        label: 'job',
        wants: [['lock:busy', 'reentrant']],
        holds: [['lock:outer', expect.any(String), true]],
      },
    ]);
    await holder.unlock();
    await clock.advance(5000);
    const { id } = exchanges.mock.calls[0]![0].added[0]!;
    const nothing = { added: [], ended: [], search: [] };
    expect(exchanges.mock.calls.flat()).toMatchObject([
      { ...nothing, added: [{ id, waitedMs: 1001 }], search: [id] },
      nothing,
      nothing,
      { ...nothing, ended: [id] },
    ]);
    expect(events).toEqual([]);
  });

  it('is recorded at once, shares its exchanges with the next, and a later one starts them again', async () => {
    const { blocked, clock, exchanges } = setUpClients();
    const { waitInside, outer, client } = await blocked();
    waitInside(outer, { waitTime: 1500 });
    await clock.advance(100);
    waitInside(client.getLock('other'), { waitTime: 1500 });
    await clock.advance(3000);
    waitInside(outer);
    await clock.advance(1001);
    expect(exchanges.mock.calls.map(([it]) => it.added.length - it.ended.length)).toEqual([
      1, 1, 0, -2, 1,
    ]);
  });

  it('lists the locks of every scope around it, but no permits, lost locks or other clients', async () => {
    const { blocked, clock, recorded, start } = setUpClients();
    const { client, outer, waitInside } = await blocked();
    const pool = client.getPermitExpirableSemaphore('pool');
    await pool.trySetPermits(1);
    const inner = () =>
      client.withLock('lost', { leaseTime: 50 }, () => waitInside(outer) && new Promise(() => {}));
    track(client.withLock('top', () => start().withLock('foreign', () => pool.withPermit(inner))));
    await clock.advance(1001);
    expect(recorded()[0].holds.map(([id]: string[]) => id)).toEqual(['lock:outer', 'lock:top']);
  });

  it('lists every lock that it holds and wants', async () => {
    const { blocked, clock, recorded } = setUpClients();
    const { client } = await blocked();
    const many = (prefix: string) => Array.from({ length: 101 }, (_, i) => prefix + i);
    const wanted = client.getMultiLock('busy', ...many('w'));
    track(client.getMultiLock(...many('h')).withLock(() => wanted.lock()));
    await clock.advance(1001);
    expect(recorded()).toMatchObject([{ holds: { length: 101 }, wants: { length: 102 } }]);
  });

  it('is recorded however many there are, with 1,000 locks in one exchange at most', async () => {
    const { blocked, clock, exchanges } = setUpClients();
    const { client, waitInside } = await blocked();
    for (let call = 0; call < 1200; call++) waitInside(client.getLock(`call${call}`));
    await clock.advance(1010);
    const sizes = exchanges.mock.calls.map(([{ added }]) => added.length);
    expect([sizes.reduce((a, b) => a + b), Math.max(...sizes)]).toEqual([1200, 500]);
  });

  it('is recorded anew when its scope loses a lock', async () => {
    const { blocked, clock, recorded } = setUpClients();
    const { client, outer, waitInside } = await blocked();
    track(
      client.withLock(
        'brief',
        { leaseTime: 1200 },
        () => waitInside(outer) && new Promise(() => {}),
      ),
    );
    await clock.advance(1401);
    expect(recorded().map(({ holds }) => holds.length)).toEqual([2, 1]);
  });

  it('is no deadlock when branches of one scope take turns', async () => {
    const { blocked, clock, recorded, events } = setUpClients('break');
    const { outer, waitInside } = await blocked();
    const branches: { state: string }[] = [];
    const branch = () => branches.push(waitInside(outer, {}, { reentrant: true }));
    track(outer.withLock(() => new Promise(() => [branch(), branch()])));
    await clock.advance(3000);
    expect([recorded().length, events]).toEqual([2, []]);
    expect(branches).toMatchObject([{ state: 'pending' }, { state: 'pending' }]);
  });

  it.each([
    ['another member', 0],
    ['that read lock, behind a writer', 1],
  ])('for a multi-lock with a read lock that waits for %s: %i deadlocks', async (_, count) => {
    const { blocked, start, clock, events } = setUpClients();
    const { client, outer, holder } = await blocked();
    const doc = (of: LockClient) => of.getReadWriteLock('doc');
    const other = start();
    const [holdsOuter, reader] = [await outer.lock(), await doc(other).readLock().lock()];
    if (count > 0) {
      await holder.unlock();
      track(doc(start()).writeLock().lock());
      await clock.advance(10);
    }
    track(holdsOuter.run(() => client.getMultiLock('busy', doc(client).readLock()).lock()));
    track(reader.run(() => other.getLock('outer').lock()));
    await clock.advance(5000);
    expect(events).toHaveLength(count);
  });

  it('is recorded no more once its client has closed', async () => {
    const { blocked, clock, exchanges } = setUpClients();
    const { client, outer, waitInside } = await blocked();
    const call = waitInside(outer);
    await clock.advance(1001);
    track(client.close());
    await clock.advance(10_000);
    expect(call.error.message).toBe('The lock client is closed');
    exchanges.mockClear();
    await clock.advance(5000);
    expect(exchanges).not.toHaveBeenCalled();
  });

  it('is recorded with the locks of a multi-lock, and without its limiter', async () => {
    const { blocked, clock, recorded } = setUpClients();
    const { client, outer } = await blocked();
    const wanted = client.getMultiLock('busy', client.getLimiter('pool', 2));
    track(outer.withLock(() => wanted.lock()));
    await clock.advance(1001);
    expect(recorded()).toMatchObject([{ wants: [['lock:busy', 'reentrant']] }]);
  });

  it('for a read lock is recorded as wanting it', async () => {
    const { blocked, start, clock, recorded } = setUpClients();
    const { client, outer } = await blocked();
    await start().getReadWriteLock('doc').writeLock().lock();
    track(outer.withLock(() => client.getReadWriteLock('doc').readLock().lock()));
    await clock.advance(1001);
    expect(recorded()).toMatchObject([{ wants: [['rw:doc', 'read']] }]);
  });

  it('has one exchange in flight at a time', async () => {
    const { blocked, clock, exchanges } = setUpClients();
    const { client, outer, waitInside } = await blocked();
    exchanges.mockReturnValue(new Promise(() => {}));
    waitInside(outer);
    await clock.advance(100);
    waitInside(client.getLock('other'));
    await clock.advance(5000);
    expect(exchanges).toHaveBeenCalledTimes(1);
  });
});

describe('nothing is recorded', () => {
  it("with 'off'", async () => {
    const { cycle, clock, exchanges } = setUpClients('off');
    await cycle(2);
    await clock.advance(5000);
    expect(exchanges).not.toHaveBeenCalled();
  });

  it('of a wait that is short, is outside any lock, or is for permits', async () => {
    const { blocked, clock, exchanges } = setUpClients();
    const { client, outer, waitInside } = await blocked();
    waitInside(outer, { waitTime: 1000 });
    track(client.getLock('busy').lock());
    track(client.withLock('quick', () => client.withLock('free', FOR_EVER, () => {})));
    track(client.withLock('other', () => client.getPermitExpirableSemaphore('empty').acquire()));
    await clock.advance(5000);
    expect(exchanges).not.toHaveBeenCalled();
  });
});

describe('the detector', () => {
  it('needs two readings in a row, and goes on after one that fails', async () => {
    const { cycle, clock, exchanges, events, start } = setUpClients();
    const client = start();
    await cycle(2, {}, () => client);
    await clock.advance(1000);
    exchanges.mockRejectedValueOnce(new Error('down'));
    await clock.advance(800);
    expect(events).toEqual([]);
    await clock.advance(400);
    expect(events).toHaveLength(1);
  });

  it('tells listeners outside the scope of the call', async () => {
    const { cycle, clock, start } = setUpClients();
    const client = start();
    const seen: unknown[] = [];
    client.observe({
      onEvent: ({ type }) => type === 'deadlock' && seen.push(currentLock()),
    });
    await cycle(2, {}, () => client);
    await clock.advance(3000);
    expect(seen).toEqual([undefined]);
  });

  it.each(['report', 'break'] as const)("with '%s' lets a signal cancel the wait", async (mode) => {
    const { outer, waitInside } = await setUpClients(mode).blocked();
    const controller = new AbortController();
    const call = waitInside(outer, { signal: controller.signal });
    await settle();
    controller.abort('enough');
    const late = waitInside(outer, { signal: controller.signal });
    await settle();
    expect([call.error, late.error]).toEqual(['enough', 'enough']);
  });

  it('leaves no listener on a signal', async () => {
    const { cycle, clock } = setUpClients('break');
    const { signal } = new AbortController();
    const calls = await cycle(2, { signal });
    await clock.advance(3000);
    expect(calls.map(({ state }) => state)).toEqual(['resolved', 'rejected']);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});

describe('a search for every deadlock', () => {
  it('ends at once if nobody waits', async () => {
    const { start, exchanges } = setUpClients();
    expect(await engineOf(start()).deadlocks.findAll()).toEqual([]);
    expect(exchanges).toHaveBeenCalledOnce();
  });

  it('takes a second, and gives each cycle once', async () => {
    const { start, cycle, clock } = setUpClients('report');
    await cycle(3);
    await clock.advance(1001);
    const search = track(engineOf(start()).deadlocks.findAll());
    await clock.advance(999);
    expect(search.state).toBe('pending');
    await clock.advance(1);
    expect(search.value).toMatchObject([[{ holds: 'l2' }, { holds: 'l0' }, { holds: 'l1' }]]);
  });

  it('keeps the process alive, and ignores what dead processes recorded', async () => {
    const { start, state, clock } = setUpClients();
    for (const id of 'AB') {
      const details = { holds: [['rw:x', id]], wants: [['rw:x', 'write']] } as const;
      const added = [{ id, waitedMs: 0, details }];
      await state.open().exchangeWaits({ reporter: id, added, ended: [], search: [] });
    }
    const search = track(engineOf(start()).deadlocks.findAll());
    await settle();
    expect(clock.keepsProcessAlive).toBe(true);
    await clock.advance(1000);
    expect(search.value).toEqual([]);
  });
});
