import {
  ignore,
  type KindRules,
  type LocalQueue,
  Places,
  RULES,
  type StoreQueue,
  type Primitives,
  type RecordedWait,
  type RecordedWaits,
  WAITER_LIFE_MS,
  type Store,
  type WaitReport,
} from '../../../core/src/internal.js';
import { MemoryLatch, MemoryPermits, MemorySemaphore } from './counters.js';
import { MemoryJob } from './job.js';
import { MemoryLimiter } from './limiter.js';
import { MemoryLock } from './lock.js';
import type { MemoryState } from './state.js';

/** Every other kind is a `MemoryLock`. */
const CLASSES = {
  limiter: MemoryLimiter,
  job: MemoryJob,
  semaphore: MemorySemaphore,
  fairSemaphore: MemorySemaphore,
  permit: MemoryPermits,
  fairPermit: MemoryPermits,
  latch: MemoryLatch,
};

/** Every kind, in memory. It uses promises alone, so fake timers cannot hold it up. */
export class MemoryStore implements Store {
  constructor(private readonly state: MemoryState) {}

  open<Row extends keyof Primitives>(kind: Row, name: string, limit?: number): Primitives[Row] {
    const Class = kind in CLASSES ? CLASSES[kind as keyof typeof CLASSES] : MemoryLock;
    return new Class(this.state, name, RULES[kind], limit) as never;
  }

  openQueue(_rules: KindRules, queue: LocalQueue): StoreQueue {
    return new Places(queue);
  }

  /** It gives every wait, whatever was searched for. */
  exchangeWaits({ reporter, added, ended }: WaitReport): Promise<RecordedWaits> {
    const { state } = this;
    return state.run('', () => {
      const time = state.clock.now();
      const own = state.waits.get(reporter) ?? new Map<string, RecordedWait>();
      for (const id of ended) own.delete(id);
      for (const { id, waitedMs, details } of added.filter((it) => !own.has(it.id))) {
        const order = ++state.waitsRecorded;
        own.set(id, { id, order, since: time - waitedMs, reportedAt: time, details });
      }
      for (const [id, wait] of own) own.set(id, { ...wait, reportedAt: time });
      if (own.size > 0) state.waits.set(reporter, own);
      else state.waits.delete(reporter);
      const waits = [...state.waits.values()].flatMap((it) => [...it.values()]);
      const isAlive = ({ reportedAt }: RecordedWait): boolean => time - reportedAt < WAITER_LIFE_MS;
      return { time, ownCount: own.size, waits: waits.filter(isAlive) };
    });
  }

  ping(): Promise<void> {
    return this.state.run('', ignore);
  }

  close(): void {}
}
