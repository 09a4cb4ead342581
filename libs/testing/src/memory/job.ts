import type { JobOutcome } from '../../../core/src/index.js';
import { JOB_KEY_PREFIX, NOT_HELD, RELEASED } from '../../../core/src/internal.js';
import type { Claim, KindRules, Listener, Release } from '../../../core/src/internal.js';
import type { JobPrimitive, JobRecord, Registration } from '../../../core/src/internal.js';
import type { TickAnswer, TickRequest } from '../../../core/src/internal.js';
import type { JobState, MemoryState } from './state.js';
import { TickDecision } from './tick-decision.js';

/** A job, in memory. */
export class MemoryJob implements JobPrimitive {
  private readonly key: string;

  constructor(
    private readonly state: MemoryState,
    readonly name: string,
    readonly rules: KindRules,
  ) {
    this.key = JOB_KEY_PREFIX + name;
  }

  claimTick(claim: Claim, request: TickRequest): Promise<TickAnswer> {
    return this.run((job, time) => {
      const answer = new TickDecision(job, claim, request, time).apply();
      if (answer.type === 'granted') this.state.cell(this.key).wake();
      return answer;
    });
  }

  renewRun({ owner }: Claim, tick: number, leaseMs: number): Promise<boolean> {
    return this.run(({ runs }, time) => {
      const run = runs.get(tick);
      if (run?.owner !== owner || run.fencingToken === 0 || run.expiresAt <= time) return false;
      runs.set(tick, { ...run, expiresAt: Math.max(run.expiresAt, time + leaseMs) });
      return true;
    });
  }

  endRun({ owner }: Claim, tick: number, outcome: JobOutcome | undefined): Promise<Release> {
    return this.run((job, time) => {
      const run = job.runs.get(tick);
      if (run?.owner !== owner) return NOT_HELD;
      const { attempt, startedAt } = run;
      const hasRun = outcome !== undefined && run.fencingToken !== 0;
      if (hasRun) job.last = { tick, attempt, owner, startedAt, endedAt: time, outcome };
      const givenBack = { attempt: attempt - (run.fencingToken === 0 ? 0 : 1), expiresAt: 0 };
      const left = hasRun ? { attempt, expiresAt: time } : givenBack;
      if (outcome === 'succeeded' || left.attempt >= run.attempts) job.runs.delete(tick);
      else job.runs.set(tick, { ...run, ...left, owner: undefined });
      this.state.cell(this.key).wake();
      return run.expiresAt > time ? RELEASED : NOT_HELD;
    });
  }

  listen(_claim: Claim, listener: Listener): () => void {
    return this.state.listen(this.key, listener);
  }

  read(registration?: Registration): Promise<JobRecord> {
    return this.run((job, time) => {
      if (registration) register(job, registration, time);
      const { schedule, since, queued, tick, last } = job;
      return { time, schedule, since, queued, tick, last, runs: [...job.runs.values()] };
    });
  }

  private run<T>(command: (job: JobState, time: number) => T): Promise<T> {
    const { state } = this;
    return state.run(this.key, (cell) => {
      return command((cell.job ??= { runs: new Map(), lastToken: 0 }), state.epochMs());
    });
  }
}

function register(job: JobState, registration: Registration, time: number): void {
  const { schedule, nextTick = 0, isNew } = registration;
  if (schedule === job.schedule) return;
  const { next = 0, tick = 0 } = job;
  if (next > tick && next <= time) job.former ??= next;
  job.schedule = schedule;
  job.next = nextTick;
  if (isNew || (job.since ?? job.tick) === undefined) job.since = time;
}
