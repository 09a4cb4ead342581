import { LockUnavailableError } from '../../model/errors.js';
import { clientOf } from '../../model/owner.js';
import type { ResolvedOptions } from '../../model/settings.js';
import type { LockPrimitive } from '../../model/store.js';
import { ignore, jittered, messageOf, runDetached } from '../../model/support.js';
import { unlessAborted } from '../../runtime/abort.js';
import type { Lifecycle } from '../../runtime/lifecycle.js';
import type { Locker } from '../../runtime/locker.js';
import { runOutsideScope } from '../../runtime/scopes/async-context.js';
import type { Activity, Activities } from '../../runtime/activities.js';
import type { Clock } from '../../time/clock.js';
import { type LeaderTask, Term, type TermServices } from './term.js';

const FIRST_BACK_OFF_MS = 1000;
const MAX_BACK_OFF_MS = 30_000;

export interface CampaignServices extends TermServices {
  readonly locker: Pick<Locker, 'acquire'>;
  readonly lifecycle: Pick<Lifecycle, 'isOpen' | 'command'>;
  readonly activities: Activities;
  readonly clock: Clock;
  readonly nextOwner: () => string;
}

type Listener = (isLeader: boolean) => void;

/** `over` resolves once the last term's lock has been released. */
type State =
  | { readonly name: 'new' | 'stopped'; readonly over: Promise<void> }
  | { readonly name: 'started'; readonly over: Promise<void>; readonly stop: AbortController };

/** This process's part in one election: it waits for the lock, serves a term, and waits again. */
export class Campaign implements Activity {
  readonly listeners = new Set<Listener>();
  /** The term that is under way or ending. */
  term: Term | undefined;
  private state: State = { name: 'new', over: Promise.resolve() };
  /** Whether it is waiting for the lock, and the store's latest answer was that another has it. */
  private wasRefused = false;
  /** Counts the store's answers, so that a call can tell whether it has missed one. */
  private answers = 0;
  /** The calls that wait to learn who leads. */
  private readonly undecided = new Set<() => void>();
  private released = Promise.resolve();
  private readonly tasks = new Set<LeaderTask>();

  constructor(
    private readonly engine: CampaignServices,
    private readonly name: string,
    private readonly lock: LockPrimitive,
    private options: ResolvedOptions,
  ) {}

  get isStarted(): boolean {
    return this.state.name === 'started';
  }

  /** Neither started nor stopped so far. */
  get isNew(): boolean {
    return this.state.name === 'new';
  }

  get hasTasksOrListeners(): boolean {
    return this.tasks.size + this.listeners.size > 0;
  }

  /**
   * For a call that cannot wait: this replica's term if the caller may run under it, `null` if
   * another led at the store's latest answer, or nothing if that is unknown.
   */
  get termForCaller(): Term | null | undefined {
    if (this.term?.admitsCaller) return this.term;
    return this.wasRefused ? null : undefined;
  }

  start(): void {
    const { engine } = this;
    if (this.isStarted || !engine.lifecycle.isOpen) return;
    engine.activities.add(this);
    const stop = new AbortController();
    const over = runDetached(() => this.state.over.then(() => this.run(stop.signal)));
    this.state = { name: 'started', over, stop };
    void over.then(() => this.state.over === over && engine.activities.delete(this));
  }

  stop(): Promise<void> {
    const { state, term } = this;
    this.state = { name: 'stopped', over: state.over };
    if (state.name === 'started') state.stop.abort();
    term?.resign();
    this.setRefused(false);
    return term?.includesCaller ? Promise.resolve() : state.over;
  }

  /**
   * Runs `call` in this replica's term. If nobody leads, it waits until someone does. A follower
   * asks the store, since the leader may have left a moment ago, and then the call would run nowhere.
   */
  async whenDecided<T>(call: () => Promise<T>, ifFollower: () => T): Promise<T> {
    const { clock } = this.engine;
    const deadline = clock.now() + this.options.watchdogMs!;
    while (!this.term?.admitsCaller) {
      const { answers } = this;
      if (await this.isLedElsewhere()) return ifFollower();
      if (this.term?.admitsCaller) break;
      if (!this.isStarted || clock.now() >= deadline) throw this.nobodyLeads();
      if (answers === this.answers) await this.nextAnswerBy(deadline);
    }
    return this.term.include(call);
  }

  resign(): Promise<void> {
    const { term } = this;
    term?.resign();
    return term?.includesCaller ? Promise.resolve() : this.released;
  }

