import { afterEach, describe, expect, it, vi } from 'vitest';
import { type Claim, GRANTED, type LockRecord, RELEASED } from '../../libs/core/src/internal.js';
import { WaitGraph } from '../../libs/core/src/features/deadlocks/wait-graph.js';
import { Term } from '../../libs/core/src/features/elections/term.js';
import { JobReporter } from '../../libs/core/src/features/jobs/job-reporter.js';
import { JobSchedule } from '../../libs/core/src/features/jobs/job-schedule.js';
import { Handle } from '../../libs/core/src/runtime/leases/handle.js';
import { Lease } from '../../libs/core/src/runtime/leases/lease.js';
import * as leaseTimes from '../../libs/core/src/time/lease-times.js';
import { Releaser } from '../../libs/core/src/runtime/claims/releaser.js';
import { Adoption } from '../../libs/core/src/features/tickets/adoption.js';
import { Acquirer } from '../../libs/core/src/runtime/acquirer.js';
import { Lifecycle } from '../../libs/core/src/runtime/lifecycle.js';
import { NestedCalls } from '../../libs/core/src/runtime/scopes/nested-calls.js';
import { ScopeMutex } from '../../libs/core/src/runtime/scopes/scope-mutex.js';
import { LocalHandoff } from '../../libs/core/src/stores/shared/turns/local-handoff.js';
import { Places } from '../../libs/core/src/stores/shared/places.js';
import { WaitQueue } from '../../libs/core/src/runtime/waiting/wait-queue.js';
import { WaitQueues } from '../../libs/core/src/runtime/waiting/wait-queues.js';
import { WakeUps } from '../../libs/core/src/runtime/waiting/wake-ups.js';
import { DeadlineQueue } from '../../libs/core/src/time/deadline-queue.js';
import * as reentrant from '../../libs/core/src/kinds/reentrant.js';
import { RecordLatch, RecordSemaphore } from '../../libs/core/src/stores/records/kinds/counters.js';
import { RecordJob } from '../../libs/core/src/stores/records/kinds/job.js';
import { RecordLock } from '../../libs/core/src/stores/records/kinds/lock.js';
import { RecordPrimitive } from '../../libs/core/src/stores/records/kinds/primitive.js';
import { DirectRecords } from '../support/direct-records.js';
import { firstFailure, simulate, summary } from './simulate.js';
import { Connection } from './world/connection.js';
import type { Cases } from './world/report.js';
import { Subscription } from './world/subscription.js';
import { Timeline } from './world/timeline.js';

const SEEDS = 1500;
/** The search for a mistake ends at its first find, which is far sooner. */
const SEARCHED_SEEDS = 20_000;

afterEach(() => void vi.restoreAllMocks());

const CASES = [
  'hand-offs in memory (reentrant)',
  'hand-offs in memory (limiter)',
  'calls served without being awaited',
  'calls that entered once they were awaited',
  'runs that finished their items in a shutdown',
  "leaders' tasks that went on in a shutdown",
  'due ticks that ran',
  'due ticks that were reported',
];

it(`passes ${SEEDS} seeds, which bring about each case many times`, async () => {
  const cases: Cases = {};
  const failed = await firstFailure(0, SEEDS, { cases });
  expect(failed && summary(failed)).toBeUndefined();
  for (const label of CASES) expect(cases[label], label).toBeGreaterThanOrEqual(10);
});

it('gives the same trace for the same seed, whatever ran before, and another for another', async () => {
  const seeds = Array.from({ length: 42 }, (_, seed) => seed);
  const traceOf = async (seed: number) => (await simulate(seed, { isTraced: true })).trace.join();
  const traces: string[] = [];
  for (const seed of seeds) traces.push(await traceOf(seed));
  for (const seed of seeds.toReversed()) expect(await traceOf(seed)).toBe(traces[seed]);
  expect(new Set(traces).size).toBe(seeds.length);
});

/** Makes a method, even a private one, do something else. By default it does nothing. */
function replace(target: object, method: string, by: (...args: never[]) => unknown = () => {}) {
  vi.spyOn(target as Record<string, typeof by>, method).mockImplementation(by);
}

/** Surrounds a method, even a private one. `by` gets the original, bound to the receiver. */
function wrap<Target extends object>(
  target: Target,
  method: string,
  by: (this: Target, original: (...args: any[]) => any, ...args: any[]) => unknown,
) {
  const original = Reflect.get(target, method) as () => unknown;
  replace(target, method, function (this: Target, ...args: never[]) {
    return by.call(this, original.bind(this), ...args);
  });
}

