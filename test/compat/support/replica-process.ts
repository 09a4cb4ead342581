// One process on one built copy of the library. It runs the operations that its parent sends.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import type {
  AcquireOptions,
  JobOptions,
  JobResult,
  LeaderElection,
  LockHandle,
} from 'nestjs-rlock/core';
import { deferred, range } from '../../support/promises.js';
import { type Kind, KINDS, type LeasedKind, type Opened } from './kinds.js';

export interface ReplicaSettings {
  readonly packageFolder: string;
  readonly redis: string;
  readonly nodes: readonly string[];
  /** Stops the timers by which a waiter looks again unasked, so that only a message wakes it. */
  readonly messagesOnly?: boolean;
}

export interface Hold {
  readonly id: number;
  readonly fencingToken: number | undefined;
}

/** What the callers of a hot key write under it. */
export interface Tally {
  readonly grants: number;
  /** How often it has gone from one process to another. */
  readonly handOvers: number;
  readonly pid?: number;
  readonly lastToken?: number;
  readonly tokensOutOfOrder: number;
}

/** Far longer than any test, so that no lease or time-out can rescue one. */
const AGES = 600_000;
/** Above the pauses that follow a message, and below a reservation and the one-second recheck. */
const LONGEST_PAUSE_MS = 200;

const settings: ReplicaSettings = JSON.parse(process.argv[2]!);

if (settings.messagesOnly) {
  const { setTimeout } = globalThis;
  const stopped = (run: () => void, ms = 0, ...args: []) =>
    setTimeout(run, ms > LONGEST_PAUSE_MS ? AGES : ms, ...args);
  globalThis.setTimeout = Object.assign(stopped, setTimeout);
}

// By path, since tsx would take the package's name for today's source.
const manifest = JSON.parse(readFileSync(join(settings.packageFolder, 'package.json'), 'utf8'));
const entry = pathToFileURL(join(settings.packageFolder, manifest.exports['./core'].import));
const { createLockClient }: typeof import('nestjs-rlock/core') = await import(entry.href);

const common = { redis: settings.redis, watchdogTimeout: AGES, commandTimeout: 20_000 };
const listening = createLockClient({ ...common, nodes: settings.nodes });
const polling = createLockClient({ ...common, wakeUp: 'poll' });
const data = new Redis(settings.redis);
const handles: LockHandle[] = [];
const runs = new Map<string, () => Promise<unknown>>();
const elections = new Map<string, LeaderElection>();

function open<K extends Kind>(kind: K, name: string) {
  return KINDS[kind](kind === 'polling' ? polling : listening, name) as Opened<K>;
}

function keep(handle: LockHandle): Hold {
  return { id: handles.push(handle) - 1, fencingToken: handle.fencingToken };
}

async function enter(kind: LeasedKind | 'semaphore', name: string) {
  if (kind !== 'semaphore') return open(kind, name).lock();
  const semaphore = open(kind, name);
  await semaphore.acquire();
  return { fencingToken: undefined, unlock: () => semaphore.release() };
}

/** Reads and then writes, so that two holders at once would lose an update. */
async function addToTally(key: string, token: number | undefined): Promise<Tally> {
  const empty: Tally = { grants: 0, handOvers: 0, tokensOutOfOrder: 0 };
  const before: Tally = JSON.parse((await data.get(key)) ?? 'null') ?? empty;
  const isOutOfOrder = token !== undefined && token <= (before.lastToken ?? 0);
  const after: Tally = {
    grants: before.grants + 1,
    handOvers: before.handOvers + Number(before.pid !== process.pid),
    pid: process.pid,
    lastToken: token,
    tokensOutOfOrder: before.tokensOutOfOrder + Number(isOutOfOrder),
  };
  await data.set(key, JSON.stringify(after));
  return after;
}

