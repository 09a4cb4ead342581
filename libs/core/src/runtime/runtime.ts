import { AsyncResource } from 'node:async_hooks';
import { LockBusyError, LockLostError } from '../model/errors.js';
import type { LockCall } from '../model/events.js';
import type { LockedWork } from '../model/handle.js';
import { refuseLazyResult } from '../model/lazy-results.js';
import { ownerSequence } from '../model/owner.js';
import type { ResolvedOptions, Settings } from '../model/settings.js';
import { closedError, type Primitive, type Store, type Waitable } from '../model/store.js';
import { ignore } from '../model/support.js';
import type { Clock } from '../time/clock.js';
import { DeadlineQueue } from '../time/deadline-queue.js';
import { Pacer } from '../time/pacer.js';
import { Acquirer, type AcquireRequest } from './acquirer.js';
import { DeadlockDetector } from '../features/deadlocks/deadlock-detector.js';
import { StoreClock } from '../features/jobs/store-clock.js';
import type { Acquisition } from './leases/acquisition.js';
import { Handle } from './leases/handle.js';
import { Lease } from './leases/lease.js';
import { Renewals } from './leases/renewals.js';
import type { Adoption, FailedAdoptions } from '../features/tickets/adoption.js';
import type { Arrivals } from './multi-locks/arrival-order.js';
import { type MultiLock, MultiLockAcquirer } from './multi-locks/multi-lock-acquirer.js';
import type { Refusals } from './multi-locks/refusal-order.js';
import { Observers } from './observers.js';
import { traceAwaits } from './scopes/await-trace.js';
import { currentScope } from './scopes/lock-scope.js';
import { NOT_REENTERED } from './scopes/nested-call.js';
import { Services } from './services.js';
import { ThrottledLog } from './throttled-log.js';
import { WaitGroup } from './wait-group.js';
import type { WaitLimit } from './waiting/waiter.js';
import { WaitQueues } from './waiting/wait-queues.js';

const SHUTDOWN_CHECK_MS = 100;
const REPEAT_WARNINGS_MS = 3_600_000;

export type Lockable = Primitive | MultiLock;

type Acquired = Acquisition | Acquisition[] | null;

/** `stopping`: the app's shutdown hooks run. `draining`: only holders may take locks. */
type State = 'open' | 'stopping' | 'draining' | 'closed';

