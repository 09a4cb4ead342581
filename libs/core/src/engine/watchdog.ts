import { now } from '../model/support.js';
import { Alarm } from '../model/alarm.js';

export interface Watched {
  /** When it next needs attention. Tell the watchdog after changing it. */
  readonly dueAt: number;
  /** Its place in the watchdog's heap, or -1. */
  position: number;
  /** Must move `dueAt` past `time`, or leave the watchdog. */
  onDue(time: number): void;
}

/** One timer for many deadlines: a binary heap, soonest first. */
export class Watchdog<Item extends Watched> {
  private readonly heap: Item[] = [];
  private readonly alarm: Alarm;

  constructor({ keepsProcessAlive }: { keepsProcessAlive: boolean }) {
    this.alarm = new Alarm(() => this.ring(), keepsProcessAlive);
  }

  /** Adds the item, or moves it to suit its `dueAt`. */
  watch(item: Item): void {
    if (item.position === -1) item.position = this.heap.push(item) - 1;
    this.sift(item, item.position);
    this.alarm.ringBy(item.dueAt);
  }

  forget(item: Item): void {
    if (item.position === -1) return;
    const last = this.heap.pop();
    if (last && last !== item) this.sift(last, item.position);
    item.position = -1;
    if (this.heap.length === 0) this.alarm.cancel();
  }

  all(): Item[] {
    return [...this.heap];
  }

  private ring(): void {
    const time = now();
    for (let first = this.heap[0]; first; first = this.heap[0]) {
      if (first.dueAt > time) return this.alarm.ringBy(first.dueAt);
      first.onDue(time);
    }
  }

  private sift(item: Item, from: number): void {
    let position = from;
    for (let other; (other = this.misplacedNeighbour(item, position));) {
      const vacated = other.position;
      this.place(other, position);
      position = vacated;
    }
    this.place(item, position);
  }

  /** The parent or child that `item` would be out of order with, if it stood at `position`. */
  private misplacedNeighbour(item: Item, position: number): Item | undefined {
    const parent = position > 0 ? this.heap[(position - 1) >> 1] : undefined;
    if (parent && parent.dueAt > item.dueAt) return parent;
    const left = this.heap[2 * position + 1];
    const right = this.heap[2 * position + 2];
    const child = left && right && right.dueAt < left.dueAt ? right : left;
    return child && child.dueAt < item.dueAt ? child : undefined;
  }

  private place(item: Item, position: number): void {
    this.heap[position] = item;
    item.position = position;
  }
}