function before<Target extends object>(
  target: Target,
  method: string,
  act: (it: Target) => unknown,
) {
  wrap(target, method, function (original, ...args) {
    act(this);
    return original(...args);
  });
}

/** The store takes every claim of a tick as if the job had these options. */
function misreadJobOptions(options: object) {
  wrap(RecordJob.prototype, 'claimTick', (claimTick, claim, request) =>
    claimTick(claim, { ...request, ...options }),
  );
}

/** The store changes each record before it uses it. */
function forget(change: (record: LockRecord) => Partial<LockRecord>) {
  wrap(DirectRecords.prototype, 'apply', function (apply, step) {
    this.change(step.name, change(this.get(step.name)));
    return apply(step);
  });
}

function neverAbort() {
  vi.spyOn(Handle.prototype, 'signal', 'get').mockImplementation(
    () => new AbortController().signal,
  );
}

const MISTAKES: Record<string, [failure: RegExp, make: () => void, workload?: string]> = {
  'there is no drift allowance': [
    /^exclusion|^notice of loss/,
    () => replace(leaseTimes, 'trustedUntil', (sentAt: number, ms: number) => sentAt + ms),
    'overruns',
  ],
  'the store lets everybody in': [
    /^exclusion/,
    () =>
      wrap(reentrant, 'attempt', (attempt, record, request, now) => {
        const [{ holders }, answer] = attempt({ ...record, holders: [] }, request, now);
        return [{ ...record, holders: [...record.holders, ...holders] }, answer];
      }),
  ],
  'parallel branches enter together': [
    /^exclusion/,
    () => replace(ScopeMutex.prototype, 'tryLock', () => true),
    'reentry',
  ],
  'a call re-enters although nobody awaits it': [
    /^exclusion/,
    () =>
      replace(
        NestedCalls.prototype,
        'outerIfAwaiting',
        async function (this: NestedCalls, wanted, call) {
          return this['outerOf'](wanted, call);
        },
      ),
    'unawaitedCalls',
  ],
  'a call that is not awaited is never served': [
    /^wake-up/,
    () =>
      wrap(Acquirer.prototype, 'acquire', function (acquire, wanted, call, ...rest) {
        return this.heldIn(call.scope, wanted)
          ? new Promise(() => {})
          : acquire(wanted, call, ...rest);
      }),
    'unawaitedCalls',
  ],
  'a waiting call does not notice that its holder has begun to await it': [
    /^settling|^deadlock/,
    () =>
      replace(
        NestedCalls.prototype,
        'waitAsOrdinaryCaller',
        function (this: NestedCalls, wanted, call) {
          return this['dependencies'].acquirer.acquire(wanted, call);
        },
      ),
    'unawaitedCalls',
  ],
  'a loss aborts no signal': [/^notice of loss/, neverAbort, 'overruns'],
  'a holder that was paused is not told before its neighbour enters': [
    /^notice of loss/,
    () => replace(DeadlineQueue.prototype, 'fireOverdueInProcess'),
  ],
  'the store publishes nothing': [/^wake-up/, () => replace(DirectRecords.prototype, 'wake')],
  'a subscription drops without a word': [
    /^wake-up/,
    () => replace(Subscription.prototype, 'drop', Reflect.get(Subscription.prototype, 'stop')),
  ],
  'a branch that leaves wakes no other': [
    /^wake-up|^settling/,
    () => replace(ScopeMutex.prototype, 'admitWaiting'),
    'reentry',
  ],
  'no deadlock is broken': [
    /^settling/,
    () => replace(WaitGraph.prototype, 'cycleEndingWith'),
    'nesting',
  ],
  'every long wait is taken for a deadlock': [
    /^deadlock/,
    () => replace(WaitGraph.prototype, 'cycleEndingWith', () => []),
  ],
  'no release is repeated on a new primary': [
    /^leftovers: . left a lease/,
    () => replace(Releaser.prototype, 'repeatRecent'),
  ],
  'no lease is renewed': [/^renewal/, () => replace(leaseTimes, 'renewalTime', () => Infinity)],
  'an unwanted grant is kept': [
    /^leftovers: . left a lease/,
    () => replace(Releaser.prototype, 'discard'),
  ],
  'a place in a queue is kept': [
    /^leftovers: . left a place/,
    () => replace(RecordLock.prototype, 'withdraw', async () => {}),
  ],
  'a fair waiter listens on the channel of the one before it': [
    /^wake-up/,
    () => {
      const open = Reflect.get(WakeUps.prototype, 'open');
      replace(WakeUps.prototype, 'open', function (this: WakeUps, ...args: never[]) {
        if (!this['subscription']) Reflect.apply(open, this, args);
      });
    },
  ],
  'a subscription is kept': [
    /^leftovers: . left a subscription/,
    () => {
      const listen = Connection.prototype['listen'];
      replace(Connection.prototype, 'listen', function (this: Connection, ...args: never[]) {
        Reflect.apply(listen, this, args);
        return () => {};
      });
    },
  ],
  'closing leaves the store open': [
    /left its store open/,
    () => replace(Connection.prototype, 'close'),
  ],
  'the store ignores the delay of a release': [
    /^holdAtLeast/,
    () => {
      const release = Reflect.get(RecordLock.prototype, 'release');
      replace(RecordLock.prototype, 'release', function (this: RecordLock, claim: never) {
        return release.call(this, claim, 'none', 0);
      });
    },
  ],
  'the fencing token never rises': [/^fencing/, () => forget(() => ({ token: undefined }))],
  'plain permits are not given back after a failure': [
    /^permits/,
    () => replace(RecordSemaphore.prototype, 'release', async () => RELEASED),
    'semaphore',
  ],
  'a latch is always open': [
    /^latch/,
    () => replace(RecordLatch.prototype, 'attempt', async () => GRANTED),
    'latch',
  ],
  'a confirmation never grows old': [
    /^hand-off: .* on a confirmation sent/,
    () =>
      before(LocalHandoff.prototype, 'admits', (handoff) => {
        handoff['confirmedAt'] = handoff['services'].clock.now();
      }),
    'hotLock',
  ],
  'a caller that passes the lock on is not told of its loss': [
    /^notice of loss: .* its call succeeded/,
    () => wrap(LocalHandoff.prototype, 'pass', (pass, ...args) => pass(...args).then(() => true)),
    'hotLock',
  ],
  'a lock is passed on before its holder has left': [
    /^hand-off: .* another caller still uses/,
    () =>
      wrap(WaitQueue.prototype, 'onGrant', function (onGrant, waiter, grant, sentAt) {
        onGrant(waiter, grant, sentAt);
        if (this.first) void grant.turn?.sharedClaim?.pass(this, sentAt).catch(() => {});
      }),
    'hotLock',
  ],
  "a lock is passed on in spite of handoff: 'confirmed'": [
    /^hand-off: .* no grant of its own/,
    () =>
      wrap(Acquirer.prototype, 'claimFor', (claimFor, call) => ({
        ...claimFor(call),
        mayBePassed: true,
      })),
    'hotLock',
  ],
  'nothing follows a release that promised an attempt': [
    /^leftovers: . left a release that no waiter has heard of/,
    () => replace(Places.prototype, 'close'),
    'limiter',
  ],
  'a limiter lets in one too many': [
    /^exclusion/,
    () => before(RecordLock.prototype, 'attempt', (it) => Object.assign(it, { limit: 4 })),
    'limiter',
  ],
  'a ticket works more than once': [
    /^tickets: .* adopted a used ticket/,
    () => replace(Adoption.prototype, 'attempt', async () => GRANTED),
    'ticket',
  ],
  'a ticket does not keep the lock': [
    /^tickets: The lock was free/,
    () =>
      replace(
        RecordPrimitive.prototype,
        'transfer',
        async function (this: RecordLock, from: Claim) {
          return (await this.release(from, 'none', 0)).held;
        },
      ),
    'ticket',
  ],
  'a ticket never works': [
    /^tickets: Nobody/,
    () => replace(Adoption.prototype, 'attempt', async () => ({ granted: false, retryInMs: 0 })),
    'ticket',
  ],
  'an adopter gets a token of its own': [
    /^tickets: The fencing token/,
    () =>
      wrap(Adoption.prototype, 'attempt', async (attempt, claim) => ({
        ...(await attempt(claim)),
        fencingToken: 99,
      })),
    'ticket',
  ],
  'a failed adoption renews its ticket in full, again and again': [
    /^tickets: The ticket has outlived/,
    () =>
      before(Adoption.prototype, 'release', (it) =>
        Object.assign(it, { wasGivenBack: false, watchdogMs: Infinity }),
      ),
    'ticket',
  ],
  'no term is renewed': [
    /^renewal: .* lost its term/,
    () => replace(leaseTimes, 'renewalTime', () => Infinity),
    'election',
  ],
  'a leader does not notice that its lease has run out': [
    /^exclusion/,
    () => {
      neverAbort();
      vi.spyOn(Term.prototype, 'isLeading', 'get').mockImplementation(function (this: Term) {
        return this.state === 'leading';
      });
    },
    'election',
  ],
  'the store forgets the last tick': [
    /^ticks: .* twice/,
    () => forget(({ job }) => ({ job: job && { ...job, tick: undefined } })),
    'job',
  ],
  'the store lets runs overlap': [
    /^exclusion/,
    () => misreadJobOptions({ overlap: 'allow' }),
    'job',
  ],
  'the store allows too many attempts': [
    /^ticks: .* in attempt/,
    () => misreadJobOptions({ attempts: 9 }),
    'job',
  ],
  'a success is reported as a failure': [
    /^ticks: .* after it had succeeded/,
    () =>
      wrap(RecordJob.prototype, 'endRun', (endRun, claim, tick) => endRun(claim, tick, 'failed')),
    'job',
  ],
  'every date runs fast': [
    /^ticks: .* early/,
    () =>
      vi.spyOn(Timeline.prototype, 'epochMs', 'get').mockImplementation(function (this: Timeline) {
        return Date.UTC(2030, 0) + this.now * 2;
      }),
    'job',
  ],
  'a schedule stops at its first tick': [
    /^ticks: Nobody ran/,
    () => before(JobSchedule.prototype, 'runTick', (schedule) => schedule.stop()),
    'job',
  ],
  'missed ticks are not reported': [
    /^ticks: .* neither ran nor was reported/,
    () => replace(JobReporter.prototype, 'onMissed'),
    'jobInDeploy',
  ],
  'a tick that ran is reported as missed': [
    /^ticks: .* although it ran/,
    () =>
      wrap(JobReporter.prototype, 'onMissed', (onMissed, ticks, after, until) =>
        onMissed(ticks, after - 1, until),
      ),
    'job',
  ],
  'a dropped tick is reported twice': [
    /^ticks: .* dropped twice/,
    () =>
      wrap(JobReporter.prototype, 'onDropped', (report, ...args) => [
        report(...args),
        report(...args),
      ]),
    'job',
  ],
  'a client that is closing refuses a run its next lock': [
    /^shutdown: .* cut short/,
    () =>
      replace(Lifecycle.prototype, 'admits', function (this: Lifecycle) {
        return this.takesNewCalls;
      }),
    'jobInDeploy',
  ],
  'a shutdown does not wait for a run': [
    /^shutdown: .* told to stop/,
    () => replace(Lifecycle.prototype, 'withinShutdownTimeout', async () => {}),
    'jobInDeploy',
  ],
  "a shutdown does not wait for a leader's task": [
    /^shutdown: .* lost its lease/,
    () => replace(Lifecycle.prototype, 'withinShutdownTimeout', async () => {}),
    'electionInDeploy',
  ],
  'a term is released before its task has ended': [
    /^exclusion: .* the leader's work/,
    () => before(Term.prototype, 'release', (term) => void term['handle'].unlock().catch(() => {})),
    'election',
  ],
  'a shutdown releases the term of a task that is overdue': [
    /^exclusion: .* the leader's work/,
    () =>
      wrap(Lease.prototype, 'lose', function (lose, reason: string) {
        if (reason.includes('closed')) this.services.releaser.discard(this.primitive, this.claim);
        return lose(reason);
      }),
    'electionInDeploy',
  ],
  'the runtime throws an error of its own': [
    /^errors: .*TypeError/,
    () =>
      replace(WaitQueues.prototype, 'wait', () => {
        throw new TypeError('A mistake');
      }),
  ],
};

describe('fails, and names a seed that fails again, if', () => {
  it.each(Object.entries(MISTAKES))('%s', async (_mistake, [failure, make, workload]) => {
    make();
    const failed = await firstFailure(0, SEARCHED_SEEDS, { workload, matching: failure });
    expect(failed).toBeDefined();
    expect(summary(failed!)).toContain(`--seed ${failed!.seed}`);
    expect((await simulate(failed!.seed, { isTraced: true })).failure).toEqual(failed!.failure);
  });
});
