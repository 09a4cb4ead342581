import { randomUUID } from 'node:crypto';
import {
  LockBusyError,
  type LockClient,
  LockDeadlockError,
  type LockEvent,
} from 'nestjs-rlock/core';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { rlock } from '../cli/rlock.js';
import type { Options } from '../support/clients.js';
import { eventually } from '../support/eventually.js';
import { startWorker } from '../support/processes.js';
import { deferred, failureOf, range } from '../support/promises.js';
import { scripts } from '../support/proxy.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/until.js';
import { open, ownClient, useRedis } from '../support/use-redis.js';

const redis = useRedis();
const forever = { waitTime: Infinity };
let nodes: string[];
beforeAll(async () => {
  nodes = (await Promise.all(range(3).map(() => startRedis()))).map(({ url }) => url);
});

/** A process for each kind. Each holds a lock of its kind, and waits for the next one's. */
async function startCycle(kinds: string[], options: Options) {
  const lockOf = (at: number) => [kinds[at % kinds.length]!, `n${at % kinds.length}`];
  const workers = kinds.map((_, at) => {
    const [kind, name] = lockOf(at + 1);
    const wants = [kind === 'read' ? 'write' : kind, name];
    const address = { redis: redis.server.url, nodes };
    const setUp = JSON.stringify({ address, options, holds: lockOf(at), wants });
    const worker = startWorker(new URL('scope.ts', import.meta.url), [setUp]);
    onTestFinished(() => worker.stop());
    return worker;
  });
  await Promise.all(workers.map((worker) => worker.next('holds')));
  for (const worker of workers) worker.send('ask');
  return workers;
}

const WAITS = 'rlock:waits:{rlock:waits}';
/** One field is no wait. */
const recordedWaits = async () => Math.max((await redis.admin.hlen(`${WAITS}:details`)) - 1, 0);

/** Each of a client's exchanges of waits, for tests that show that nothing comes of them. */
async function untilExchanges(count: number) {
  const seen = new Set<string>();
  const reports = () => redis.admin.zrange(`${WAITS}:alive`, 0, -1, 'WITHSCORES');
  await until(async () => seen.add(String(await reports())).size > count);
}

/** Each holds a lock of its own, and waits for `busy`. */
function crowdOf(locks: LockClient, size: number) {
  const wait = () => locks.withLock('busy', forever, () => {});
  for (const _ of range(size)) void failureOf(locks.withLock(randomUUID(), wait));
}

/** Two scopes that each hold one lock, and then ask for the other's. */
function deadlock(one: LockClient, other: LockClient) {
  const [a, b] = [deferred(), deferred()];
  const cross = (locks: LockClient, own: string, wanted: string, [mine, theirs]: any[]) =>
    locks.withLock(own, async () => {
      mine.resolve();
      await theirs.promise;
      return locks.withLock(wanted, forever, () => 'entered');
    });
  const calls = [cross(one, 'a', 'b', [a, b]), cross(other, 'b', 'a', [b, a])];
  return Promise.all(calls.map((call) => call.catch((error) => error.name)));
}

it('reports a cycle of two processes, in an event, the log and rlock deadlocks', async () => {
  const workers = await startCycle(['reentrant', 'fenced'], { deadlocks: 'report' });
  const { cycle, warnings }: any = await Promise.any(workers.map((it) => it.next('deadlock')));
  expect(cycle.map((it: any) => [it.label, it.holds, it.waitsFor]).toSorted()).toEqual([
    ['Jobs.n0', 'n0', 'n1'],
    ['Jobs.n1', 'n1', 'n0'],
  ]);
  expect(new Set(cycle.map((it: any) => it.pid)).size).toBe(2);
  expect(warnings).toEqual([
    expect.stringMatching(/Jobs.n0 on \S+ pid \d+ holds "n0" and waits for "n1"/),
  ]);

  const found = await until(async () => {
    const { code, stdout } = await rlock(['deadlocks', '--json'], redis.server.url);
    return code === 1 && JSON.parse(stdout);
  });
  expect(found).toMatchObject([cycle.map(({ owner }: any) => ({ owner }))]);
});

it('finds none with rlock deadlocks when nobody waits', async () => {
  expect(await rlock(['deadlocks'], redis.server.url)).toMatchObject({
    code: 0,
    stdout: 'No deadlocks.\n',
  });
});

