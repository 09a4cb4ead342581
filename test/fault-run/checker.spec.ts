import { appendFileSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { check, readHistory } from '../../apps/fault-run/src/checker/check.js';
import type {
  Claim,
  Entry,
  Fact,
  Leftover,
  Origin,
  Update,
} from '../../apps/fault-run/src/history/entries.js';
import { GuardedStore } from '../../apps/fault-run/src/history/guarded-store.js';
import { Journal } from '../../apps/fault-run/src/history/journal.js';

const entry = (at: number, fact: Fact, by = 'w1'): Entry => ({ at, by, ...fact });

interface HoldDetails extends Origin {
  limit?: number;
  share?: Claim['share'];
  names?: string[];
  parent?: string;
  token?: number;
  updated?: boolean;
}

/** A hold that is valid from `from` to `until`, or never if there is no `until`. */
function hold(id: string, from: number, until?: number, details: HoldDetails = {}): Entry[] {
  const { share = 'exclusive', names = ['x'], limit, updated, ...rest } = details;
  const claims = names.map((name) => ({ name, share, limit }));
  const grant = entry(from, { type: 'granted', hold: id, caller: 'fair:0/0', claims, ...rest });
  if (until === undefined) return [grant];
  return [grant, entry(until, { type: updated ? 'updated' : 'held', hold: id })];
}

/** A change that is acknowledged at `doneAt`, or of unknown outcome if there is none. */
function change(delta: number, at: number, doneAt?: number, applied = true): Entry[] {
  const id = `change-${at}`;
  const begun = entry(at, { type: 'changeBegun', change: id, name: 'x', delta });
  if (doneAt === undefined) return [begun];
  return [begun, entry(doneAt, { type: 'changeDone', change: id, caller: 'latch:down', applied })];
}

const created = (count: number) => entry(0, { type: 'created', name: 'x', count });
const read = (count: number, askedAt: number, at: number) =>
  entry(at, { type: 'read', name: 'x', caller: 'latch:await', count, askedAt });
const swept = (...leftovers: Leftover[]) => entry(1001, { type: 'swept', leftovers });
const struck = (at: number, fault = 'cut link') =>
  entry(at, { type: 'struck', fault, target: 'w1' });
const calm = (at: number) => entry(at, { type: 'calm', patienceMs: 100 });

type Story = (Entry | Entry[])[];

function verdictOn(story: Story, updates: Update[] = []) {
  const entries = [entry(1000, { type: 'swept', leftovers: [] }), ...story.flat()];
  return check({
    entries: entries.sort((a, b) => a.at - b.at),
    updates: new Map([['x', updates]]),
  });
}

const failedChecks = (story: Story, updates?: Update[]) =>
  verdictOn(story, updates).violations.map((violation) => violation.check);

function judges(name: string, passes: Record<string, Story>, catches: Record<string, Story>) {
  describe(name, () => {
    it.each(Object.entries(passes))('passes %s', (_, story) => {
      expect(failedChecks(story)).toEqual([]);
    });
    it.each(Object.entries(catches))('catches %s', (_, story) => {
      expect(failedChecks(story)).toEqual([name]);
    });
  });
}

judges(
  'exclusion',
  {
    'holds in turn': [hold('a', 1, 2), hold('b', 2, 3)],
    'holds of different names': [hold('a', 1, 5), hold('b', 2, 3, { names: ['y'] })],
    'a grant that was never seen valid': [hold('a', 1, 5), hold('b', 2)],
    'readers together': [hold('a', 1, 5, { share: 'read' }), hold('b', 2, 3, { share: 'read' })],
    're-entry at any depth': [
      hold('a', 1, 9),
      hold('b', 2, 8, { parent: 'a' }),
      hold('c', 3, 7, { parent: 'b' }),
    ],
    'a call that is served after the holder that made it': [
      hold('a', 1, 5),
      hold('b', 6, 7, { startedBy: 'a' }),
    ],
    'a call that its holder has begun to await': [
      hold('a', 1, 5),
      hold('b', 2, 3, { startedBy: 'a', parent: 'a' }),
    ],
    'a downgrade that other readers join': [
      hold('a', 1, 3),
      hold('b', 2, 8, { parent: 'a', share: 'read' }),
      hold('c', 4, 7, { share: 'read' }),
    ],
    'every permit in use': [
      created(3),
      hold('a', 1, 5, { share: 2 }),
      hold('b', 2, 3, { share: 1 }),
      hold('c', 4, 6, { share: 1 }),
    ],
  },
  {
    'an overlap of a microsecond': [hold('a', 1, 2.001), hold('b', 2, 3)],
    'an overlap with a hold before the last': [hold('a', 1, 9), hold('b', 2), hold('c', 4, 5)],
    'a call beside a holder that does not await it': [
      hold('a', 1, 5),
      hold('b', 2, 3, { startedBy: 'a' }),
    ],
    'a reader beside a writer': [hold('a', 1, 5), hold('b', 2, 3, { share: 'read' })],
    'a writer beside a reader': [hold('a', 1, 5, { share: 'read' }), hold('b', 2, 3)],
    'a member of a multi-lock': [hold('a', 1, 5, { names: ['y', 'x'] }), hold('b', 2, 3)],
    'two branches of one scope': [
      hold('a', 1, 9),
      hold('b', 2, 5, { parent: 'a' }),
      hold('c', 3, 4, { parent: 'a' }),
    ],
    'a stranger beside a branch that outlives its parent': [
      hold('a', 1, 3),
      hold('b', 2, 8, { parent: 'a' }),
      hold('c', 4, 5),
    ],
    'a permit too many': [created(3), hold('a', 1, 5, { share: 2 }), hold('b', 2, 3, { share: 2 })],
  },
);

judges(
  'tokens',
  {
    'a rise with gaps': [hold('a', 1, 2, { token: 1 }), hold('b', 3, 4, { token: 7 })],
    'the same token on re-entry': [
      hold('a', 1, 5, { token: 1 }),
      hold('b', 2, 3, { token: 1, parent: 'a' }),
    ],
    'a new token in the scope of a lost hold': [
      hold('a', 1, 2, { token: 1 }),
      hold('b', 3, 4, { token: 2, parent: 'a' }),
    ],
    'a lost grant that is reported late': [
      hold('a', 1, 2, { token: 2 }),
      hold('b', 3, undefined, { token: 1 }),
    ],
  },
  {
    'a fall': [hold('a', 1, 2, { token: 2 }), hold('b', 3, 4, { token: 1 })],
    'a repeat': [hold('a', 1, 2, { token: 1 }), hold('b', 3, 4, { token: 1 })],
    'a repeat by a lost grant': [
      hold('a', 1, 2, { token: 1 }),
      hold('b', 3, undefined, { token: 1 }),
    ],
    'a new token on re-entry': [
      hold('a', 1, 5, { token: 1 }),
      hold('b', 2, 3, { token: 2, parent: 'a' }),
    ],
  },
);

judges(
  'counts',
  {
    'a permit taken and given back': [created(3), change(-1, 1, 2), change(1, 3, 4), read(3, 5, 6)],
    'the permits of a killed holder staying taken': [created(3), change(-2, 1, 2), read(1, 5, 6)],
    'an unknown change that applied': [created(3), change(-1, 1), read(2, 5, 6)],
    'an unknown change that did not': [created(3), change(-1, 1), read(3, 5, 6)],
    'a latch opened by a call in flight': [created(1), change(-1, 2, 9), read(0, 1, 3)],
    'a latch counted past zero': [created(1), change(-1, 1, 2), change(-1, 3, 4), read(0, 5, 6)],
  },
  {
    'a release applied twice': [created(3), change(-1, 1, 2), change(1, 3, 4), read(4, 5, 6)],
    'a release that was lost': [created(3), change(-1, 1, 2), change(1, 3, 4), read(2, 5, 6)],
    'a refusal that took a permit': [created(3), change(-1, 1, 2, false), read(2, 5, 6)],
    'an unknown change applied twice': [created(3), change(-1, 1), read(1, 5, 6)],
    'a latch that opens early': [created(2), change(-1, 1, 2), read(0, 1, 3), change(-1, 4, 5)],
  },
);

const started = entry(0, { type: 'started', callers: ['fair:0/0'], clients: [] });
const stopped = entry(900, { type: 'stopped' });
const exited = (code: number | null) => entry(901, { type: 'exited', worker: 'w1', code });
const life = [started, stopped, exited(0)];

judges(
  'progress',
  {
    'a caller served in time': [life, calm(10), hold('a', 110, 111)],
    'a killed worker': [started, entry(5, { type: 'killed', worker: 'w1' }), calm(10)],
  },
  {
    'a caller served only before the calm': [life, hold('a', 1, 2), calm(10)],
    'a caller served too late': [life, calm(10), hold('a', 111, 112)],
    'a caller rescued by the next fault': [life, calm(10), struck(20), hold('a', 30, 31)],
    'a caller whose namesake is served': [life, calm(10), { ...hold('a', 20)[0]!, by: 'w2' }],
    'a call that never settles': [started, exited(0)],
    'a worker that does not exit': [started, stopped],
    'a worker that exits with an error': [started, stopped, exited(1)],
  },
);

const CLOSED = 'The lock client is closed';
const closing = entry(10, { type: 'closing', timeoutMs: 100 });
const closed = (at: number) => entry(at, { type: 'closed' });
const finished = (at: number, error?: string) => entry(at, { type: 'finished', hold: 'a', error });
const inMidRun = [started, ...hold('a', 5, 6, { task: 'job' }), closing];
const shutDown = [...inMidRun, exited(0), calm(950)];

judges(
  'shutdowns',
  {
    'a task that finishes': [shutDown, finished(50), closed(51)],
    'a task that fails for another reason': [shutDown, finished(50, 'Timed out'), closed(51)],
    'a task that outlasts the timeout': [shutDown, closed(110), finished(111, CLOSED)],
  },
  {
    'a task that is refused a lock': [shutDown, finished(50, CLOSED), closed(110)],
    'a client that does not wait for a task': [shutDown, closed(50), finished(51)],
    'a task that the exit ends': [shutDown, closed(50)],
    'a client that never closes': [shutDown, finished(50)],
    'a worker that has to be killed': [inMidRun, finished(50), closed(51), exited(1)],
  },
);

describe('a wait that fails with time left', () => {
  const waiter = [
    entry(0, { type: 'started', callers: [], clients: [], outageTimeoutMs: 500 }),
    closing,
    closed(30),
    exited(0),
  ];

  it.each([
    [20, CLOSED, []],
    [9, CLOSED, ['outages']],
    [20, 'Timed out', ['outages']],
  ])('is excused only by a shutdown: at %d with "%s"', (at, message, checks) => {
    const failure = entry(at, { type: 'waitFailed', caller: 'c', askedAt: 1, message });
    expect(failedChecks([waiter, failure])).toEqual(checks);
  });
});

const withClients = entry(0, { type: 'started', callers: [], clients: ['c1', 'c2'] });
const fleet = [withClients, stopped, exited(0)];
const probed = (at: number, client: string, error?: string) =>
  entry(at, { type: 'probed', client, error });
const oneAlive = [...fleet, calm(10), probed(11, 'c1')];

judges(
  'clients',
  {
    'a client that comes back in time': [oneAlive, probed(12, 'c2', 'closed'), probed(110, 'c2')],
    'those of a killed worker': [withClients, entry(5, { type: 'killed', worker: 'w1' }), calm(10)],
  },
  {
    'a client that only fails': [oneAlive, probed(12, 'c2', 'closed')],
    'a client that never answers': [oneAlive],
    'a client that was alive before the faults': [oneAlive, probed(1, 'c2')],
    'a client that comes back too late': [oneAlive, probed(111, 'c2')],
    'a client rescued by the next fault': [oneAlive, struck(20), probed(30, 'c2')],
    'a client whose namesake is alive': [oneAlive, { ...probed(12, 'c2'), by: 'w2' }],
  },
);

const withOutageTimeout = (outageTimeoutMs?: number) => [
  entry(0, { type: 'started', callers: [], clients: [], outageTimeoutMs }),
  stopped,
  exited(0),
];
const waitFailed = (afterMs: number, waitTimeMs?: number) =>
  entry(10 + afterMs, { type: 'waitFailed', caller: 'c', askedAt: 10, waitTimeMs, message: '' });

judges(
  'outages',
  {
    'a failure with no outageTimeout': [withOutageTimeout(), waitFailed(1)],
    'a failure after outageTimeout': [withOutageTimeout(100), waitFailed(100)],
    'a failure after waitTime': [withOutageTimeout(100), waitFailed(20, 20)],
  },
  {
    'a failure of a wait without limit': [withOutageTimeout(100), waitFailed(90)],
    'a failure within waitTime': [withOutageTimeout(100), waitFailed(40, 50)],
  },
);

const DAY_MS = 86_400_000;
const lastingCounter: Leftover = { type: 'key', name: 'redisson_lock_token:{y}', ttlMs: -1 };
const replicaList: Leftover = {
  type: 'key',
  name: 'rlock:replicas',
  ttlMs: DAY_MS,
  hasReplicas: true,
};
const row = (ttlMs: number, ...fields: string[]): Leftover => ({
  type: 'row',
  name: 'x',
  ttlMs,
  fields,
});

judges(
  'leaks',
  {
    'counters and receipts': [
      created(3),
      swept(
        { type: 'key', name: 'x', ttlMs: -1 },
        { type: 'key', name: 'redisson_lock_token:{y}', ttlMs: DAY_MS },
        { type: 'key', name: 'rlock:receipt:{x}', ttlMs: 29_000 },
      ),
    ],
    'a lasting fencing counter that a worker adds 1 to': [
      entry(1001, { type: 'swept', leftovers: [lastingCounter], addsOneToTokens: true }),
    ],
    'rows of counts, jobs, tokens and receipts': [
      created(3),
      swept(
        row(-1, 'count', 'receipts'),
        row(-1, 'job'),
        row(DAY_MS, 'token'),
        row(29_000, 'receipts'),
      ),
    ],
    'lists of replicas': [swept(replicaList, { ...replicaList, name: 'rlock:replicas:12' })],
  },
  {
    'a lock that is still renewed': [swept({ type: 'key', name: 'x', ttlMs: 500 })],
    'a receipt with no expiry': [swept({ type: 'key', name: 'rlock:receipt:{x}', ttlMs: -1 })],
    'a fencing counter with no expiry': [swept(lastingCounter)],
    'a list of replicas with no expiry': [swept({ ...replicaList, ttlMs: -1 })],
    'a list of replicas that lasts two days': [swept({ ...replicaList, ttlMs: 2 * DAY_MS })],
    'a list of replicas on a server with none': [swept({ ...replicaList, hasReplicas: false })],
    'a key that only starts like that list': [swept({ ...replicaList, name: 'rlock:replicas:x' })],
    'a record of waits': [swept({ type: 'key', name: 'rlock:waits:{rlock:waits}:x', ttlMs: 500 })],
    'a row with a holder': [swept(row(500, 'holders'))],
    "a semaphore's row with a waiter": [created(3), swept(row(-1, 'count', 'places'))],
    'a row with a token that never lapses': [swept(row(-1, 'token'))],
    'an empty row that lasts a day': [swept(row(DAY_MS))],
    'a subscription': [swept({ type: 'channel', name: 'redisson_sc:{x}' })],
  },
);

const rejected = (error: string) => entry(1, { type: 'rejected', caller: 'c', error, message: '' });

judges(
  'errors',
  {
    'the three outcomes': ['LockBusyError', 'LockLostError', 'LockUnavailableError'].map(rejected),
  },
  {
    'a raw error from Redis': [rejected('ReplyError')],
    'a usage error for a sound call': [rejected('LockUsageError')],
    'an unhandled rejection': [entry(1, { type: 'unhandled', message: 'LockLostError' })],
  },
);

const place = { share: 1, limit: 2 };

judges(
  'exclusion',
  { 'a full limiter': [hold('a', 1, 5, place), hold('b', 2, 5, place), hold('c', 5, 6, place)] },
  { 'one over a limit': [hold('a', 1, 5, place), hold('b', 2, 5, place), hold('c', 3, 4, place)] },
);

const run = (tick: number, attempt: number, attempts = 2) => ({ run: { tick, attempt, attempts } });

judges(
  'ticks',
  {
    'one run of each tick': [hold('a', 1, 2, run(10, 1)), hold('b', 3, 4, run(20, 1))],
    'a second attempt': [hold('a', 1, 2, run(10, 1)), hold('b', 3, 4, run(10, 2))],
    'one tick of two jobs': [
      hold('a', 1, 2, run(10, 1)),
      hold('b', 3, 4, { ...run(10, 1), names: ['y'] }),
    ],
  },
  {
    'a tick that runs twice': [hold('a', 1, 2, run(10, 1)), hold('b', 3, 4, run(10, 1))],
    'a repeat of a run that was lost at once': [
      hold('a', 1, undefined, run(10, 1)),
      hold('b', 3, 4, run(10, 1)),
    ],
    'an attempt too many': [hold('a', 1, 2, run(10, 3))],
  },
);

const ticket = (details?: HoldDetails) => [
  ...hold('a', 1, 2, details),
  entry(4, { type: 'detached', hold: 'a', askedAt: 3, leaseMs: 100 }),
];

judges(
  'tickets',
  {
    'an adopter, and then another holder': [
      ticket({ token: 7 }),
      hold('b', 10, 11, { adopted: 'a', token: 7 }),
      hold('c', 12, 13, { token: 8 }),
    ],
    'a holder after the ticket has expired': [ticket(), hold('c', 104, 105)],
    'a holder of another name': [ticket(), hold('c', 5, 6, { names: ['y'] })],
  },
  {
    'two adopters in turn': [
      ticket(),
      hold('b', 10, 11, { adopted: 'a' }),
      hold('c', 12, 13, { adopted: 'a' }),
    ],
    'a holder before the adopter': [ticket(), hold('c', 5, 6), hold('b', 10, 11, { adopted: 'a' })],
    'a holder while the ticket is good': [ticket(), hold('c', 50, 51)],
    'an adopter with another token': [
      ticket({ token: 7 }),
      hold('b', 10, 11, { adopted: 'a', token: 8 }),
    ],
  },
);

const forced = (askedAt: number, at: number) =>
  entry(at, { type: 'forced', name: 'x', askedAt, workers: 'running' }, 'conductor');
const released = (id: string, at: number) => entry(at, { type: 'released', hold: id });
const passed = (from: string, at: number) => ({ passed: { from, at } });

judges(
  'losses',
  {
    'a holder that is told': [hold('a', 1, 9), forced(2, 3)],
    'a holder that may have left first': [hold('a', 1, 2.5), forced(2, 3), released('a', 4)],
    'a grant that may have come after': [hold('a', 2.5, 9), forced(2, 3), released('a', 10)],
    'a successor within 5 ms': [hold('a', 1, 7), forced(2, 3), hold('b', 20, 21, passed('a', 8))],
    'a release that may have been sent twice': [
      hold('a', 1, 9),
      forced(2, 3),
      entry(10, { type: 'connecting' }),
      released('a', 11),
    ],
    'a release that was answered after the lease': [
      hold('a', 1, 9),
      forced(2, 3),
      released('a', 901),
    ],
  },
  {
    'a holder that is not told': [hold('a', 1, 9), forced(2, 3), released('a', 10)],
    'a successor that is not told': [
      hold('a', 1, 4),
      forced(2, 3),
      hold('b', 5, 6, passed('a', 4)),
      released('b', 7),
    ],
    'a late successor of a successor': [
      hold('a', 1, 4),
      forced(2, 3),
      hold('b', 5, 8, passed('a', 4)),
      hold('c', 9, 10, passed('b', 8.1)),
    ],
    "another worker's new connection as an excuse": [
      hold('a', 1, 9),
      forced(2, 3),
      entry(10, { type: 'connecting' }, 'w2'),
      released('a', 11),
    ],
  },
);

describe('tokens of a lock that is forced open', () => {
  const next = hold('b', 5, 6, { token: 9 });
  const late = (token: number, askedAt = 1) => hold('c', 7, 8, { token, askedAt });

  it('passes a lower token whose grant may have been on its way', () => {
    expect(failedChecks([forced(2, 3), next, late(2)])).toEqual([]);
  });

  it.each<[string, Story]>([
    ['a token that both get', [forced(2, 3), next, late(9)]],
    ['a lower token that was asked for after the opening', [forced(2, 3), next, late(2, 4)]],
    ['a lower token with no opening', [next, late(2)]],
    [
      'a lower token for the next holder',
      [hold('a', 1, 4, { token: 9 }), forced(2, 3), hold('b', 5, 6, { token: 2, askedAt: 0 })],
    ],
  ])('catches %s', (_, story) => {
    expect(failedChecks(story)).toEqual(['tokens']);
  });
});

describe('updates', () => {
  const [a, b] = [hold('a', 1, 2, { updated: true }), hold('b', 3, 4, { updated: true })];
  const byA = { hold: 'a', readVersion: 0 };

  it('passes updates that each read the one before', () => {
    expect(failedChecks([a, b], [byA, { hold: 'b', readVersion: 1 }])).toEqual([]);
  });

  it('catches a lost update, even where the times show no overlap', () => {
    expect(failedChecks([a, b], [byA, { hold: 'b', readVersion: 0 }])).toEqual(['updates']);
  });

  it('catches an update that is missing from the store', () => {
    expect(failedChecks([a, b], [byA])).toEqual(['updates']);
  });

  it('counts a write after the hold was lost, and does not blame the lock', () => {
    const updates = [{ hold: 'b', readVersion: 0 }, byA];
    expect(verdictOn([hold('a', 1, 2), b], updates)).toMatchObject({
      violations: [],
      figures: { updates: 1, lateWrites: 1 },
    });
  });
});

describe('the checker', () => {
  it('does not pass a run that ended before its sweep', () => {
    expect(check({ entries: [], updates: new Map() }).violations).toMatchObject([
      { check: 'leaks' },
    ]);
  });

  it('shows a violation with the faults of its own round', () => {
    const [a, b, fault] = [hold('a', 10, 13), hold('b', 11, 12), struck(9, 'killed worker')];
    const { violations } = verdictOn([struck(1), calm(2), fault, a, b, struck(20)]);
    expect(violations.map(({ entries }) => entries)).toEqual([[fault, a[0], ...b, a[1]]]);
  });

  it('counts neither a re-entry nor a grant that was never valid as a grant', () => {
    const { figures } = verdictOn([
      hold('a', 1, 4),
      hold('b', 2, 3, { parent: 'a' }),
      hold('c', 5),
    ]);
    expect(figures).toMatchObject({ grants: { fair: 1 }, reentries: 1 });
  });

  it('reads what a process wrote up to the instant of its death', () => {
    const directory = mkdtempSync(join(tmpdir(), 'rlock-history-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    const store = new GuardedStore(directory);
    new Journal(directory, 'w1', 0n).record({ type: 'held', hold: 'a' }, 2);
    new Journal(directory, 'w2', 0n).record({ type: 'stopped' }, 1);
    store.write('x', { hold: 'a', readVersion: store.version('x') });
    appendFileSync(join(directory, 'w1.jsonl'), '{"at":3,"by":"w1","ty');

    expect(store.version('x')).toBe(1);
    expect(readHistory(directory)).toEqual({
      entries: [entry(1, { type: 'stopped' }, 'w2'), entry(2, { type: 'held', hold: 'a' })],
      updates: new Map([['x', [{ hold: 'a', readVersion: 0 }]]]),
    });
  });

  it('takes a grant that was seen held as valid at that instant', () => {
    const seenHeld = { ...hold('b', 2)[0]!, held: true };
    expect(failedChecks([hold('a', 1, 3), seenHeld])).toEqual(['exclusion']);
  });

  it('keeps the updates and the last sight of each hold in a journal of several megabytes', () => {
    const directory = mkdtempSync(join(tmpdir(), 'rlock-history-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    const seen = (at: number, id: string, type: 'held' | 'updated' = 'held') =>
      entry(at, { type, hold: id });
    const superseded = Array.from({ length: 50_000 }, () => seen(1, 'é'));
    const kept = [seen(2, 'b'), seen(3, 'é', 'updated'), seen(4, 'é')];
    const lines = [...superseded, ...kept].map((line) => `${JSON.stringify(line)}\n`);
    appendFileSync(join(directory, 'w1.jsonl'), lines.join(''));

    expect(readHistory(directory).entries).toEqual(kept);
  });

  it('shares no code with the library', () => {
    const imports = ['checker', 'history'].flatMap((name) => {
      const folder = join(import.meta.dirname, '../../apps/fault-run/src', name);
      const sources = readdirSync(folder).map((file) => readFileSync(join(folder, file), 'utf8'));
      return [...sources.join('\n').matchAll(/from '(.+)'/g)].map((match) => match[1]!);
    });
    expect(imports).toContain('node:fs');
    expect(imports.filter((path) => !/^(node:|\.\/|\.\.\/history\/)/.test(path))).toEqual([]);
  });
});
