import { closedError } from '../model/claim.js';
import type { Store } from '../model/store.js';
import type { DeadlineQueue } from '../time/deadline-queue.js';
import type { Call } from './call.js';
import type { Releaser } from './claims/releaser.js';
import type { Leases } from './leases/leases.js';
import type { Activities } from './activities.js';
import type { WaitGroup } from './wait-group.js';
import type { WaitQueues } from './waiting/wait-queues.js';

const SHUTDOWN_CHECK_MS = 100;

/** `stopping`: the app's shutdown hooks run. `draining`: only holders may take locks. */
type State = 'open' | 'stopping' | 'draining' | 'closed';

/** What a client has to end when it closes. */
export interface Parts {
  readonly activities: Activities;
  readonly queues: Pick<WaitQueues, 'rejectWaiters'>;
  readonly leases: Pick<Leases, 'all' | 'active'>;
  readonly releaser: Pick<Releaser, 'retryLeaselessNow'>;
  readonly storeCalls: WaitGroup;
  readonly deadlines: DeadlineQueue;
  readonly store: Pick<Store, 'close'>;
}

/** Says which calls a client still takes, and closes it step by step. */
export class Lifecycle {
  private state: State = 'open';
  private stopping: Promise<void> | undefined;
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly shutdownTimeoutMs: number,
  ) {}

  /** Jobs and elections start only while it is. */
  get isOpen(): boolean {
    return this.state === 'open';
  }

  get takesNewCalls(): boolean {
    return this.state === 'open' || this.state === 'stopping';
  }

  get isClosed(): boolean {
    return this.state === 'closed';
  }

  admits({ isInsideLock }: Call): boolean {
    return this.takesNewCalls || (isInsideLock && this.state === 'draining');
  }

  /** Runs a query or a change in the store. These work until closing has finished. */
  async command<T>(send: () => Promise<T>): Promise<T> {
    if (this.isClosed) throw closedError();
    return this.parts.storeCalls.track(send());
  }

  /**
   * Stops jobs and elections, and gives their work `shutdownTimeout` to end. From now on, a call
   * with no time limit waits that long at most.
   */
  beginShutdown(): Promise<void> {
    const { activities } = this.parts;
    if (this.state === 'open') this.limitWaits();
    return (this.stopping ??= this.withinShutdownTimeout(activities.stopAll()).then(() =>
      activities.onOverdue(),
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
    const { deadlines, queues } = this.parts;
    this.state = 'stopping';
    const check = (): void => {
      const askedBy = deadlines.clock.now() - this.shutdownTimeoutMs;
      queues.rejectWaiters(closedError(), ({ call }) => {
        return call.deadline === Infinity && call.askedAt <= askedBy;
      });
      deadlines.after(SHUTDOWN_CHECK_MS, check);
    };
    deadlines.after(Math.max(this.shutdownTimeoutMs, SHUTDOWN_CHECK_MS), check);
  }

  private async waitForHolders(): Promise<void> {
    const { activities, queues, leases } = this.parts;
    this.state = 'draining';
    const stopped = activities.stopAll();
    queues.rejectWaiters(closedError(), ({ call }) => {
      return !call.isInsideLock && !call.options.endsOwnWait;
    });
    const waitsForLeases = this.shutdownTimeoutMs > 0;
    await this.withinShutdownTimeout(
      waitsForLeases ? stopped.then(() => leases.active.idle()) : stopped,
    );
  }

  private withinShutdownTimeout(ending: Promise<void>): Promise<void> {
    const { deadlines } = this.parts;
    return new Promise((resolve) => {
      // Even with no time, work that ends as soon as it is told to should release its lock.
      if (this.shutdownTimeoutMs === 0) deadlines.clock.soon(resolve);
      const timer = deadlines.after(this.shutdownTimeoutMs || Infinity, resolve, true);
      void ending.finally(() => (deadlines.cancel(timer), resolve()));
    });
  }

  private async drainAndClose(): Promise<void> {
    const { queues, leases, releaser, storeCalls, deadlines, store } = this.parts;
    await this.drain();
    this.state = 'closed';
    queues.rejectWaiters(closedError(), () => true);
    for (const lease of leases.all()) lease.lose('the client closed while it was held');
    releaser.retryLeaselessNow();
    await storeCalls.idle();
    for (const timer of deadlines.all()) deadlines.cancel(timer);
    await store.close();
  }
}
