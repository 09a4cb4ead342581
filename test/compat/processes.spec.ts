// A rolling deploy: processes of the last release and of today's build, on the same servers.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LockInspection } from 'nestjs-rlock/core';
import { beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { root } from '#scripts/commands';
import { buildRelease, LAST_RELEASE } from '#scripts/releases';
import { channelsOf } from '../support/leftovers.js';
import { range, watched } from '../support/promises.js';
import { type RedisServer, startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { DETACHABLE, type LeasedKind } from './support/kinds.js';
import { type Replica, startReplica } from './support/replica.js';
import { timeless } from './support/timeless.js';

/** What one process holds, and what that keeps another from taking. */
const CONFLICTS: readonly (readonly [held: LeasedKind, wanted: LeasedKind])[] = [
  ['reentrant', 'reentrant'],
  ['polling', 'polling'],
  ['polling', 'reentrant'],
  ['reentrant', 'polling'],
  ['fair', 'fair'],
  ['fenced', 'fenced'],
  ['read', 'write'],
  ['write', 'read'],
  ['write', 'write'],
  ['multi', 'multi'],
  ['mixedMulti', 'mixedMulti'],
  ['red', 'red'],
  ['limiter', 'limiter'],
  ['permit', 'permit'],
];
const LOCK_CONFLICTS = CONFLICTS.filter(([held]) => held !== 'permit');
const HAND_OVERS = 10;
/** In the past, so that it is due at once. */
const TICK = Date.UTC(2024, 0, 1);

let redis: RedisServer;
let nodes: RedisServer[];
let name: string;

beforeAll(async () => {
  [redis, nodes] = await Promise.all([startRedis(), Promise.all(range(3).map(() => startRedis()))]);
});
beforeEach(() => void (name = randomUUID()));

interface Side {
  readonly plain: Replica;
  /** Its timers are stopped: if it wakes, a message woke it. */
  readonly listener: Replica;
}

async function startSide(packageFolder: string): Promise<Side> {
  const settings = { packageFolder, redis: redis.url, nodes: nodes.map(({ url }) => url) };
  const [plain, listener] = await Promise.all([
    startReplica(settings),
    startReplica({ ...settings, messagesOnly: true }),
  ]);
  return { plain, listener };
}

async function prepare(replica: Replica, kind: LeasedKind | 'semaphore') {
  if (kind === 'permit') await replica.call('permits', name, 'trySetPermits', 1);
  if (kind === 'semaphore') await replica.call('semaphore', name, 'trySetPermits', 1);
}

/** Waits until the replica has subscribed, and the attempt that follows a subscription is over. */
async function untilAsleep(replica: Replica, servers = [redis]) {
  for (const server of servers) {
    await until(async () => (await channelsOf([server], `*${name}*`)).length > 0);
  }
  await replica.ping();
  await replica.ping();
}

async function untilQueued(replica: Replica, kind: LeasedKind, count: number) {
  await until(async () => (await replica.call(kind, name, 'inspect')).waiters.length === count);
}

describe('the last release and today', { timeout: 30_000 }, () => {
  let sides: Record<'old' | 'new', Side>;
  beforeAll(async () => {
    const [old, today] = await Promise.all([await buildRelease(LAST_RELEASE), root].map(startSide));
    sides = { old: old!, new: today! };
  });

  it.each(['old', 'new'] as const)('the %s listener needs a message', async (side) => {
    const { plain, listener } = sides[side];
    const waiting = watched(listener.call('semaphore', name, 'acquire'));
    await untilAsleep(listener);
    await redis.admin.set(name, 1);
    // Longer than the recheck, which would find the permit.
    await sleep(1300);
    expect(waiting.isSettled).toBe(false);
    await plain.call('semaphore', name, 'release');
    await waiting;
  });

  it.each(['reentrant', 'polling'] as const)(
    'gives an old %s process its turns, beside callers that hand over in memory',
    async (kind) => {
      // Only a turn of the old process adds to the hand-overs, and the new callers never pause.
      const goal = { tallyKey: `tally:${name}`, handOvers: 40 };
      const hogging = sides.new.plain.hog(name, goal);
      await until(() => redis.admin.exists(goal.tallyKey));
      const olds = await sides.old.plain.contend(kind, name, goal);
      const { grants, inMemory } = await hogging;

      expect(inMemory).toBeGreaterThan(0);
      expect(olds).toBeGreaterThanOrEqual(goal.handOvers / 2);
      const tally = JSON.parse((await redis.admin.get(goal.tallyKey))!);
      expect(tally.grants).toBe(grants + olds);
    },
  );

  describe.each([
    ['old', 'new'],
    ['new', 'old'],
  ] as const)('%s first, then %s', (firstSide, secondSide) => {
    let first: Replica;
    let second: Replica;
    let listener: Replica;
    beforeAll(() => {
      first = sides[firstSide].plain;
      ({ plain: second, listener } = sides[secondSide]);
    });

    it.each(CONFLICTS)('%s keeps out %s until it is released', async (held, wanted) => {
      await prepare(first, held);
      const hold = await first.lock(held, name);
      expect(await second.tryLock(wanted, name)).toBeNull();
      await first.unlock(hold);
      await second.unlock(await second.lock(wanted, name));
    });

    it.each(CONFLICTS.filter(([, wanted]) => wanted !== 'polling'))(
      'releasing %s wakes %s by a message',
      async (held, wanted) => {
        await prepare(first, held);
        const hold = await first.lock(held, name);
        const waiting = watched(listener.lock(wanted, name));
        await untilAsleep(listener, wanted === 'red' ? nodes : [redis]);
        expect(waiting.isSettled).toBe(false);
        await first.unlock(hold);
        await listener.unlock(await waiting);
      },
    );

    it.each([...CONFLICTS, ['semaphore', 'semaphore'] as const])(
      '%s and %s share a hot key, and lose no update',
      async (one, other) => {
        await prepare(first, one);
        const goal = { tallyKey: `tally:${name}`, handOvers: HAND_OVERS };
        const [firsts, seconds] = await Promise.all([
          first.contend(one, name, goal),
          second.contend(other, name, goal),
        ]);
        const tally = JSON.parse((await redis.admin.get(goal.tallyKey))!);
        expect(tally).toMatchObject({ grants: firsts + seconds, tokensOutOfOrder: 0 });
        if (one === 'fenced') expect(tally.lastToken).toBeGreaterThanOrEqual(tally.grants);
      },
    );

    it.each(LOCK_CONFLICTS)('inspects and forces %s, with %s waiting', async (held, wanted) => {
      const hold = await first.lock(held, name, { label: 'Orders.place' });
      const seenBy = async ({ plain }: Side) => timeless(await plain.call(held, name, 'inspect'));
      const seenByOld = await seenBy(sides.old);
      expect(seenByOld.holders[0]).toMatchObject({ pid: first.pid, label: 'Orders.place' });
      expect(await seenBy(sides.new)).toMatchObject(seenByOld);
      expect(await second.call(held, name, 'remainTimeToLive')).toBeGreaterThan(0);

      const waiting = first.lock(wanted, name);
      expect(await second.call(held, name, 'forceUnlock')).toBe(true);
      const next = await waiting;
      await expect(first.unlock(hold)).rejects.toMatchObject({ code: 'LOCK_LOST' });
      await first.unlock(next);
    });

    it.each(['reentrant', 'polling', 'fair', 'fenced', 'write'] as const)(
      'sees who waits for a %s lock',
      async (kind) => {
        const hold = await first.lock(kind, name);
        const waiting = second.lock(kind, name);
        await untilQueued(first, kind, 1);
        expect(await first.call(kind, name, 'inspect')).toMatchObject({
          waiters: [{ pid: second.pid }],
        });
        await first.unlock(hold);
        await second.unlock(await waiting);
      },
    );

    it('serves a mixed fair queue in order of arrival', async () => {
      const hold = await first.lock('fair', name);
      const arrivals = [second, first, first, second, second, first];
      const served: number[] = [];
      const turns: Promise<void>[] = [];
      for (const [place, replica] of arrivals.entries()) {
        turns.push(
          replica.lock('fair', name).then((turn) => {
            served.push(place);
            return replica.unlock(turn);
          }),
        );
        await untilQueued(second, 'fair', place + 1);
      }
      const { waiters }: LockInspection = await second.call('fair', name, 'inspect');
      expect(waiters.map(({ pid }) => pid)).toEqual(arrivals.map(({ pid }) => pid));

      await first.unlock(hold);
      await Promise.all(turns);
      expect(served).toEqual(range(arrivals.length));
    });

    it("goes on from the other's fencing token", async () => {
      let last = 0;
      for (const replica of [first, first, second, first, second, second]) {
        const hold = await replica.lock('fenced', name);
        expect(hold.fencingToken).toBeGreaterThan(last);
        last = hold.fencingToken!;
        await replica.unlock(hold);
      }
    });

    it('reads together, and keeps a writer out until the last reader has left', async () => {
      const [early, late] = [await first.lock('read', name), await second.tryLock('read', name)];
      expect(late).not.toBeNull();
      await first.unlock(early);
      expect(await first.tryLock('write', name)).toBeNull();
      await second.unlock(late!);
      await first.unlock(await first.lock('write', name));
    });

    it("holds each member of a multi-lock against the other's single locks", async () => {
      const hold = await first.lock('multi', name);
      expect(await second.tryLock('reentrant', `{${name}}a`)).toBeNull();
      expect(await second.tryLock('reentrant', `{${name}}b`)).toBeNull();
      await first.unlock(hold);
    });

    it('takes over what the other never released, once its lease has run out', async () => {
      await first.call('permits', `${name}:permit`, 'trySetPermits', 1);
      await Promise.all(
        CONFLICTS.filter(([held, wanted]) => held === wanted).map(async ([kind]) => {
          // A grant that takes longer than its lease is refused, so this allows for a busy machine.
          await first.lock(kind, `${name}:${kind}`, { leaseTime: 2000 });
          await second.unlock(await second.lock(kind, `${name}:${kind}`));
        }),
      );
    });

    it("counts the other's semaphore, and is woken by its release", async () => {
      const [one, other] = [first, second].map((it) => it.call.bind(it, 'semaphore', name));
      await one!('trySetPermits', 5);
      await one!('acquire', 3);
      expect(await other!('trySetPermits', 9)).toBe(false);
      expect(await other!('availablePermits')).toBe(2);
      expect(await other!('tryAcquire', 3)).toBe(false);

      const waiting = watched(listener.call('semaphore', name, 'acquire', 4));
      await untilAsleep(listener);
      expect(waiting.isSettled).toBe(false);
      await one!('release', 3);
      await waiting;
      expect(await one!('drainPermits')).toBe(1);
      expect(await other!('delete')).toBe(true);
    });

    it("counts the other's expiring permits", async () => {
      const [one, other] = [first, second].map((it) => it.call.bind(it, 'permits', name));
      const counts = async () => [
        await other!('availablePermits'),
        await other!('acquiredPermits'),
      ];
      await one!('trySetPermits', 3);
      const holds = [await first.lock('permit', name), await first.lock('permit', name)];
      expect(await other!('trySetPermits', 9)).toBe(false);
      expect(await counts()).toEqual([1, 2]);
      await one!('addPermits', 2);
      for (const hold of holds) await first.unlock(hold);
      expect(await counts()).toEqual([5, 0]);
    });

    it("counts down the other's latch, and is woken when it opens", async () => {
      const [one, other] = [first, second].map((it) => it.call.bind(it, 'latch', name));
      await one!('trySetCount', 2);
      expect(await other!('trySetCount', 9)).toBe(false);
      const waiting = watched(listener.call('latch', name, 'await'));
      await other!('countDown');
      expect(await one!('getCount')).toBe(1);

      await untilAsleep(listener);
      expect(waiting.isSettled).toBe(false);
      await one!('countDown');
      expect(await waiting).toBe(true);
    });

    it("counts the other's holders against a limit", async () => {
      const holds = [];
      for (const replica of [first, second, first]) {
        holds.push(await replica.lock('limiterOfThree', name));
      }
      expect(await second.tryLock('limiterOfThree', name)).toBeNull();
      await first.unlock(holds[0]!);
      expect(await second.tryLock('limiterOfThree', name)).not.toBeNull();
      expect(await first.tryLock('limiterOfThree', name)).toBeNull();
    });

    it('runs each tick that both ask for once, with rising tokens', async () => {
      let last = 0;
      for (const step of range(10)) {
        // Asked in turn, and then at once.
        const ask = (replica: Replica) => replica.runTick(name, TICK + step);
        const [one, other] = step % 2 === 0 ? [first, second] : [second, first];
        const results =
          step < 4 ? [await ask(one), await ask(other)] : await Promise.all([one, other].map(ask));

        const tokens = results.flatMap((it) => (it.ran ? [it.result] : []));
        expect(tokens).toHaveLength(1);
        expect(results).toContainEqual({ ran: false, reason: 'claimed' });
        expect(tokens[0]).toBeGreaterThan(last);
        last = tokens[0]!;
      }
    });

    it("skips a tick during the other's run, and is woken for a queued one", async () => {
      const token = await first.beginRun(name, TICK);
      expect(await second.runTick(name, TICK + 1)).toEqual({ ran: false, reason: 'overlap' });
      expect(await second.call('job', name, 'inspect')).toMatchObject({
        running: [{ pid: first.pid, tick: new Date(TICK) }],
      });

      const queued = watched(listener.beginRun(name, TICK + 2, { overlap: 'queue' }));
      await untilAsleep(listener);
      expect(queued.isSettled).toBe(false);
      await first.endRun(name);
      expect(await queued).toBeGreaterThan(token);
      await listener.endRun(name);
      expect(await first.call('job', name, 'inspect')).toMatchObject({
        lastRun: { pid: listener.pid, tick: new Date(TICK + 2), outcome: 'succeeded' },
      });
    });

    it("follows the other's leader, and is woken to lead with a higher token", async () => {
      const token = await first.lead(name);
      const next = watched(listener.lead(name));
      await untilAsleep(listener);
      expect(next.isSettled).toBe(false);
      expect(await second.call('election', name, 'leader')).toMatchObject({
        pid: first.pid,
        fencingToken: token,
      });

      await first.leaveElection(name);
      expect(await next).toBeGreaterThan(token);
      await listener.leaveElection(name);
    });

    it.each(DETACHABLE)("adopts the other's ticket for %s, once", async (kind) => {
      await prepare(first, kind);
      const hold = await first.lock(kind, name);
      const ticket = await first.detach(hold);
      expect(await second.tryLock(kind, name)).toBeNull();

      const adopted = await second.adopt(ticket);
      expect(adopted.fencingToken).toBe(hold.fencingToken);
      await expect(first.adopt(ticket)).rejects.toMatchObject({ code: 'LOCK_LOST' });
      expect(await first.tryLock(kind, name)).toBeNull();
      await second.unlock(adopted);
      await first.unlock(await first.lock(kind, name));
    });
  });
});