  /** For each term that begins from now on. */
  setOptions(options: ResolvedOptions): void {
    const isNewLease = options.watchdogMs !== this.options.watchdogMs;
    this.options = options;
    if (!isNewLease || !this.isStarted || this.term) return;
    // The wait that is under way has asked for the old lease.
    void this.stop();
    this.start();
  }

  addTask(task: LeaderTask): () => void {
    // A wrapper, so that a function that is added twice runs twice, and is removed once each time.
    const own: LeaderTask = (term) => task(term);
    this.tasks.add(own);
    runDetached(() => this.term?.run(own));
    return () => void this.tasks.delete(own);
  }

  private async run(signal: AbortSignal): Promise<void> {
    const { engine } = this;
    for (let failures = 0; !signal.aborted;) {
      const startedAt = engine.clock.now();
      const hasFailed = await this.serveTerm(signal).catch((error: unknown) => {
        if (!signal.aborted) this.warn(`could not be joined: ${messageOf(error)}`);
        return true;
      });
      if (!hasFailed || engine.clock.now() - startedAt > MAX_BACK_OFF_MS) failures = 0;
      if (hasFailed) await this.backOff(failures++, signal);
    }
  }

  /** Says whether a task failed. */
  private async serveTerm(signal: AbortSignal): Promise<boolean> {
    const afterAttempt = (outcome: 'granted' | 'refused' | 'failed'): void => {
      if (signal.aborted) return;
      // A grant wakes the undecided calls only once its term has begun.
      if (outcome === 'granted') this.wasRefused = false;
      else this.setRefused(outcome === 'refused');
    };
    const acquiring = this.engine.locker.acquire(this.lock, {
      ...this.options,
      signal,
      afterAttempt,
    });
    const handle = await acquiring.finally(() => (this.wasRefused = false));
    if (signal.aborted || !handle.isHeld) return handle.unlock().catch(ignore).then(Boolean);

    const tasks = [...this.tasks];
    const term = new Term(this.engine, this.name, handle, () => this.announce(false));
    this.term = term;
    this.released = term.ended.then(() => term.release());
    this.announce(true);
    for (const task of tasks) term.run(task);
    this.setRefused(false);
    await this.released;
    this.term = undefined;
    return term.state === 'failed';
  }

  private setRefused(wasRefused: boolean): void {
    this.wasRefused = wasRefused;
    this.answers++;
    for (const wake of this.undecided) wake();
  }

  private nextAnswerBy(deadline: number): Promise<void> {
    const { deadlines, clock } = this.engine;
    return new Promise((resolve) => {
      const wake = (): void => {
        this.undecided.delete(wake);
        deadlines.cancel(timer);
        resolve();
      };
      const timer = deadlines.after(deadline - clock.now(), wake, true);
      this.undecided.add(wake);
    });
  }

  private async isLedElsewhere(): Promise<boolean> {
    const { engine, lock } = this;
    const { locked, holders, waiters } = await engine.lifecycle.command(() => lock.inspect());
    // With no holder, the lock is on its way to the first waiter.
    const [{ owner } = { owner: '' }] = [...holders, ...waiters];
    return locked && !owner.startsWith(clientOf(engine.nextOwner()));
  }

  private nobodyLeads(): Error {
    const why = this.isStarted
      ? `none was elected within ${this.options.watchdogMs} ms`
      : 'this replica is not a candidate: it is closing, or the election is stopped or disabled';
    return new LockUnavailableError(
      `A call for the leader of ${JSON.stringify(this.name)} did not run, because there is no leader, and ${why}`,
    );
  }

  private async backOff(failures: number, signal: AbortSignal): Promise<void> {
    const { deadlines } = this.engine;
    const delayMs = jittered(Math.min(FIRST_BACK_OFF_MS * 2 ** failures, MAX_BACK_OFF_MS));
    let wake!: () => void;
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const timer = deadlines.after(delayMs, wake, true);
    await unlessAborted(woken, signal).catch(ignore);
    deadlines.cancel(timer);
  }

  private announce(isLeader: boolean): void {
    for (const listener of [...this.listeners]) {
      // An earlier listener may have resigned, and then everyone has been told of that.
      if (isLeader && this.term?.state !== 'leading') return;
      runOutsideScope(() => {
        (async () => listener(isLeader))().catch((error: unknown) => {
          this.warn(`has a listener that failed: ${messageOf(error)}`);
        });
      });
    }
  }

  private warn(problem: string): void {
    this.engine.settings.logger.warn(`The election ${JSON.stringify(this.name)} ${problem}`);
  }
}
