import { describe, it } from 'vitest';
import { until } from '../../support/until.js';
import { LONG_LEASE, newName, PAST_THE_LEASE, SHORT_LEASE, type Arena } from '../support/arena.js';
import { DIRECTIONS, ownerOn, type Owner, type Side } from '../support/owners.js';

type Ask = (waiter: Owner) => Promise<unknown>;

const MIXED: Side[] = ['Node', 'Java', 'Java', 'Node', 'Node', 'Java', 'Node'];

/** Lines up waiters one by one. Each leaves as soon as it is served. */
class Line {
  readonly name = newName();
  private readonly served: number[] = [];
  private readonly turns: Promise<void>[] = [];

  constructor(private readonly arena: Arena) {}

  async hold(side: Side, watchdogTimeout?: number) {
    const holder = ownerOn(this.arena, side, 'fair', this.name, { watchdogTimeout });
    await holder.lock();
    return holder;
  }

  async join(sides: Side[], ask: Ask = (waiter) => waiter.lock()) {
    for (const side of sides) {
      const place = this.turns.length;
      const waiter = ownerOn(this.arena, side, 'fair', this.name);
      await this.untilOneMore(() => {
        const turn = ask(waiter).then(() => {
          this.served.push(place);
          return waiter.unlock();
        });
        this.turns.push(turn);
      });
    }
  }

  async untilOneMore(enqueue: () => void) {
    const before = await this.queued();
    enqueue();
    await until(async () => (await this.queued()).some((owner) => !before.includes(owner)));
  }

  queued() {
    return this.arena.redis.lrange(`redisson_lock_queue:{${this.name}}`, 0, -1);
  }

  async orderServed() {
    await Promise.all(this.turns);
    return this.served;
  }
}

export function fairQueueCases(arena: () => Arena) {
  describe.each(DIRECTIONS)('behind a $first holder', ({ first, second }) => {
    it.for<[string, Ask]>([
      ['without limit', (waiter) => waiter.lock()],
      ['with a limit', (waiter) => waiter.tryLock(50_000)],
      ['with a limit above Redisson’s fair wait', (waiter) => waiter.tryLock(LONG_LEASE)],
    ])('serves in order of arrival a mixed queue that waits %s', async ([, ask], { expect }) => {
      const line = new Line(arena());
      const holder = await line.hold(first);
      await line.join([second, ...MIXED], ask);
      await holder.unlock();
      expect(await line.orderServed()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
      expect(await line.queued()).toEqual([]);
    });

    it(`does not let a ${first} newcomer pass a ${second} waiter`, async ({ expect }) => {
      const line = new Line(arena());
      const holder = await line.hold(first);
      const waiter = ownerOn(arena(), second, 'fair', line.name);
      const granted = waiter.lock();
      await waiter.untilWaiting();
      await holder.unlock();
      expect(await holder.tryLock()).toBe(false);
      await granted;
      await waiter.unlock();
    });
  });
}

export function slowFairQueueCases(arena: () => Arena) {
  describe.each(DIRECTIONS)('behind a $first holder', ({ first, second }) => {
    it('keeps a mixed queue in order through a long renewed hold', async ({ expect }) => {
      const line = new Line(arena());
      const holder = await line.hold(first, SHORT_LEASE);
      await line.join(MIXED);
      // This also outlasts the five seconds that one heartbeat of a Node waiter is good for.
      const latecomer = ownerOn(arena(), second, 'fair', line.name);
      expect(await latecomer.tryLock(PAST_THE_LEASE)).toBe(false);

      await holder.unlock();
      expect(await line.orderServed()).toEqual([0, 1, 2, 3, 4, 5, 6]);
    });

    it(`keeps the order when a ${second} waiter ahead gives up`, async ({ expect }) => {
      const line = new Line(arena());
      const holder = await line.hold(first);
      const quitter = ownerOn(arena(), second, 'fair', line.name);
      let outcome: Promise<boolean> | undefined;
      await line.untilOneMore(() => (outcome = quitter.tryLock(PAST_THE_LEASE)));
      await line.join(MIXED);
      expect(await outcome).toBe(false);

      await holder.unlock();
      expect(await line.orderServed()).toEqual([0, 1, 2, 3, 4, 5, 6]);
    });
  });
}
