import { setTimeout as sleep } from 'node:timers/promises';
import type { LockClient, LockHandle } from 'nestjs-rlock/core';
import type { Library } from '../connect.js';
import { CountRecorder } from '../history/counting.js';
import type { Claim } from '../history/entries.js';
import type { Caller, Habit, Hold } from './caller.js';
import { campaigning } from './elections.js';
import { crowding } from './hot-lock.js';
import { lockingItems, runningTicks } from './jobs.js';
import { reentering, withUnawaitedCalls } from './nesting.js';
import { namesOf, type Kind, type Versions, type Workload } from './protocol.js';
import { adopting, detaching, type TicketOffers } from './tickets.js';

const LIMIT = 3;
/** The other clients stay idle, and have to find out by themselves that a connection has died. */
const BUSY_SHARE = 0.8;

/**
 * By the name of its caller. Two callers share each lock and its client, so that they contend in
 * the process too. The busy clients take turns.
 */
export function habitsOf(
  clients: readonly LockClient[],
  workload: Workload & Versions,
  offers: TicketOffers,
  library: Library,
): Map<string, Habit> {
  // The last release lets any nested call in, and cuts a job short when it closes.
  const isCurrent = !workload.releaseFolder;
  const nesting = isCurrent ? withUnawaitedCalls : reentering;
  let turn = 0;
  const busyCount = Math.ceil(clients.length * BUSY_SHARE);
  const nextClient = (): LockClient => clients[turn++ % busyCount]!;
  const pairs = (
    kind: Kind,
    habit: (client: LockClient, name: string, index: number) => Habit,
  ): [string, Habit][] =>
    namesOf(kind, workload).flatMap((name, index) => {
      const client = nextClient();
      return [
        [`${name}/a`, habit(client, name, index)],
        [`${name}/b`, habit(client, name, index)],
      ];
    });
  const habits: Record<Kind, () => [string, Habit][]> = {
    reentrant: () => pairs('reentrant', (client, name) => nesting(client.getLock(name), name)),
    fair: () => pairs('fair', (client, name) => nesting(client.getFairLock(name), name)),
    fenced: () => pairs('fenced', (client, name) => nesting(client.getFencedLock(name), name)),
    red: () =>
      pairs('red', (client, name, index) =>
        nesting(client.getRedLock(name, { quorum: index % 4 === 1 ? 'all' : 'majority' }), name),
      ),
    'read-write': () => pairs('read-write', readingAndWriting),
    multi: () => pairs('multi', (client) => takingSeveral(client, namesOf('multi', workload))),
    permits: () =>
      pairs('permits', (client, name, index) => leasingPermits(client, name, index % 2 === 1)),
    limiter: () => pairs('limiter', takingAPlace),
    job: () => pairs('job', runningTicks),
    batch: () =>
      isCurrent ? [['batch:job', lockingItems(nextClient(), namesOf('batch', workload))]] : [],
    hot: () => crowding(nextClient),
    leader: () =>
      namesOf('leader', workload).map((name) => [
        name,
        campaigning(nextClient(), name, isCurrent ? library : undefined),
      ]),
    ticket: () => [
      ...pairs('ticket', (client, name) => adopting(client, name, offers)),
      ...namesOf('ticket', workload).map((name, index): [string, Habit] => [
        `${name}/detach`,
        detaching(nextClient(), name, index, offers),
      ]),
    ],
    semaphore: () => [
      ['semaphore:a', borrowingPermits(nextClient())],
      ['semaphore:b', borrowingPermits(nextClient())],
    ],
    latch: () => [
      ['latch:count-down', countingDown(nextClient())],
      ['latch:await', awaiting(nextClient())],
    ],
  };
  return new Map(workload.kinds.flatMap((kind) => habits[kind]()));
}

function readingAndWriting(client: LockClient, name: string): Habit {
  const lock = client.getReadWriteLock(name);
  const asReader: Claim[] = [{ name, share: 'read' }];
  const asWriter: Claim[] = [{ name, share: 'exclusive' }];

  async function downgrade(caller: Caller): Promise<void> {
    let reader: { handle: LockHandle; hold: Hold } | undefined;
    const inside = async (writer: Hold): Promise<void> => {
      const handle = await lock.readLock().tryLock();
      if (handle) reader = { handle, hold: caller.granted(handle, asReader, { parent: writer }) };
    };
    await caller.attempt(() => caller.visit(lock.writeLock(), asWriter, { inside }));
    if (!reader) return;
    await caller.work(reader.hold);
    await reader.handle.unlock();
  }

  return (caller) => {
    if (caller.random.chance(0.65)) return caller.visit(lock.readLock(), asReader);
    return caller.random.chance(0.2) ? downgrade(caller) : caller.visit(lock.writeLock(), asWriter);
  };
}

/** Takes up to three of a pool of mixed kinds, in any order. */
function takingSeveral(client: LockClient, names: readonly string[]): Habit {
  const pool = names.flatMap((name) => [
    { name, lock: client.getLock(name) },
    { name: `${name}:fenced`, lock: client.getFencedLock(`${name}:fenced`) },
    { name: `${name}:write`, lock: client.getReadWriteLock(`${name}:write`).writeLock() },
  ]);
  return (caller) => {
    const members = caller.random.sample(pool, caller.random.between(1, 3));
    return caller.visit(
      client.getMultiLock(...members.map(({ lock }) => lock)),
      members.map(({ name }) => ({ name, share: 'exclusive' })),
    );
  };
}

function takingAPlace(client: LockClient, name: string): Habit {
  const limiter = client.getLimiter(name, LIMIT);
  return (caller) => caller.visit(limiter, [{ name, share: 1, limit: LIMIT }]);
}

function leasingPermits(client: LockClient, name: string, fair: boolean): Habit {
  const semaphore = client.getPermitExpirableSemaphore(name, { fair });
  return (caller) => {
    const permits = caller.random.pick([1, 1, 2]);
    return caller.visit(
      {
        tryLock: (options) => semaphore.tryAcquire({ ...options, permits }),
        withLock: (options, work) => semaphore.withPermit({ ...options, permits }, work),
      },
      [{ name, share: permits }],
    );
  };
}

/** The wait is bounded, because this round's permits may all have died with their holders. */
function borrowingPermits(client: LockClient): Habit {
  return async (caller, { semaphore: name, isSemaphoreFair: fair }) => {
    const semaphore = client.getSemaphore(name, { fair });
    const recorder = new CountRecorder(caller.journal, caller.name, name);
    const permits = caller.random.pick([1, 1, 2]);
    const acquire = (): Promise<boolean> => semaphore.tryAcquire({ permits, waitTime: 300 });
    if (!(await recorder.change(-permits, acquire))) return;
    const untilReleased = { isHeld: true, fencingToken: undefined };
    await caller.work(caller.granted(untilReleased, [{ name, share: permits }]));
    await recorder.change(permits, () => semaphore.release(permits));
  };
}

function countingDown(client: LockClient): Habit {
  return async (caller, { latch: name }) => {
    const recorder = new CountRecorder(caller.journal, caller.name, name);
    await recorder.change(-1, () => client.getCountDownLatch(name).countDown());
    caller.served();
    await sleep(caller.random.between(10, 50));
  };
}

function awaiting(client: LockClient): Habit {
  return async (caller, { latch: name }) => {
    const latch = client.getCountDownLatch(name);
    const recorder = new CountRecorder(caller.journal, caller.name, name);
    await recorder.read(async () => {
      if (await latch.await()) return 0;
      throw new Error('A wait without limit gave up');
    });
    caller.served();
    await sleep(50);
  };
}
