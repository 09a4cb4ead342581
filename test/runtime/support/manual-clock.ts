import { AsyncResource } from 'node:async_hooks';
import type { Clock } from '../../../libs/core/src/internal.js';

/** Lets every promise and `nextTick` callback run. */
export function settle(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

class ManualTimer {
  hasRef = true;

  constructor(
    readonly firesAt: number,
    readonly callback: () => void,
  ) {}

  ref(): any {
    this.hasRef = true;
  }

  unref(): any {
    this.hasRef = false;
  }
}

/** Time passes only when a test says so. Like Node's, a timer keeps its async context. */
export class ManualClock implements Clock {
  /** How far the date is ahead of the monotonic time. A test may change it. */
  dateOffset = Date.UTC(2030, 0) - 61_000;
  readonly timers = new Set<ManualTimer>();
  // Not 0, where a time and a duration look alike.
  private time = 61_000;

  get keepsProcessAlive(): boolean {
    return [...this.timers].some((timer) => timer.hasRef);
  }

  now(): number {
    return this.time;
  }

  epochMs(): number {
    return this.time + this.dateOffset;
  }

  setTimeout(callback: () => void, ms: number): ManualTimer {
    const timer = new ManualTimer(this.time + Math.max(ms, 1), AsyncResource.bind(callback));
    this.timers.add(timer);
    return timer;
  }

  clearTimeout(timer: unknown): void {
    this.timers.delete(timer as ManualTimer);
  }

  nextTick(callback: () => void): void {
    process.nextTick(callback);
  }

  soon(callback: () => void): void {
    this.setTimeout(callback, 1);
  }

  /** Fires each timer on the way at its own time. */
  async advance(ms: number): Promise<void> {
    const end = this.time + ms;
    for (let fired = 0; fired < 1000; fired++) {
      await settle();
      const [timer] = [...this.timers].sort((a, b) => a.firesAt - b.firesAt);
      if (!timer || timer.firesAt > end) return void (this.time = end);
      this.time = Math.max(this.time, timer.firesAt);
      this.timers.delete(timer);
      timer.callback();
    }
    throw new Error('Timers keep firing');
  }

  /** One turn of the event loop: fires the timers that are due now, and none that those set. */
  fireDue(): void {
    for (const timer of [...this.timers].filter(({ firesAt }) => firesAt <= this.time))
      if (this.timers.delete(timer)) timer.callback();
  }

  /** Time passes and no timer fires, as when the event loop is blocked. */
  stall(ms: number): void {
    this.time += ms;
  }
}
