import { runDetached } from '../model/support.js';
import { type Clock, type NativeTimer, realClock } from './clock.js';

const MAX_NATIVE_DELAY_MS = 2 ** 31 - 1;

/** Something that is due at a time. Leases and waiters extend it, which saves an object each. */
export abstract class Timer {
  dueAt = Infinity;
  /** Its index in the heap, or -1 while it is not set. */
  position = -1;
  abstract readonly keepsProcessAlive: boolean;

  abstract fire(): void;
}

export function timerOf(fire: () => void, keepsProcessAlive: boolean): Timer {
  return { dueAt: Infinity, position: -1, keepsProcessAlive, fire };
}

/** The queues that have a native timer running. */
const running = new Set<DeadlineQueue>();

/** Many timers on one native timer: a binary heap, soonest first. A timer never fires early. */
export class DeadlineQueue {
  private readonly heap: Timer[] = [];
  private native: { readonly timer: NativeTimer; readonly firesAt: number } | undefined;
  private keepAliveCount = 0;

  constructor(readonly clock: Clock) {}

  /** Sets or moves the timer. `Infinity` cancels it. */
  set(timer: Timer, dueAt: number): void {
    if (dueAt === Infinity) return this.cancel(timer);
    timer.dueAt = dueAt;
    if (timer.position === -1) {
      timer.position = this.heap.push(timer) - 1;
      if (timer.keepsProcessAlive && this.keepAliveCount++ === 0) this.native?.timer.ref();
    }
    this.sift(timer, timer.position);
    this.startNativeBy(dueAt);
  }

  after(ms: number, callback: () => void, keepsProcessAlive = false): Timer {
    const timer = timerOf(callback, keepsProcessAlive);
    this.set(timer, this.clock.now() + ms);
    return timer;
  }

  cancel(timer: Timer | undefined): void {
    if (!timer || timer.position === -1) return;
    const last = this.heap.pop()!;
    if (last !== timer) this.sift(last, timer.position);
    timer.position = -1;
    timer.dueAt = Infinity;
    if (timer.keepsProcessAlive && --this.keepAliveCount === 0) this.native?.timer.unref();
    if (this.heap.length === 0) this.stopNative();
  }

  all(): Timer[] {
    return [...this.heap];
  }

  /** After a stall, Node can deliver a reply before timers that are long due. This fires them. */
  fireOverdueInProcess(time: number): void {
    for (const queue of running)
      if (queue.clock === this.clock && queue.heap[0]!.dueAt <= time)
        runDetached(queue.fireDue.bind(queue, time));
  }

  private fireDue(time: number): void {
    for (let first = this.heap[0]; first && first.dueAt <= time; first = this.heap[0]) {
      this.cancel(first);
      try {
        first.fire();
      } catch (error) {
        // It is still reported as uncaught, but after the other timers have had their turn.
        this.clock.nextTick(() => {
          throw error;
        });
      }
    }
  }

  /** A native timer that is set for sooner stays: waking for nothing costs less than moving it. */
  private startNativeBy(firesAt: number): void {
    if (this.native && this.native.firesAt <= firesAt) return;
    this.stopNative();
    const { clock } = this;
    const delay = Math.min(Math.max(Math.ceil(firesAt - clock.now()), 0), MAX_NATIVE_DELAY_MS);
    const timer = runDetached(() => clock.setTimeout(this.onNativeTimer, delay));
    if (this.keepAliveCount === 0) timer.unref();
    this.native = { timer, firesAt };
    running.add(this);
  }

  private stopNative(): void {
    if (this.native) this.clock.clearTimeout(this.native.timer);
    this.native = undefined;
    running.delete(this);
  }

  private readonly onNativeTimer = (): void => {
    this.fireDue(this.clock.now());
    this.stopNative();
    if (this.heap[0]) this.startNativeBy(this.heap[0].dueAt);
  };

  private sift(timer: Timer, from: number): void {
    let position = from;
    for (let other; (other = this.misplacedNeighbour(timer, position));) {
      const vacated = other.position;
      this.heap[(other.position = position)] = other;
      position = vacated;
    }
    this.heap[(timer.position = position)] = timer;
  }

  /** The parent or child that `timer` would be out of order with, if it stood at `position`. */
  private misplacedNeighbour(timer: Timer, position: number): Timer | undefined {
    const parent = position > 0 ? this.heap[(position - 1) >> 1] : undefined;
    if (parent && parent.dueAt > timer.dueAt) return parent;
    const left = this.heap[2 * position + 1];
    const right = this.heap[2 * position + 2];
    const child = left && right && right.dueAt < left.dueAt ? right : left;
    return child && child.dueAt < timer.dueAt ? child : undefined;
  }
}

/** The time-outs and retries of every connection in the process. */
export const connectionTimers = new DeadlineQueue(realClock);
