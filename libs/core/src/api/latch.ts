import type { RCountDownLatch } from '../model/locks.js';
import type { Numeric, WaitOptions } from '../model/options.js';
import type { LatchPrimitive } from '../model/store.js';
import { readAcquireOptions, unbounded, WAIT_OPTIONS } from './acquire-options.js';
import { requireCount } from './checks.js';
import { Synchronizer } from './synchronizer.js';

export class CountDownLatch extends Synchronizer<LatchPrimitive> implements RCountDownLatch {
  async trySetCount(count: Numeric): Promise<boolean> {
    const start = requireCount('count', count, { min: 0 });
    return this.command((latch, changeId) => latch.trySet(start, changeId));
  }

  countDown(): Promise<void> {
    return this.command((latch, changeId) => latch.countDown(changeId));
  }

  getCount(): Promise<number> {
    return this.command((latch) => latch.count());
  }

  async await(options?: WaitOptions): Promise<boolean> {
    const resolved = readAcquireOptions(options, unbounded(this.engine.settings), WAIT_OPTIONS);
    return this.engine.locker.waitFor(this.primitive, resolved);
  }
}
