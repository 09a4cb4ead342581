import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { renewalTime, trustedUntil } from '../../libs/core/src/time/lease-times.js';
import { globalClock, realClock } from '../../libs/core/src/time/clock.js';
import { DeadlineQueue } from '../../libs/core/src/time/deadline-queue.js';
import { Pacer } from '../../libs/core/src/time/pacer.js';
import { range } from '../support/promises.js';
import { ManualClock } from './support/manual-clock.js';

function setUpQueue() {
  const clock = new ManualClock();
  return { clock, queue: new DeadlineQueue(clock), fire: vi.fn() };
}

describe('a deadline queue', () => {
  it('fires each timer at its time on one native timer, however they were moved', async () => {
    const { clock, queue } = setUpQueue();
    const start = clock.now();
    const fired: number[][] = [];
    // Multiples modulo a prime are distinct, and in no order.
    const delays = range(60).map((i) => 1 + ((i * 37) % 61));
    const timers = delays.map((ms, i) =>
      queue.after(ms * 2, () => fired.push([i, clock.now() - start])),
    );
    const expected = timers.flatMap((timer, i) => {
      if (i % 3 === 0) return [[i, delays[i]! * 2]];
      if (i % 3 === 1) return (queue.cancel(timer), []);
      const ms = 125 - delays[i]! * 2;
      queue.set(timer, start + ms);
      return [[i, ms]];
    });
    expect([clock.timers.size, queue.all().length]).toEqual([1, 40]);
    await clock.advance(200);
    expect(fired).toEqual(expected.sort((a, b) => a[1]! - b[1]!));
    expect(clock.timers.size).toBe(0);
  });

  it('fires the other timers when one throws, and then reports the error', async () => {
    const { clock, queue, fire } = setUpQueue();
    const later = vi.spyOn(clock, 'nextTick').mockImplementation(() => {});
    queue.after(10, () => {
      throw new Error('broken');
    });
    for (const ms of [10, 20]) queue.after(ms, fire);
    await clock.advance(20);
    expect(fire).toHaveBeenCalledTimes(2);
    expect(later.mock.calls[0]![0]).toThrow('broken');
  });

  it('takes Infinity as never, and cancelling twice as once', () => {
    const { clock, queue, fire } = setUpQueue();
    const [timer, other] = [queue.after(10, fire), queue.after(20, fire)];
    queue.set(timer, Infinity);
    queue.cancel(timer);
    queue.cancel(undefined);
    expect(queue.all()).toEqual([other]);
    queue.cancel(other);
    expect(clock.timers.size).toBe(0);
  });

  it('moves the native timer only to make it sooner', () => {
    const { clock, queue, fire } = setUpQueue();
    const setTimeout = vi.spyOn(clock, 'setTimeout');
    for (const ms of [2 ** 32, 10.5, 10.5, 50, -5]) queue.after(ms, fire);
    expect(setTimeout.mock.calls.map(([, ms]) => ms)).toEqual([2 ** 31 - 1, 11, 0]);
  });

  it('does not fire early when the time is more than a native timer can wait', async () => {
    const { clock, queue, fire } = setUpQueue();
    queue.after(2 ** 32, fire);
    await clock.advance(2 ** 32 - 1);
    expect(fire).not.toHaveBeenCalled();
    await clock.advance(1);
    expect(fire).toHaveBeenCalledOnce();
  });

  it('keeps the process alive only while a timer asks for that', () => {
    const { clock, queue, fire } = setUpQueue();
    queue.after(10, fire);
    const others = [queue.after(15, fire)];
    expect(clock.keepsProcessAlive).toBe(false);
    others.push(queue.after(20, fire, true), queue.after(30, fire, true));
    for (const timer of others) {
      expect(clock.keepsProcessAlive).toBe(true);
      queue.cancel(timer);
    }
    expect(clock.keepsProcessAlive).toBe(false);
  });

  it('fires what is overdue in every queue on the same clock', () => {
    const { clock, queue, fire } = setUpQueue();
    const foreign = setUpQueue();
    queue.after(10, fire);
    queue.after(11, fire);
    foreign.queue.after(1, foreign.fire);
    new DeadlineQueue(clock).fireOverdueInProcess(clock.now() + 10);
    expect([fire.mock.calls.length, foreign.fire.mock.calls.length]).toEqual([1, 0]);
  });
});

describe('lease times', () => {
  it.each([
    [30_000, 29_698],
    [100, 97],
    [10, 8.9],
  ])('a lease of %d ms is trusted for %d ms', (leaseMs, trustedMs) => {
    expect(trustedUntil(500, leaseMs)).toBeCloseTo(500 + trustedMs);
  });

  it('leases that start close together are renewed together, within a third', () => {
    const starts = [1200, 1299, 1300];
    expect(starts.map((start) => renewalTime(start, 1200))).toEqual([1600, 1600, 1700]);
  });
});

describe('fake timers', () => {
  it('drive the global clock, and not the real one', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const [kept, cleared, real] = [vi.fn(), vi.fn(), vi.fn()];
    const start = globalClock.now();
    globalClock.setTimeout(kept, 60_000);
    globalClock.clearTimeout(globalClock.setTimeout(cleared, 60_000));
    const realTimer = realClock.setTimeout(real, 60_000);
    vi.advanceTimersByTime(60_000);
    realClock.clearTimeout(realTimer);
    expect([kept, cleared, real].map((it) => it.mock.calls.length)).toEqual([1, 0, 0]);
    expect(globalClock.now() - start).toBe(60_000);
    globalClock.nextTick(kept);
    await new Promise<void>((resolve) => realClock.nextTick(resolve));
    expect(kept).toHaveBeenCalledTimes(2);
  });
});

describe('a pacer', () => {
  it('starts 50 tasks at once, and the others in order, 50 in each turn', async () => {
    const clock = new ManualClock();
    const pacer = new Pacer(clock);
    const started: number[] = [];
    for (const n of range(120)) pacer.run(() => started.push(n));
    for (const count of [50, 100, 120, 120]) {
      expect(started).toEqual(range(count));
      await clock.advance(1);
    }
    expect(clock.timers.size).toBe(0);
  });
});