/** Acquires, runs and closes, for any kind and any store. */
export class Runtime {
  readonly observers: Observers;
  readonly deadlines: DeadlineQueue;
  readonly renewals: Renewals;
  readonly queues: WaitQueues;
  /** Where calls wait for each other in memory. Closing leaves them be, since holders may re-enter. */
  readonly localQueues: WaitQueues;
  readonly multiLockArrivals: Arrivals = new Map();
  readonly multiLockRefusals: Refusals = new Map();
  readonly failedAdoptions: FailedAdoptions = new Map();
  /** Counts the leases that are held or renewing. */
  readonly activeLeases = new WaitGroup();
  /** Also names a change that the store must apply only once. */
  readonly nextOwner = ownerSequence();
  readonly acquirer: Acquirer = new Acquirer(this);
  readonly deadlocks: DeadlockDetector = new DeadlockDetector(this);
  readonly services = new Services();
  readonly storeClock: StoreClock;
  /** Spreads out the ticks of jobs that are due together. */
  readonly pacer: Pacer;
  readonly throttledLog: ThrottledLog;
  private state: State = 'open';
  private calls = 0;
  private stopping: Promise<void> | undefined;
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly settings: Settings,
    readonly store: Store,
    readonly clock: Clock,
  ) {
    this.observers = new Observers(settings.logger);
    this.storeClock = new StoreClock(clock, settings.logger);
    this.deadlines = new DeadlineQueue(clock);
    this.pacer = new Pacer(clock);
    this.throttledLog = new ThrottledLog(settings.logger, clock, REPEAT_WARNINGS_MS);
    this.renewals = new Renewals(this.deadlines);
    this.queues = new WaitQueues(this.deadlines, settings.polls, this.nextOwner);
    this.localQueues = new WaitQueues(this.deadlines, false, this.nextOwner);
    const { releaser } = this.queues;
    const losableReleases = store.onLeasesInDoubt?.(() => {
      releaser.repeatRecent();
      for (const lease of this.leases()) lease.checkNow();
    });
    releaser.rememberRecent(losableReleases ?? 0);
  }

  /** Gives `null` if it stayed busy. */
  async tryAcquire(target: Lockable, options: ResolvedOptions): Promise<Handle | null> {
    const request = this.request(target, options);
    return this.handleOf(request, await this.startAcquiring(target, request));
  }

  async acquire(target: Lockable, options: ResolvedOptions): Promise<Handle> {
    const request = this.request(target, options);
    const handle = this.handleOf(request, await this.startAcquiring(target, request));
    return handle ?? this.throwBusy(target, request);
  }

  async adopt(adoption: Adoption, target: Primitive, options: ResolvedOptions): Promise<Handle> {
    const request = { ...this.request(target, options), isAdoption: true };
    const adopting = this.acquirer
      .acquireBy(adoption, target, request)
      .then((acquisition) => acquisition ?? adoption.throwRefusal());
    return this.handleOf(request, await this.reportFailure(request, adopting))!;
  }

  /** The work's own error passes unchanged. Otherwise a loss is an error, and a failed release is not. */
  runLocked<T>(target: Lockable, options: ResolvedOptions, work: LockedWork<T>): Promise<T> {
    // A function for each call, by which a nested call can tell its own holder in a stack trace.
    const frame = async (): Promise<T> => {
      // Not by way of `acquire`: with async scopes in use, each promise is a measurable cost.
      const request = this.request(target, options);
      const handle =
        this.handleOf(request, await this.startAcquiring(target, request)) ??
        this.throwBusy(target, request);
      let result: T;
      try {
        result = refuseLazyResult(await handle.runAwaitedBy(frame, work), 'lock', target.name);
      } catch (error) {
        if (options.releaseOnError) handle.cancelHoldAtLeast();
        await handle[Symbol.asyncDispose]().catch(ignore);
        throw error;
      }
      try {
        await handle.unlock();
      } catch (error) {
        // The lease has logged its loss.
        if (options.onLost === 'return' && error instanceof LockLostError) return result;
        handle.logUnlessLoss(error, result);
      }
      return result;
    };
    return frame();
  }

  /** Waits for something that has no lease and no owner, and says whether it was granted. */
  async waitFor(target: Waitable, options: ResolvedOptions): Promise<boolean> {
    const request = { ...this.request(target, options), leaseMs: Infinity };
    return (await this.acquirer.wait(target, request, Boolean)) ?? false;
  }

  nextCallId(): number {
    return ++this.calls;
  }

  /** The hold count of the calling scope, if its lease is still good. */
  holdCount(primitive: Primitive): number {
    const lease = this.acquirer.heldIn(currentScope(), primitive, primitive.rules.access)?.lease;
    return lease && !lease.detectLoss() ? lease.holders.length : 0;
  }

  /** Runs a query or a change in the store. These work until closing has finished. */
  async command<T>(send: () => Promise<T>): Promise<T> {
    if (this.state === 'closed') throw closedError();
    return this.queues.storeCalls.track(send());
  }

  leases(): Lease[] {
    return this.deadlines.all().filter((timer) => timer instanceof Lease);
  }

  /** Tells this client's own holders at once that locks were forced open. */
  async verifyLeasesOf(forced: readonly Primitive[]): Promise<void> {
    const names = new Set(forced.map(({ name }) => name));
    const leases = this.leases().filter(({ primitive }) => names.has(primitive.name));
    await Promise.allSettled(leases.map((lease) => lease.refresh(0)));
  }

  /** Jobs and elections start only while it is. */
  get isOpen(): boolean {
    return this.state === 'open';
  }

  get takesNewCalls(): boolean {
    return this.state === 'open' || this.state === 'stopping';
  }

  admits({ isInsideLock }: WaitLimit): boolean {
    return this.takesNewCalls || (isInsideLock && this.state === 'draining');
  }

  /**
   * Stops jobs and elections, and gives their work `shutdownTimeout` to end. From now on, a call
   * with no time limit waits that long at most.
   */
  beginShutdown(): Promise<void> {
    if (this.state === 'open') this.limitWaits();
    return (this.stopping ??= this.withinShutdownTimeout(this.services.stopAll()).then(() =>
      this.services.onOverdue(),
    ));
  }

  /** Refuses all calls but those of holders, and gives those `shutdownTimeout` to finish. */
  drain(): Promise<void> {
    return (this.draining ??= this.waitForHolders());
  }

  close(): Promise<void> {
    return (this.closing ??= this.drainAndClose());
  }

  private limitWaits(): void {
    this.state = 'stopping';
    const { shutdownTimeoutMs } = this.settings;
    const check = (): void => {
      const askedBy = this.clock.now() - shutdownTimeoutMs;
      this.queues.rejectWaiters(closedError(), ({ claim, limit }) => {
        return limit.deadline === Infinity && claim.askedAt <= askedBy;
      });
      this.deadlines.after(SHUTDOWN_CHECK_MS, check);
    };
    this.deadlines.after(Math.max(shutdownTimeoutMs, SHUTDOWN_CHECK_MS), check);
  }

  private async waitForHolders(): Promise<void> {
    this.state = 'draining';
    const stopped = this.services.stopAll();
    // Stopping ends the wait for a tick, unless that is being granted at this moment.
    this.queues.rejectWaiters(closedError(), ({ target, limit }) => {
      return !limit.isInsideLock && target.rules.kind !== 'job';
    });
    const waitsForLeases = this.settings.shutdownTimeoutMs > 0;
    await this.withinShutdownTimeout(
      waitsForLeases ? stopped.then(() => this.activeLeases.idle()) : stopped,
    );
  }

  private withinShutdownTimeout(ending: Promise<void>): Promise<void> {
    const { deadlines, clock, settings } = this;
    return new Promise((resolve) => {
      // Even with no time, work that ends as soon as it is told to should release its lock.
      if (settings.shutdownTimeoutMs === 0) clock.soon(resolve);
      const timer = deadlines.after(settings.shutdownTimeoutMs || Infinity, resolve, true);
      void ending.finally(() => (deadlines.cancel(timer), resolve()));
    });
  }

  private async drainAndClose(): Promise<void> {
    const { queues, deadlines } = this;
    await this.drain();
    this.state = 'closed';
    queues.close(closedError());
    for (const lease of this.leases()) lease.lose('the client closed while it was held');
    await queues.storeCalls.idle();
    for (const timer of deadlines.all()) deadlines.cancel(timer);
    this.store.close();
  }

  private request(target: Waitable | MultiLock, options: ResolvedOptions): AcquireRequest {
    const kind = 'rules' in target ? (target.rules.kind as LockCall['kind']) : 'multi';
    const askedAt = this.clock.now();
    const { watchdogMs, handoff } = this.settings;
    const leaseMs = options.leaseMs || (options.watchdogMs ?? watchdogMs);
    const scope = currentScope();
    const isPlainLease = options.leaseMs === 0 && options.holdAtLeastMs === 0;
    return {
      call: { id: this.nextCallId(), name: target.name, kind, label: options.label },
      options,
      askedAt,
      deadline: askedAt + options.waitMs,
      signal: options.signal,
      outageMs: options.outageMs,
      allowsLocalHandoff: isPlainLease && handoff === 'local',
      scope,
      isInsideLock: scope !== undefined,
      callerContext: new AsyncResource('nestjs-rlock'),
      // So that a holder that crashes keeps others out for `holdAtLeast` too.
      leaseMs: Math.max(leaseMs, options.holdAtLeastMs),
      renewMs: options.leaseMs === 0 ? leaseMs : 0,
    };
  }

  private startAcquiring(target: Lockable, request: AcquireRequest): Promise<Acquired> {
    if (!request.scope) return this.reportFailure(request, this.acquireMembers(target, request));
    const acquiring = traceAwaits((isAwaitedBy) =>
      this.deadlocks.watch(membersOf(target), { ...request, isAwaitedBy }, (watched) =>
        this.acquireMembers(target, watched),
      ),
    );
    return this.reportFailure(request, acquiring);
  }

  private throwBusy(target: Lockable, { askedAt, scope, options }: AcquireRequest): never {
    const isNested =
      options.reentrant === undefined &&
      membersOf(target).some((member) => this.acquirer.heldIn(scope, member));
    const waitedMs = Math.round(this.clock.now() - askedAt);
    throw new LockBusyError(target.name, waitedMs, isNested ? NOT_REENTERED : undefined);
  }

  private reportFailure(request: AcquireRequest, acquiring: Promise<Acquired>): Promise<Acquired> {
    if (!this.observers.active) return acquiring;
    return acquiring.catch((error: unknown) => {
      const waitedMs = this.clock.now() - request.askedAt;
      this.observers.emit(request.call, { type: 'failed', waitedMs, error });
      throw error;
    });
  }

  private acquireMembers(target: Lockable, request: AcquireRequest): Promise<Acquired> {
    if ('rules' in target) return this.acquirer.acquire(target, request);
    return new MultiLockAcquirer(this, target.members, request).run();
  }

  private handleOf(request: AcquireRequest, acquired: Acquired): Handle | null {
    const { call } = request;
    const time = this.clock.now();
    const waitedMs = time - request.askedAt;
    if (!acquired) {
      this.observers.active?.emit(call, { type: 'busy', waitedMs });
      return null;
    }
    // A former holder in this process is told of its loss before the next one enters.
    this.deadlines.fireOverdueInProcess(time);
    const acquisitions = Array.isArray(acquired) ? acquired : [acquired];
    const handle = new Handle(this, request, acquisitions, time);
    const reentered = acquisitions.every((it) => it.lease.holders[0] !== it);
    this.observers.active?.emit(call, { type: 'acquired', waitedMs, reentered });
    return handle;
  }
}

function membersOf(target: Lockable): readonly Primitive[] {
  return 'members' in target ? target.members : [target];
}
