import { getEventListeners } from 'node:events';
import { currentLock, type LockClientOptions, type RLock } from 'nestjs-rlock/core';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { LockClient } from '../../libs/core/src/internal.js';
import { DirectRecords } from '../support/direct-records.js';
import { deferred, range } from '../support/promises.js';
import { ManualClock } from './support/manual-clock.js';
import { track } from './support/set-up.js';

const FOR_EVER = { waitTime: Infinity };
const never = () => new Promise(() => {});

function setUpClient(options: Partial<LockClientOptions> = {}) {
  const clock = new ManualClock();
  const warnings: string[] = [];
  const logger = { warn: (message: string) => void warnings.push(message) };
  const store = new DirectRecords(clock).open();
  const client = new LockClient({ redis: 'unused', logger, ...options }, () => store, clock);
  return { client, clock, warnings, lock: client.getLock('a') };
}

describe('a nested call that is not seen to be awaited', () => {
  it('says why in the log when it has waited for a second, once for its label', async () => {
    const { lock, clock, warnings } = setUpClient();
    const ask = () => track(lock.lock({ label: 'Cart.add' }));
    track(lock.withLock(() => (ask(), ask(), never())));
    await clock.advance(999);
    expect(warnings).toEqual([]);
    await clock.advance(5000);
    expect(warnings).toEqual([
      expect.stringMatching(/^Cart\.add is waiting for the lock "a"\. .* reentrant: true\./),
    ]);
  });

  it('says why in the log if it is busy, since tryLock has no error to say it', async () => {
    const { lock, clock, warnings } = setUpClient();
    track(lock.withLock(() => (track(lock.tryLock()), never())));
    await clock.advance(1);
    expect(warnings).toEqual([
      expect.stringMatching(/^A call did not get the lock "a"\. The calling/),
    ]);
  });

  it('says nothing with reentrant: false, and waits for its turn', async () => {
    const { lock, clock, warnings } = setUpClient();
    const mayEnd = deferred();
    let call!: ReturnType<typeof track>;
    const ask = () => (call = track(lock.withLock({ ...FOR_EVER, reentrant: false }, () => 'ran')));
    track(lock.withLock(() => (ask(), mayEnd.promise)));
    await clock.advance(5000);
    mayEnd.resolve();
    await clock.advance(5);
    expect([call.value, warnings]).toEqual(['ran', []]);
  });

  it('is cancelled by its signal, and leaves no timer and no listener', async () => {
    const { lock, clock } = setUpClient();
    const controller = new AbortController();
    const holder = await lock.lock();
    let call!: ReturnType<typeof track>;
    track(holder.run(() => ((call = track(lock.lock({ signal: controller.signal }))), never())));
    await clock.advance(100);
    controller.abort('enough');
    await holder.unlock();
    await clock.advance(1);
    expect([call.error, clock.timers.size]).toEqual(['enough', 0]);
    expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  });

  it('may write after a reader, where an awaited call is refused', async () => {
    const { client, clock } = setUpClient();
    const doc = client.getReadWriteLock('doc');
    const write = () => doc.writeLock().withLock(FOR_EVER, () => 'written');
    await expect(doc.readLock().withLock(write)).rejects.toThrow('cannot be upgraded');
    const mayEnd = deferred();
    let call!: ReturnType<typeof track>;
    track(doc.readLock().withLock(() => ((call = track(write())), mayEnd.promise)));
    await clock.advance(100);
    expect(call.state).toBe('pending');
    mayEnd.resolve();
    await clock.advance(5);
    expect(call.value).toBe('written');
  });

  it('says why again after an hour', async () => {
    const { lock, clock, warnings } = setUpClient();
    const holder = await lock.lock({ leaseTime: '1d' });
    const counts = [];
    for (const ms of [0, 3_600_000 - 1, 1]) {
      clock.stall(ms);
      holder.run(() => void track(lock.tryLock()));
      await clock.advance(0);
      counts.push(warnings.length);
    }
    expect(counts).toEqual([1, 1, 2]);
  });

  it.each([
    [['a'], {}, true],
    [['a', 'free'], {}, true],
    [['a'], { reentrant: false }, false],
    [['busy'], {}, false],
  ])('for %j with %j says why in its error: %s', async (names, options, saysWhy) => {
    const { client, lock, clock } = setUpClient();
    await client.getLock('busy').lock();
    const wanted = client.getMultiLock(...names);
    let call!: ReturnType<typeof track>;
    track(lock.withLock(() => ((call = track(wanted.withLock(options, never))), never())));
    await clock.advance(1);
    expect(call.error.code).toBe('LOCK_BUSY');
    expect(call.error.message.includes('give the call reentrant: true')).toBe(saysWhy);
  });

  it('re-enters within 250 ms once the holder begins to await it', async () => {
    const { lock, clock } = setUpClient();
    const mayAwait = deferred();
    const holder = track(
      lock.withLock(async () => {
        const call = lock.withLock(FOR_EVER, () => lock.getHoldCount());
        await mayAwait.promise;
        return await call;
      }),
    );
    await clock.advance(5000);
    mayAwait.resolve();
    await clock.advance(250);
    expect(holder.value).toBe(2);
  });

  it('says nothing if it is busy because of the next holder', async () => {
    const { lock, clock, warnings } = setUpClient();
    const holder = await lock.lock();
    track(lock.lock());
    let call!: ReturnType<typeof track>;
    holder.run(() => void (call = track(lock.tryLock({ waitTime: 2000 }))));
    await clock.advance(100);
    await holder.unlock();
    await clock.advance(2000);
    expect([call.value, warnings]).toEqual([null, []]);
  });
});

