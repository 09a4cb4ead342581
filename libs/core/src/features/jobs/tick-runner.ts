import { LockLostError } from '../../model/errors.js';
import type { LockHandle } from '../../model/handle.js';
import type { JobPrimitive, JobRecord, Registration } from '../../model/job-store.js';
import type { JobOverlap, JobResult, JobRun } from '../../model/jobs.js';
import { refuseLazyResult } from '../../model/lazy-results.js';
import type { ResolvedJobOptions, ResolvedOptions } from '../../model/settings.js';
import { type Claim, closedError } from '../../model/claim.js';
import { messageOf } from '../../model/support.js';
import { childController, onAbort } from '../../runtime/abort.js';
import type { Handle } from '../../runtime/leases/handle.js';
import type { Lifecycle } from '../../runtime/lifecycle.js';
import type { Locker } from '../../runtime/locker.js';
import { currentHandles } from '../../runtime/scopes/lock-scope.js';
import type { Activity } from '../../runtime/activities.js';
import type { Clock } from '../../time/clock.js';
import { runsByHandle } from './current-job.js';
import { JobReporter, type ReporterServices } from './job-reporter.js';
import type { StoreClock } from './store-clock.js';
import { type SendStep, TickClaim, type TickGrant, TickSkipped } from './tick-claim.js';
import type { Ticks } from './ticks.js';

export type JobWork<T> = (run: JobRun) => T | PromiseLike<T>;

type TickResult<T> = JobResult<T> & {
  /** This call had the tick, and another call has taken it over. */
  readonly wasTakenOver?: boolean;
  /** Of this call's last attempt before that. It has been logged. */
  readonly failure?: { readonly error: unknown } | undefined;
};

/** How a schedule asks for a tick. */
export interface Asking {
  /** Ends the wait for the tick. A run that has begun goes on, and so does one that is being granted. */
  readonly signal?: AbortSignal;
  readonly overlap?: JobOverlap | undefined;
  readonly staleAt?: number | undefined;
}

export interface RunnerServices extends ReporterServices {
  readonly locker: Pick<Locker, 'runLocked'>;
  readonly lifecycle: Pick<Lifecycle, 'command'>;
  readonly storeClock: StoreClock;
  readonly clock: Clock;
  readonly nextOwner: () => string;
}

/** One call of `run`, as a shutdown sees it. */
interface RunCall extends Activity {
  /** Aborts when it is to ask for no further attempt. */
  readonly stopped: AbortSignal;
  /** The attempt whose work is running. */
  running?: { readonly handle: LockHandle; readonly controller: AbortController } | undefined;
}

/** Runs the ticks of one job. Each attempt is a locked call, with the store deciding who gets it. */
export class TickRunner {
  readonly reporter: JobReporter;
  private readonly claims = new Set<TickClaim>();

  constructor(
    private readonly engine: RunnerServices,
    private readonly job: JobPrimitive,
    readonly options: ResolvedJobOptions,
    private readonly callOptions: ResolvedOptions,
    private readonly ticks: (() => Ticks) | undefined,
  ) {
    this.reporter = new JobReporter(engine, job.name);
  }

  /** Whether a tick has been asked for, and the store has not said anything of it yet. */
  get isUnanswered(): boolean {
    return [...this.claims].some((claim) => !claim.wasAnswered);
  }

  /** Whether this process is running the tick, or waiting for it. */
  isBusyWith(tick: number): boolean {
    return [...this.claims].some((it) => it.tick === tick && !it.signal.aborted);
  }

  /** It takes part in every attempt at the tick, and rejects if the last one is its own and fails. */
  run<T>(tick: number, work: JobWork<T>, asking: Asking = {}): Promise<TickResult<T>> {
    const { activities } = this.engine;
    const [controller, unlink] = childController(asking.signal);
    let onEnd!: () => void;
    const ended = new Promise<void>((resolve) => (onEnd = resolve));
    const call: RunCall = {
      stopped: controller.signal,
      stop: () => {
        controller.abort(closedError());
        // A run that closes the app must not wait for itself.
        return [...currentHandles()].some((it) => it === call.running?.handle) ? undefined : ended;
      },
      onOverdue: () => {
        if (!call.running || [...currentHandles()].some((it) => it === call.running?.handle))
          return;
        const reason = 'the app is closing, and the run has outlasted shutdownTimeout';
        this.reporter.warn(tick, `is told to stop: ${reason}`);
        call.running.controller.abort(new LockLostError(this.job.name, reason));
      },
    };
    activities.addBrief(call);
    return this.runAttempts(tick, work, asking, call).finally(() => {
      activities.delete(call);
      unlink();
      onEnd();
    });
  }

