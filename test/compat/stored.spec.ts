// A release of each format fills Redis and is killed. Today's build then opens what it left.
import type { JobInspection, Leader } from 'nestjs-rlock/core';
import { beforeAll, describe, expect, it } from 'vitest';
import { root } from '#scripts/commands';
import { buildRelease, STORED_FORMATS } from '#scripts/releases';
import { range } from '../support/promises.js';
import { startRedis } from '../support/redis-server.js';
import { DETACHABLE, type LeasedKind } from './support/kinds.js';
import { type Replica, startReplica } from './support/replica.js';
import { timeless } from './support/timeless.js';

const LOCKS = [
  'reentrant',
  'fair',
  'fenced',
  'read',
  'write',
  'multi',
  'mixedMulti',
  'red',
] as const;
const TICK = Date.UTC(2024, 0, 1);

describe.each(STORED_FORMATS)('today, on a Redis of format $version', ({ version, commit }) => {
  let today: Replica;
  const writers: ((old: Replica) => Promise<void>)[] = [];

  /** A test in two halves: `write` runs before the old process dies, and `open` gets its result. */
  function opens<T>(
    what: string,
    write: (old: Replica, name: string) => Promise<T>,
    open: (left: T, name: string) => Promise<void>,
  ) {
    const name = `stored:${writers.length}`;
    let left: T;
    writers.push(async (old) => void (left = await write(old, name)));
    it(`opens ${what}`, () => open(left, name));
  }

  beforeAll(async () => {
    const [redis, ...nodes] = await Promise.all(range(4).map(async () => (await startRedis()).url));
    const servers = { redis: redis!, nodes };
    const old = await startReplica({ ...servers, packageFolder: await buildRelease(commit) });
    for (const write of writers) await write(old);
    await old.kill();
    today = await startReplica({ ...servers, packageFolder: root });
  });

  const locks: readonly LeasedKind[] = version >= 2 ? [...LOCKS, 'limiter'] : LOCKS;
  for (const kind of locks) {
    opens(
      `a held ${kind} lock`,
      async (old, name) => {
        await old.lock(kind, name, { label: 'Orders.place' });
        return { pid: old.pid, seen: timeless(await old.call(kind, name, 'inspect')) };
      },
      async ({ pid, seen }, name) => {
        const rival = kind === 'read' ? 'write' : kind;
        expect(seen.holders[0]).toMatchObject({ pid, label: 'Orders.place' });
        expect(timeless(await today.call(kind, name, 'inspect'))).toMatchObject(seen);
        expect(await today.tryLock(rival, name)).toBeNull();
        expect(await today.call(kind, name, 'forceUnlock')).toBe(true);
        expect(await today.tryLock(rival, name)).not.toBeNull();
      },
    );
  }

  opens(
    'a fencing counter',
    async (old, name) => {
      await old.unlock(await old.lock('fenced', name));
      const hold = await old.lock('fenced', name);
      await old.unlock(hold);
      return hold.fencingToken!;
    },
    async (token, name) => {
      expect(await today.call('fenced', name, 'getToken')).toBe(token);
      expect((await today.lock('fenced', name)).fencingToken).toBeGreaterThan(token);
    },
  );

  opens(
    'a semaphore',
    async (old, name) => {
      await old.call('semaphore', name, 'trySetPermits', 5);
      await old.call('semaphore', name, 'acquire', 3);
    },
    async (_, name) => {
      const call = today.call.bind(today, 'semaphore', name);
      expect(await call('trySetPermits', 9)).toBe(false);
      expect(await call('tryAcquire', 3)).toBe(false);
      await call('release', 3);
      expect(await call('drainPermits')).toBe(5);
    },
  );

  opens(
    'expiring permits',
    async (old, name) => {
      await old.call('permits', name, 'trySetPermits', 3);
      await old.lock('permit', name);
      await old.lock('permit', name);
    },
    async (_, name) => {
      const call = today.call.bind(today, 'permits', name);
      expect([await call('availablePermits'), await call('acquiredPermits')]).toEqual([1, 2]);
      expect(await today.tryLock('permit', name)).not.toBeNull();
      expect(await today.tryLock('permit', name)).toBeNull();
    },
  );

  opens(
    'a latch',
    async (old, name) => {
      await old.call('latch', name, 'trySetCount', 2);
      await old.call('latch', name, 'countDown');
    },
    async (_, name) => {
      const call = today.call.bind(today, 'latch', name);
      expect(await call('getCount')).toBe(1);
      expect(await call('await', { waitTime: 0 })).toBe(false);
      await call('countDown');
      expect(await call('await', { waitTime: 0 })).toBe(true);
    },
  );

  if (version < 2) return;

  opens(
    'a limiter that has room for one more',
    (old, name) => Promise.all(range(2).map(() => old.lock('limiterOfThree', name))),
    async (_, name) => {
      expect(await today.tryLock('limiterOfThree', name)).not.toBeNull();
      expect(await today.tryLock('limiterOfThree', name)).toBeNull();
    },
  );

  opens(
    'a job, with its last run and one that is under way',
    async (old, name) => {
      await old.runTick(name, TICK);
      const token = await old.beginRun(name, TICK + 1);
      return { token, seen: (await old.call('job', name, 'inspect')) as JobInspection };
    },
    async ({ token, seen }, name) => {
      expect(seen).toMatchObject({ lastRun: { outcome: 'succeeded' }, running: [{ attempt: 1 }] });
      expect(await today.call('job', name, 'inspect')).toMatchObject({
        ...seen,
        running: seen.running.map((run) => ({ ...run, durationMs: expect.any(Number) })),
      });
      expect(await today.runTick(name, TICK)).toEqual({ ran: false, reason: 'claimed' });
      expect(await today.runTick(name, TICK + 2)).toEqual({ ran: false, reason: 'overlap' });
      expect(await today.beginRun(name, TICK + 3, { overlap: 'allow' })).toBeGreaterThan(token);
    },
  );

  opens(
    'an election',
    async (old, name) => {
      await old.lead(name);
      return (await old.call('election', name, 'leader')) as Leader;
    },
    async ({ owner, pid, fencingToken }, name) => {
      const leader = { owner, pid, fencingToken, isSelf: false };
      expect(await today.call('election', name, 'leader')).toMatchObject(leader);
    },
  );

  for (const kind of DETACHABLE) {
    opens(
      `a ticket for ${kind}`,
      async (old, name) => {
        if (kind === 'permit') await old.call('permits', name, 'trySetPermits', 1);
        const hold = await old.lock(kind, name);
        return { token: hold.fencingToken, ticket: await old.detach(hold) };
      },
      async ({ token, ticket }, name) => {
        expect(await today.tryLock(kind, name)).toBeNull();
        const adopted = await today.adopt(ticket);
        expect(adopted.fencingToken).toBe(token);
        await today.unlock(adopted);
        expect(await today.tryLock(kind, name)).not.toBeNull();
      },
    );
  }
});
