import type { LockClient } from 'nestjs-rlock/core';
import { expect, it } from 'vitest';
import { AGES } from '../support/clients.js';
import { range } from '../support/promises.js';
import { until } from '../support/until.js';
import { usePostgres } from './support.js';

const postgres = usePostgres();

const limiter = (locks: LockClient) => locks.getLimiter('hot', 100).withLock(() => {});
const reader = (locks: LockClient) =>
  locks
    .getReadWriteLock('hot')
    .readLock()
    .withLock(() => {});
const lock = (locks: LockClient) =>
  locks.getFencedLock('hot').withLock({ waitTime: AGES }, () => {});
const count = (locks: LockClient) => locks.getSemaphore('hot').addPermits(1);

// The record changes many times in each of its round trips, so a plain compare-and-set always fails.
it.each(Object.entries({ limiter, reader, lock, count }))(
  'serves a process on a slow link while others write the same record without a break (%s)',
  async (_, use) => {
    const db = await postgres.database();
    const { locks, proxy } = await db.proxied();
    await locks.ping();
    proxy.delay(25);
    let [isDone, uses] = [false, 0];
    const loops = range(2).flatMap(() => {
      const near = db.client({ handoff: 'confirmed' });
      return range(2).map(async () => {
        do await use(near).then(() => uses++);
        while (!isDone);
      });
    });

    try {
      await until(() => uses > 20);
      const before = uses;
      for (let turn = 0; turn < 3; turn++) await use(locks);
      expect(locks.warnings).toEqual([]);
      await until(() => uses > before);
    } finally {
      isDone = true;
      await Promise.all(loops);
    }
  },
);