  /** Gives up a tick that will not run, or a run that has lapsed, so that it is reported once. */
  async drop(tick: number): Promise<void> {
    const { engine, options } = this;
    const claim: Claim = {
      owner: engine.nextOwner(),
      leaseMs: options.leaseMs,
      permits: 1,
      label: undefined,
      askedAt: engine.clock.now(),
    };
    await engine.lifecycle.command(() => this.stepsFor(tick, {})('drop', claim, []));
  }

  read(registration?: Registration): Promise<JobRecord> {
    const { engine, job } = this;
    return engine.lifecycle.command(() => engine.storeClock.read(() => job.read(registration)));
  }

  private async runAttempts<T>(
    tick: number,
    work: JobWork<T>,
    asking: Asking,
    call: RunCall,
  ): Promise<TickResult<T>> {
    const { attempts } = this.options;
    for (let failure: TickResult<T>['failure']; ;) {
      call.stopped.throwIfAborted();
      const claim = new TickClaim(this.job, tick, this.stepsFor(tick, asking));
      const unlink = onAbort(call.stopped, () => void claim.cancel(call.stopped.reason));
      const callOptions = { ...this.callOptions, signal: claim.signal, endsOwnWait: true };
      let attempt = 0;
      this.claims.add(claim);
      try {
        const run = (handle: Handle): Promise<T> => {
          ({ attempt } = handle.acquisitions[0]!.lease.grant as TickGrant);
          return this.runWork(claim, attempt, handle, work, call);
        };
        return { ran: true, result: await this.engine.locker.runLocked(claim, callOptions, run) };
      } catch (error) {
        if (attempt === 0 && error instanceof TickSkipped) {
          const wasTakenOver = error.wasReserved || failure !== undefined;
          return { ran: false, reason: error.reason, wasTakenOver, failure };
        }
        if (attempt === 0 || attempt >= attempts) throw error;
        failure = { error };
        const problem = `failed in attempt ${attempt} of ${attempts}: ${messageOf(error)}`;
        this.reporter.warn(tick, problem);
      } finally {
        this.claims.delete(claim);
        unlink();
      }
    }
  }

  private stepsFor(tick: number, { overlap = this.options.overlap, staleAt }: Asking): SendStep {
    const { storeClock, clock } = this.engine;
    const ticks = this.ticks?.();
    const nextTick = ticks?.nextAfter(tick);
    const { attempts } = this.options;
    return async (step, claim, formerOwners) => {
      const [schedule, date] = [ticks?.description, Math.round(clock.epochMs())];
      const request = {
        step,
        tick,
        nextTick,
        overlap,
        staleAt,
        attempts,
        formerOwners,
        schedule,
        date,
      };
      const answer = await storeClock.read(() => this.job.claimTick(claim, request));
      this.reporter.report(request, answer, ticks);
      return answer;
    };
  }

  private async runWork<T>(
    claim: TickClaim,
    attempt: number,
    handle: LockHandle,
    work: JobWork<T>,
    call: RunCall,
  ): Promise<T> {
    const { name } = claim;
    const { deadlines } = this.engine;
    const { timeoutMs = Infinity } = this.options;
    const [controller, unlink] = childController(handle.signal);
    const timer = deadlines.after(timeoutMs, () => {
      this.reporter.warn(
        claim.tick,
        `is told to stop: it has run for its timeout of ${timeoutMs} ms`,
      );
      const message = `Job ${JSON.stringify(name)} ran for longer than its timeout of ${timeoutMs} ms`;
      controller.abort(new DOMException(message, 'TimeoutError'));
    });
    const run: JobRun = {
      name,
      tick: new Date(claim.tick),
      attempt,
      fencingToken: handle.fencingToken!,
      get signal() {
        // Reading the handle's own notices a lease that has run out during a stall.
        return handle.signal.aborted && !controller.signal.aborted
          ? handle.signal
          : controller.signal;
      },
    };
    runsByHandle.set(handle, run);
    call.running = { handle, controller };
    claim.outcome = 'failed';
    try {
      const result = refuseLazyResult(await work(run), 'job', name);
      // Work that returns after its signal has aborted may have stopped halfway, as it was told to.
      if (!handle.signal.aborted) controller.signal.throwIfAborted();
      claim.outcome = 'succeeded';
      return result;
    } finally {
      if (handle.signal.aborted) claim.outcome = 'lost';
      call.running = undefined;
      deadlines.cancel(timer);
      unlink();
    }
  }
}