describe('a nested call that is awaited', () => {
  it('re-enters from a hundred async functions down', async () => {
    const { lock } = setUpClient();
    const descend = async (depth: number): Promise<number> =>
      await (depth > 0 ? descend(depth - 1) : lock.withLock(() => lock.getHoldCount()));
    expect(await lock.withLock(() => descend(100))).toBe(2);
  });

  it('leaves stack traces as they were', async () => {
    const { lock } = setUpClient();
    const settings = () => Object.getOwnPropertyDescriptors(Error);
    const before = settings();
    await lock.withLock(() => lock.withLock(() => {}));
    expect([settings(), typeof new Error().stack]).toEqual([before, 'string']);
  });

  it('re-enters any member of a multi-lock', async () => {
    const { client } = setUpClient();
    const member = client.getLock('b');
    const nested = () => member.withLock(() => member.getHoldCount());
    expect(await client.getMultiLock('a', 'b').withLock(nested)).toBe(2);
  });
});

describe("a limiter's nested calls", () => {
  /** Three parallel calls inside the limiter, which stay until the test ends. */
  async function threeInside(limit: number) {
    const { client, clock } = setUpClient();
    const limiter = client.getLimiter('a', limit);
    const inside = vi.fn(never);
    const nested = () => limiter.withLock(inside).catch(() => {});
    track(limiter.withLock(() => Promise.all(range(3).map(nested))));
    await clock.advance(1);
    return [inside.mock.calls.length, (await limiter.inspect()).holders.length];
  }

  it.each([
    [10, 3, 4],
    [3, 3, 3],
    [2, 2, 2],
    [1, 1, 1],
  ])('with a limit of %i, %i run on %i places', async (limit, running, places) => {
    expect(await threeInside(limit)).toEqual([running, places]);
  });

  it("do not share the holder's place unless it awaits them", async () => {
    const { client, clock } = setUpClient();
    const limiter = client.getLimiter('a', 2);
    const calls: ReturnType<typeof track>[] = [];
    track(
      limiter.withLock(
        () => (calls.push(track(limiter.tryLock()), track(limiter.tryLock())), never()),
      ),
    );
    await clock.advance(1);
    expect(calls.map(({ value }) => value === null)).toEqual([false, true]);
  });

  it('with reentrant: false wait for another place, unless there is no other', async () => {
    const { client, clock } = setUpClient();
    const nestedIn = (limiter: RLock) =>
      track(limiter.withLock(() => limiter.withLock({ ...FOR_EVER, reentrant: false }, () => 42)));
    const other = await client.getLimiter('two', 2).lock();
    const calls = [nestedIn(client.getLimiter('one', 1)), nestedIn(client.getLimiter('two', 2))];
    await clock.advance(100);
    expect([calls[0]!.error.code, calls[1]!.state]).toEqual(['LOCK_USAGE', 'pending']);
    await other.unlock();
    await clock.advance(5);
    expect(calls[1]!.value).toBe(42);
  });
});

describe('work that would run after the release', () => {
  const LAZY = {
    'an Observable': () => of(1),
    'a generator': function* () {},
    'a generator ': async function* () {},
    'an Observable ': async () => of(1),
  };

  it.each(Object.entries(LAZY))('is refused if it returns %s', async (what, work) => {
    const { client, lock, clock, warnings } = setUpClient();
    const refusal = `returned ${what.trim()}, which would run later or never`;
    await expect(lock.withLock<unknown>(work)).rejects.toThrow(refusal);
    expect(await lock.isLocked()).toBe(false);

    const job = client.getJob('job');
    await expect(job.run<unknown>(1, work)).rejects.toThrow(refusal);
    expect((await job.inspect()).lastRun?.outcome).toBe('failed');

    const election = client.getLeaderElection('election');
    election.whileLeader(work);
    election.start();
    await clock.advance(1);
    expect(warnings).toEqual([expect.stringContaining(refusal)]);
  });
});

describe('handle.run', () => {
  it('does not run its work once the lock is lost', async () => {
    const { lock, clock } = setUpClient();
    const [handle, work] = [await lock.lock({ leaseTime: 100 }), vi.fn()];
    clock.stall(100);
    expect(() => handle.run(work)).toThrow('its lease ran out');
    expect(work).not.toHaveBeenCalled();
  });

  it('gives back a value, or a promise with methods of its own, as it is', async () => {
    const handle = await setUpClient().lock.lock();
    const request = Object.assign(Promise.resolve(), { cancel() {} });
    expect([handle.run(currentLock), handle.run(() => request) === request]).toEqual([
      handle,
      true,
    ]);
  });
});

describe('while the client is closing', () => {
  it('a holder may take and wait for other locks, and nobody else may', async () => {
    const { client, lock, clock } = setUpClient();
    const [busy, mayGoOn] = [await client.getLock('busy').lock(), deferred()];
    const holder = track(
      lock.withLock(async () => {
        await client.withLock('busy', FOR_EVER, () => {});
        await mayGoOn.promise;
        return client.getMultiLock('x', 'y').withLock(() => 'finished');
      }),
    );
    await clock.advance(1);
    const closing = track(client.close());
    await expect(client.withLock('x', () => {})).rejects.toThrow('The lock client is closed');
    await busy.unlock();
    mayGoOn.resolve();
    await clock.advance(5);
    expect([holder.value, closing.state]).toEqual(['finished', 'resolved']);
  });
});
