import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { LockBusyError, type LockClient } from 'nestjs-rlock/core';
import { expect, it, onTestFinished, vi } from 'vitest';
import { eventually } from '../support/eventually.js';
import { range } from '../support/promises.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

/** One call, and the calls that it makes from inside its lock. */
interface Call {
  readonly replica: number;
  readonly lock: number;
  readonly start: 'awaited' | 'parallel' | 'un-awaited';
  /** Times are turns of the event loop. */
  readonly delay: number;
  readonly stay: number;
  readonly cancelAfter: number | null;
  readonly waitTime: number;
  readonly throws: boolean;
  readonly calls: readonly Call[];
}

const LOCKS = [
  (locks: LockClient) => [locks.getLock('a')],
  (locks: LockClient) => [locks.getFencedLock('b')],
  (locks: LockClient) => [locks.getFairLock('c')],
  (locks: LockClient) => [locks.getReadWriteLock('d').writeLock()],
  (locks: LockClient) => [locks.getLock('a'), locks.getFencedLock('b')],
];

function callsOf(depth: number): fc.Arbitrary<Call[]> {
  if (depth === 0) return fc.constant([]);
  const turns = fc.nat(12);
  const call = fc.record({
    replica: fc.constantFrom(0, 0, 0, 1),
    // Mostly one lock, so that calls meet.
    lock: fc.oneof(fc.constant(0), fc.nat(LOCKS.length - 1)),
    start: fc.constantFrom('awaited', 'parallel', 'un-awaited'),
    delay: turns,
    stay: turns,
    cancelAfter: fc.oneof({ weight: 3, arbitrary: fc.constant(null) }, turns),
    // Bounded, since calls may nest two locks in opposite orders.
    waitTime: fc.constantFrom(0, 5, 30, 30),
    throws: fc.constantFrom(false, false, false, true),
    calls: callsOf(depth - 1),
  });
  return fc.array(call, { minLength: depth === 4 ? 2 : 0, maxLength: 3 });
}

const EXPECTED = new Error('thrown or cancelled on purpose');

async function pass(turns: number): Promise<void> {
  for (const _ of range(turns)) await nextTurn();
}

class Play {
  readonly faults: unknown[] = [];
  reentries = 0;
  private readonly inside = new Map<Call, readonly string[]>();
  private readonly started: Promise<void>[] = [];

  constructor(private readonly replicas: readonly LockClient[]) {}

  async toEnd(calls: readonly Call[]): Promise<void> {
    await Promise.all(calls.map((call) => this.start(call, [])));
    for (const call of this.started) await call;
  }

  private start(call: Call, ancestors: readonly Call[]): Promise<void> {
    const started = this.ask(call, ancestors).catch((error) => {
      if (error !== EXPECTED && !(error instanceof LockBusyError)) this.faults.push(error);
    });
    this.started.push(started);
    return started;
  }

  private async ask(call: Call, ancestors: readonly Call[]): Promise<void> {
    await pass(call.delay);
    const locks = this.replicas[call.replica]!;
    const members = LOCKS[call.lock]!(locks);
    const lock = members.length === 1 ? members[0]! : locks.getMultiLock(...members);
    const cancel = new AbortController();
    if (call.cancelAfter !== null) void pass(call.cancelAfter).then(() => cancel.abort(EXPECTED));

    await lock.withLock({ waitTime: call.waitTime, signal: cancel.signal }, async () => {
      this.enter(
        call,
        members.map(({ name }) => name),
        ancestors,
      );
      const parallel = [];
      for (const inner of call.calls) {
        const started = this.start(inner, [...ancestors, call]);
        if (inner.start === 'awaited') await started;
        if (inner.start === 'parallel') parallel.push(started);
      }
      await Promise.all([...parallel, pass(call.stay)]);
      this.inside.delete(call);
      if (call.throws) throw EXPECTED;
    });
  }

  private enter(call: Call, names: readonly string[], ancestors: readonly Call[]): void {
    for (const [other, held] of this.inside) {
      if (!held.some((name) => names.includes(name))) continue;
      const between = [...ancestors, call].slice(ancestors.indexOf(other) + 1);
      const isAwaited =
        ancestors.includes(other) && between.every((it) => it.start !== 'un-awaited');
      if (isAwaited && other.replica === call.replica) this.reentries++;
      else this.faults.push(`two strangers inside ${names.join()}`);
    }
    this.inside.set(call, names);
  }
}

/** Gives the way to count the library's own timers that have neither run nor been cleared. */
function watchTimers(): () => number {
  const original = setTimeout;
  const timers: any[] = [];
  vi.stubGlobal('setTimeout', (...args: Parameters<typeof setTimeout>) => {
    const timer = original(...args);
    if (new Error().stack!.split('\n')[2]!.includes('libs/core')) timers.push(timer);
    return timer;
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  return () => timers.filter((timer) => !timer._destroyed).length;
}

it('lets a call in beside a holder only if that awaits it, and leaves no key, timer or subscription', async () => {
  const replicas = [redis.client(), redis.client()];
  const timers = watchTimers();
  await replicas[0]!.withLock('a', () => expect(timers()).toBeGreaterThan(0));

  let reentries = 0;
  const property = fc.asyncProperty(callsOf(4), async (calls) => {
    const play = new Play(replicas);
    await play.toEnd(calls);
    expect(play.faults).toEqual([]);
    await eventually(async () => [await redis.leftovers(), timers()], [[], 0]);
    reentries += play.reentries;
  });
  await fc.assert(property, { seed: 20_261_225, numRuns: 100, endOnFailure: true });
  expect(reentries).toBeGreaterThan(50);
});