it.each([
  [['fair', 'read', 'multi in one script']],
  [['red', 'write', 'fair', 'multi of mixed kinds', 'fenced']],
])('by default breaks a cycle over %j by rejecting exactly one waiter', async (kinds) => {
  const workers = await startCycle(kinds, {});
  const ends: any[] = await Promise.all(workers.map((worker) => worker.next('ended')));
  const failures = ends.map(({ outcome }) => outcome).filter((it) => it !== 'entered');
  expect(failures).toEqual([`LockDeadlockError of ${kinds.length}`]);
  await eventually(redis.leftovers, []);
});

it('rejects the waiter that came last, with an error that is a LockBusyError', async () => {
  const [locks, bothHold] = [redis.client({ deadlocks: 'break' }), deferred()];
  const first = locks.withLock('a', async () => {
    await bothHold.promise;
    return locks.withLock('b', forever, () => 'entered');
  });
  const last = locks.withLock('b', async () => {
    bothHold.resolve();
    await until(recordedWaits);
    return locks.withLock('a', forever, () => 'entered');
  });
  const error = await failureOf(last);
  expect(error).toBeInstanceOf(LockDeadlockError);
  expect(error).toBeInstanceOf(LockBusyError);
  expect(error).toMatchObject({
    code: 'LOCK_BUSY',
    lockName: 'a',
    cycle: [{ holds: 'b' }, { holds: 'a' }],
  });
  expect(await first).toBe('entered');
});

it('never reports a long chain that is no cycle', async () => {
  const events: LockEvent[] = [];
  const last = await redis.client().getLock('n8').lock();
  const allHold = deferred();
  const calls = range(8).map((at) => {
    const locks = redis.client({ deadlocks: 'break' });
    locks.observe({ onEvent: (event) => void events.push(event) });
    return locks.withLock(`n${at}`, async () => {
      await allHold.promise;
      return locks.withLock(`n${at + 1}`, forever, () => at);
    });
  });
  await until(() => events.length === 8);
  allHold.resolve();
  await until(async () => (await recordedWaits()) === 8);
  await untilExchanges(8);
  await last.unlock();
  expect(await Promise.all(calls)).toEqual(range(8));
  expect(events.filter(({ type }) => type === 'deadlock')).toEqual([]);
  await eventually(redis.leftovers, []);
});

it('finds a cycle behind 1,500 older waiters of the same process', async () => {
  await redis.client().getLock('busy').lock();
  const locks = redis.client({ deadlocks: 'break' });
  crowdOf(locks, 1500);
  await until(async () => (await recordedWaits()) === 1500);
  const outcomes = await deadlock(locks, redis.client({ deadlocks: 'break' }));
  expect(new Set(outcomes)).toEqual(new Set(['LockDeadlockError', 'entered']));
});

it('records its waits again when Redis has lost them', async () => {
  await redis.client().getLock('busy').lock();
  crowdOf(redis.client(), 3);
  await until(async () => (await recordedWaits()) === 3);
  await redis.admin.del(await redis.admin.keys(`${WAITS}*`));
  await until(async () => (await recordedWaits()) === 3);
});

it('reads no wait of the others, and sends each of its own once', async () => {
  await redis.client().getLock('busy').lock();
  for (const _ of range(10)) crowdOf(redis.client(), 100);
  await until(async () => (await recordedWaits()) === 1000);

  const client = ownClient(redis.server.url);
  crowdOf(open({ redis: client as any }), 100);
  await until(async () => (await recordedWaits()) === 1100);
  await untilExchanges(11);
  const bytes = () => client.stream.bytesRead + client.stream.bytesWritten;
  // Each wait takes about 200 bytes, so the others' would take 200 KB in one exchange.
  expect(client.stream.bytesRead).toBeLessThan(100_000);
  const before = bytes();
  await until(() => bytes() > before);
  expect(bytes() - before).toBeLessThan(10_000);
});

it('sends no extra command for a nested call that does not wait', async () => {
  const { locks, proxy } = await redis.proxied({ deadlocks: 'break' });
  await locks.withLock('a', forever, () => locks.withLock('b', forever, () => {}));
  await locks.close();
  expect(proxy.count(scripts)).toBe(4);
});
