import { inspect, types } from 'node:util';
import type { LeaderTerm } from '../../model/elections.js';
import { LockLostError } from '../../model/errors.js';
import { refuseLazyResult } from '../../model/lazy-results.js';
import type { Settings } from '../../model/settings.js';
import { ignore } from '../../model/support.js';
import type { Handle } from '../../runtime/leases/handle.js';
import {
  currentScope,
  openScope,
  runInScope,
  scopeHolding,
} from '../../runtime/scopes/lock-scope.js';
import { WaitGroup } from '../../runtime/wait-group.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';

export type LeaderTask = (term: LeaderTerm) => unknown;

export interface TermServices {
  readonly deadlines: DeadlineQueue;
  readonly settings: Pick<Settings, 'logger' | 'shutdownTimeoutMs'>;
}

/** `failed`: a task threw. The lock is kept in every state until `release`. */
type State = 'leading' | 'ended' | 'failed';

/** One time as the leader: its lock, and the tasks and calls that run under it. */
export class Term {
  /** What users see of it. */
  readonly view: LeaderTerm;
  /** Resolves when it is no longer `leading`. */
  readonly ended: Promise<void>;
  state: State = 'leading';
  private readonly controller = new AbortController();
  private readonly work = new WaitGroup();

  constructor(
    private readonly services: TermServices,
    private readonly name: string,
    private readonly handle: Handle,
    private readonly onEnd: () => void,
  ) {
    const { signal } = this.controller;
    const checkedSignal = (): AbortSignal => {
      this.endIfLost();
      return signal;
    };
    this.view = {
      name,
      fencingToken: handle.fencingToken!,
      get signal() {
        return checkedSignal();
      },
    };
    this.ended = new Promise((resolve) => signal.addEventListener('abort', () => resolve()));
    handle.signal.addEventListener('abort', () => this.end('ended', handle.signal.reason));
  }

  get isLeading(): boolean {
    this.endIfLost();
    return this.state === 'leading';
  }

  /** Whether the calling code is part of its work, which must not wait for the term to be over. */
  get includesCaller(): boolean {
    return scopeHolding(currentScope(), this.handle) !== undefined;
  }

  /** Work that is under way may go on calling while the term ends, since the lock is kept for it. */
  get admitsCaller(): boolean {
    return this.isLeading || (this.includesCaller && this.handle.isHeld);
  }

  /** Runs a call as part of its work, until the call has returned and its promise has settled. */
  include<T>(call: () => T): T {
    const done = (): void => this.work.done();
    let result: T | undefined;
    this.work.add();
    try {
      result = runInScope(openScope(this.handle, undefined, true), call);
      return types.isPromise(result) ? (result.finally(done) as T) : result;
    } finally {
      if (!types.isPromise(result)) done();
    }
  }

  run(task: LeaderTask): void {
    if (!this.isLeading) return;
    const running = runInScope(openScope(this.handle), async () =>
      refuseLazyResult(await task(this.view), 'leader of', this.name),
    );
    this.work.track(running).catch((error: unknown) => {
      // After the end, an error is most likely the task's way of stopping.
      if (!this.isLeading) return;
      this.warn(`resigns, because a task failed: ${inspect(error)}`);
      this.end('failed', new LockLostError(this.handle.name, 'a task of the leader failed'));
    });
  }

  resign(): void {
    this.end('ended', new LockLostError(this.handle.name, 'the leader resigned'));
  }

  /** Keeps the lock until its work has ended, so that the next leader does not run beside that. */
  async release(): Promise<void> {
    const { deadlines, settings } = this.services;
    const timer = deadlines.after(settings.shutdownTimeoutMs || Infinity, () =>
      this.warn(
        'has work that ignores the end of its term, and keeps the next leader waiting. Watch term.signal.',
      ),
    );
    await this.work.idle();
    deadlines.cancel(timer);
    // A loss has been logged already.
    await this.handle[Symbol.asyncDispose]().catch(ignore);
  }

  /** After a stall the lease may have run out, with its timer yet to fire. */
  private endIfLost(): void {
    if (this.state === 'leading' && !this.handle.isHeld) this.resign();
  }

  private end(state: State, reason: unknown): void {
    if (this.state !== 'leading') return;
    this.state = state;
    this.controller.abort(reason);
    this.onEnd();
  }

  private warn(problem: string): void {
    this.services.settings.logger.warn(`The leader of ${JSON.stringify(this.name)} ${problem}`);
  }
}