const operations = {
  async ping() {
    await Promise.all([listening.ping(), polling.ping()]);
  },

  async lock(kind: LeasedKind, name: string, options?: AcquireOptions) {
    return keep(await open(kind, name).lock(options));
  },

  async tryLock(kind: LeasedKind, name: string, options?: AcquireOptions) {
    const handle = await open(kind, name).tryLock(options);
    return handle && keep(handle);
  },

  unlock: ({ id }: Hold) => handles[id]!.unlock(),

  detach: ({ id }: Hold) => handles[id]!.detach({ leaseTime: AGES }),

  adopt: async (ticket: string) => keep(await listening.adopt(ticket)),

  /** Asks for a tick. If it runs, its result is its fencing token. */
  runTick: (name: string, tick: number, options?: JobOptions): Promise<JobResult<number>> =>
    listening.getJob(name, options).run(tick, ({ fencingToken }) => fencingToken),

  /** Starts a run that lasts until `endRun`, and gives its fencing token. */
  async beginRun(name: string, tick: number, options?: JobOptions) {
    const [begun, end] = [deferred<number>(), deferred()];
    const job = listening.getJob(name, { watchdogTimeout: AGES, ...options });
    const running = job.run(tick, async ({ fencingToken }) => {
      begun.resolve(fencingToken);
      await end.promise;
    });
    runs.set(name, () => {
      end.resolve();
      return running;
    });
    const first = await Promise.race([begun.promise, running]);
    if (typeof first !== 'number') throw new Error(`It did not run: ${JSON.stringify(first)}`);
    return first;
  },

  endRun: (name: string) => runs.get(name)!(),

  /** Joins an election, and gives the fencing token of its first term once that begins. */
  lead(name: string) {
    const election = listening.getLeaderElection(name, { watchdogTimeout: AGES });
    elections.set(name, election);
    return new Promise<number>((resolve) => {
      election.whileLeader(({ fencingToken }) => resolve(fencingToken));
      election.start();
    });
  },

  leaveElection: (name: string) => elections.get(name)!.stop(),

  /** Any method whose arguments and result are plain data. */
  call: (kind: Kind, name: string, method: string, ...args: unknown[]): Promise<any> =>
    (open(kind, name) as any)[method](...args),

  /** Takes the lock over and over until it has changed process that often. Gives its own grants. */
  async contend(
    kind: LeasedKind | 'semaphore',
    name: string,
    { tallyKey, handOvers }: { tallyKey: string; handOvers: number },
  ) {
    let grants = 0;
    async function caller() {
      let tally: Tally;
      do {
        const handle = await enter(kind, name);
        tally = await addToTally(tallyKey, handle.fencingToken);
        grants++;
        await handle.unlock();
      } while (tally.handOvers < handOvers);
    }
    // Readers overlap, so more than one would lose updates by right.
    await Promise.all(range(kind === 'read' ? 1 : 3).map(caller));
    return grants;
  },

  /**
   * Keeps a lock wanted by many callers, until a holder finds that it has changed process that
   * often. Gives its grants, and how many of them came with nothing heard from Redis.
   */
  async hog(name: string, { tallyKey, handOvers }: { tallyKey: string; handOvers: number }) {
    const redis = new Redis(settings.redis);
    const client = createLockClient({ ...common, redis });
    const counts = { grants: 0, inMemory: 0 };
    let bytesAtRelease = -1;
    let isOver = false;
    async function work() {
      if (redis.stream.bytesRead === bytesAtRelease) counts.inMemory++;
      counts.grants++;
      isOver = (await addToTally(tallyKey, undefined)).handOvers >= handOvers;
      bytesAtRelease = redis.stream.bytesRead;
    }
    await Promise.all(
      range(32).map(async () => {
        while (!isOver) await client.getLock(name).withLock({ waitTime: Infinity }, work);
      }),
    );
    await client.close();
    redis.disconnect();
    return counts;
  },
};

export type Operations = typeof operations;

process.on('message', async (request: { id: number; name: keyof Operations; args: unknown[] }) => {
  const { id, name, args } = request;
  try {
    process.send!({ id, result: await Reflect.apply(operations[name], undefined, args) });
  } catch (error: any) {
    process.send!({ id, error: { message: error.message, code: error.code } });
  }
});
process.send!('ready');
