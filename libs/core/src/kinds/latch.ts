import { GRANTED, RELEASED } from '../model/store.js';
import type { Attempt, Claim, LatchPrimitive, Listener, Release } from '../model/store.js';
import type { Place } from '../redis/names.js';
import type { Server } from '../redis/server.js';
import { Counter } from './counter.js';
import { RECHECK_MS } from './protocol.js';

/** Tells Redisson's waiters that the latch is counting again. */
const CLOSED = '1';

export class Latch implements LatchPrimitive {
  readonly kind = 'latch';
  readonly admits = 'all';
  readonly name: string;
  readonly id: string;
  private readonly counter: Counter;

  constructor(server: Server, place: Place) {
    this.name = place.name;
    this.id = `latch:${place.name}`;
    this.counter = new Counter(server, place, place.latchChannel);
  }

  async trySet(count: number, changeId: string): Promise<boolean> {
    // A latch at 0 is one that is not there.
    return count === 0 ? (await this.count()) === 0 : this.counter.trySet(count, CLOSED, changeId);
  }

  countDown(changeId: string): Promise<void> {
    return this.counter.countDown(changeId);
  }

  count(): Promise<number> {
    return this.counter.read();
  }

  delete(changeId: string): Promise<boolean> {
    return this.counter.delete(changeId);
  }

  async attempt(): Promise<Attempt> {
    return (await this.count()) > 0 ? { granted: false, retryInMs: RECHECK_MS } : GRANTED;
  }

  /** Passing a latch takes nothing, so there is nothing to undo. */
  release(): Promise<Release> {
    return Promise.resolve(RELEASED);
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.counter.listen(listener);
  }
}
