import { Test, type TestingModule } from '@nestjs/testing';
import { LockBusyError, LockLostError, LockService, LockUsageError } from 'nestjs-rlock';
import { LockTester, LockTestingModule, MemoryLockStore } from 'nestjs-rlock/testing';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { scheduleJob } from '../../libs/core/src/internal.js';
import { failureOf } from '../support/promises.js';

const apps: TestingModule[] = [];
let store: MemoryLockStore;
const everyMinute = () => ({
  nextAfter: (time: number) => (Math.floor(time / 60_000) + 1) * 60_000,
  description: 'every minute',
});

async function replica() {
  const imports = [LockTestingModule.forRoot({ store, logger: { warn() {} } })];
  const app = await Test.createTestingModule({ imports }).compile();
  apps.push(app);
  return { app, locks: app.get(LockService), tester: app.get(LockTester) };
}

beforeEach(() => {
  store = new MemoryLockStore();
  // All that Jest fakes by default.
  vi.useFakeTimers({
    now: 0,
    toFake: ['setTimeout', 'clearTimeout', 'setImmediate', 'performance', 'Date', 'queueMicrotask'],
  });
});

afterEach(async () => {
  await Promise.all(apps.splice(0).map((app) => app.close()));
  vi.useRealTimers();
});

it('makes apps that share a store exclude each other, and no others', async () => {
  const [one, other] = [await replica(), await replica()];
  const handle = await one.locks.getLock(['order', 1]).lock();
  const waiting = failureOf(other.locks.withLock(['order', 1], { waitTime: '5s' }, () => {}));
  await vi.advanceTimersByTimeAsync(5000);
  expect(await waiting).toBeInstanceOf(LockBusyError);

  store = new MemoryLockStore();
  expect(await (await replica()).locks.withLock(['order', 1], () => 'apart')).toBe('apart');
  other.tester.lose(['order', 1]);
  expect(handle.signal.reason).toBeInstanceOf(LockLostError);
});

it('fires a tick that one app runs, as often as asked while the date stands still', async () => {
  const [one, other] = [await replica(), await replica()];
  const runs: string[] = [];
  for (const [name, { locks }] of Object.entries({ one, other })) {
    scheduleJob(locks, 'settle', {}, everyMinute, () => runs.push(name)).start();
  }
  await one.tester.fireTick('settle');
  await other.tester.fireTick('settle');
  await one.app.close();
  await other.tester.fireTick('settle');
  expect(runs).toEqual(['one', 'other', 'other']);

  await vi.advanceTimersByTimeAsync(180_000);
  expect(runs).toHaveLength(6);
  expect(await failureOf(other.tester.fireTick('setle'))).toBeInstanceOf(LockUsageError);
});

it("rejects a fired tick with its job's error", async () => {
  const { locks, tester } = await replica();
  const error = new Error('no');
  scheduleJob(locks, 'settle', {}, everyMinute, () => Promise.reject(error));
  expect(await failureOf(tester.fireTick('settle'))).toBe(error);
});

it('hands leadership to another app, and to a chosen one', async () => {
  const replicas = [await replica(), await replica(), await replica()];
  const elections = replicas.map(({ locks }) => locks.getLeaderElection('outbox'));
  const leaders = () => elections.map(({ isLeader }) => isLeader);
  expect(await failureOf(replicas[0]!.tester.makeLeader('outbox'))).toBeInstanceOf(LockUsageError);
  for (const election of elections) election.start();
  await replicas[2]!.tester.makeLeader('outbox');
  expect(leaders()).toEqual([false, false, true]);
  await replicas[1]!.tester.handOverLeadership('outbox');
  expect(leaders()).toEqual([false, true, false]);
});

it('hands leadership to an imaginary replica if the app is alone', async () => {
  const { locks, tester } = await replica();
  const election = locks.getLeaderElection('outbox');
  election.start();
  await tester.makeLeader('outbox');
  const { signal } = election.term!;
  await tester.handOverLeadership('outbox');
  await vi.advanceTimersByTimeAsync(60_000);
  expect([signal.aborted, election.isLeader]).toEqual([true, false]);
  await tester.makeLeader('outbox');
  expect(election.term?.fencingToken).toBe(2);
});

it('frees what holdAtLeast or a ticket keeps on reset(), forgets ticks, and spares holders', async () => {
  const { locks, tester } = await replica();
  await locks.withLock('kept', { holdAtLeast: '1d' }, () => {});
  await (await locks.getLock('detached').lock()).detach({ leaseTime: '1d' });
  await locks.getLock('held').lock();
  await locks.getJob('report').run(0, () => {});
  tester.reset();
  const locked = ['kept', 'detached', 'held'].map((name) => locks.getLock(name).isLocked());
  expect(await Promise.all(locked)).toEqual([false, false, true]);
  expect(await locks.getJob('report').run(0, () => 1)).toEqual({ ran: true, result: 1 });
});
