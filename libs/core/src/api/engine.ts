import { DeadlockDetector } from '../features/deadlocks/deadlock-detector.js';
import { StoreClock } from '../features/jobs/store-clock.js';
import { Adopter } from '../features/tickets/adoption.js';
import { ownerSequence } from '../model/owner.js';
import type { Settings } from '../model/settings.js';
import type { Waitable } from '../model/store-queue.js';
import type { Store } from '../model/store.js';
import { Acquirer } from '../runtime/acquirer.js';
import { Attempts } from '../runtime/claims/attempts.js';
import { Releaser } from '../runtime/claims/releaser.js';
import { Leases } from '../runtime/leases/leases.js';
import { Lifecycle } from '../runtime/lifecycle.js';
import { Locker } from '../runtime/locker.js';
import { MultiLocks } from '../runtime/multi-locks/multi-locks.js';
import { Observers } from '../runtime/observers.js';
import { NestedCalls } from '../runtime/scopes/nested-calls.js';
import { Activities } from '../runtime/activities.js';
import { ThrottledLog } from '../runtime/throttled-log.js';
import { WaitGroup } from '../runtime/wait-group.js';
import { WaitQueues } from '../runtime/waiting/wait-queues.js';
import type { Clock } from '../time/clock.js';
import { DeadlineQueue } from '../time/deadline-queue.js';
import { Pacer } from '../time/pacer.js';

const REPEAT_WARNINGS_MS = 3_600_000;

/** The parts of one client that its public objects and features use. */
export interface Engine {
  readonly settings: Settings;
  readonly store: Store;
  readonly clock: Clock;
  readonly deadlines: DeadlineQueue;
  readonly observers: Observers;
  readonly throttledLog: ThrottledLog;
  /** Also names a change that the store must apply only once. */
  readonly nextOwner: () => string;
  readonly queues: WaitQueues;
  readonly leases: Leases;
  readonly activities: Activities;
  readonly lifecycle: Lifecycle;
  readonly multiLocks: MultiLocks;
  readonly locker: Locker;
  readonly deadlocks: DeadlockDetector;
  readonly adopter: Adopter;
  readonly storeClock: StoreClock;
  /** Spreads out the ticks of jobs that are due together. */
  readonly pacer: Pacer;
}

/** Puts a client together, from the bottom up. A part reaches a later one only by a callback. */
export function createEngine(settings: Settings, store: Store, clock: Clock): Engine {
  const { logger, polls: alwaysPolls } = settings;
  const deadlines = new DeadlineQueue(clock);
  const observers = new Observers(logger);
  const throttledLog = new ThrottledLog(logger, clock, REPEAT_WARNINGS_MS);
  const nextOwner = ownerSequence();
  const storeCalls = new WaitGroup();
  const activities = new Activities();

  const isClosed = (): boolean => lifecycle.isClosed;
  // A release wakes those who wait for the same lock.
  const releaser = new Releaser(deadlines, storeCalls, isClosed, (target, claim, retryInMs) => {
    if ('listen' in target) queues.afterRelease(target as Waitable, claim, retryInMs);
  });
  const attempts = new Attempts(deadlines, releaser, storeCalls);
  const queues: WaitQueues = new WaitQueues(
    { deadlines, attempts, releaser, storeCalls, alwaysPolls, nextOwner, isClosed },
    store,
  );
  const leases = new Leases(deadlines, queues, releaser, storeCalls, settings);
  store.onLeasesInDoubt?.(() => leases.onDoubt());
  releaser.rememberRecent(store.maxLostReleases ?? 0);
  const lifecycle: Lifecycle = new Lifecycle(
    { activities, queues, leases, releaser, storeCalls, deadlines, store },
    settings.shutdownTimeoutMs,
  );

  const acquirer = new Acquirer({ queues, attempts, releaser, leases, lifecycle, settings, nextOwner });
  const nestedCalls = new NestedCalls({ acquirer, deadlines, settings, throttledLog });
  const deadlocks = new DeadlockDetector({ store, lifecycle, leases, deadlines, observers, settings, nextOwner });
  const multiLocks = new MultiLocks({ acquirer, nestedCalls, leases, lifecycle, deadlines, store, deadlocks });
  const locker = new Locker({ acquirer, nestedCalls, multiLocks, deadlocks, deadlines, clock, observers, settings });

  return {
    settings, store, clock, deadlines, observers, throttledLog, nextOwner, queues, leases, activities,
    lifecycle, multiLocks, locker, deadlocks,
    adopter: new Adopter({ locker, acquirer, leases, deadlines, settings }),
    storeClock: new StoreClock(clock, logger),
    pacer: new Pacer(clock),
  };
}
