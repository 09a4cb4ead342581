import type { Claim } from '../../model/claim.js';
import { CLOCK_TOLERANCE_MS, RESERVATION_MS, RETRY_GRACE_MS } from '../../model/job-store.js';
import type { JobFindings, RunRecord, TickAnswer, TickRequest } from '../../model/job-store.js';
import type { Settings } from '../../model/settings.js';
import type { JobState } from '../shared/record.js';

/** One request for a tick. It changes `job`, which is its own copy. */
export class TickDecision {
  private findings: JobFindings = {};

  constructor(
    private readonly job: JobState,
    private readonly claim: Claim,
    private readonly request: TickRequest,
    private readonly fencing: Settings['fencing'],
    private readonly time: number,
  ) {}

  apply(): TickAnswer {
    this.undoWrongClock();
    this.recordSchedule();
    const answer = this.decide();
    return { ...this.findings, ...answer };
  }

  private decide(): TickAnswer {
    const { job, time } = this;
    const { owner, leaseMs } = this.claim;
    const { step, tick, attempts, formerOwners } = this.request;
    const known = job.runs.find((it) => it.tick === tick);
    const isOurs = known?.owner !== undefined && [owner, ...formerOwners].includes(known.owner);
    if (isOurs && known.fencingToken !== 0) {
      return this.grant({ ...known, owner, expiresAt: Math.max(known.expiresAt, time + leaseMs) });
    }
    const refusal = !isOurs && (known ? this.takeOver(known) : this.takeNewTick());
    if (refusal) return refusal;

    const run = { tick, attempt: known?.attempt ?? 0, attempts, owner, startedAt: time };
    if (step === 'reserve') {
      job.runs = withRun(job.runs, { ...run, expiresAt: time + RESERVATION_MS, fencingToken: 0 });
      return { type: 'reserved', time };
    }
    job.lastToken = Math.max(job.lastToken + 1, this.fencing === 'clock' ? time * 1000 : 0);
    const [attempt, fencingToken] = [run.attempt + 1, job.lastToken];
    return this.grant({ ...run, attempt, fencingToken, expiresAt: time + leaseMs });
  }

  private grant(run: RunRecord): TickAnswer {
    const { attempt, fencingToken } = run;
    this.job.runs = withRun(this.job.runs, run);
    return { type: 'granted', time: this.time, attempt, fencingToken };
  }

  /** Gives nothing if the tick's next attempt may follow. */
  private takeOver(run: RunRecord): TickAnswer | undefined {
    const { time } = this;
    const isOver = this.request.step === 'drop' || run.attempt >= this.request.attempts;
    if (run.expiresAt > time && !isOver)
      return { type: 'standby', time, retryInMs: run.expiresAt - time };
    if (run.expiresAt <= time && (isOver || wasRunning(run))) this.remove(run);
    return isOver ? { type: 'skipped', time, reason: 'claimed' } : undefined;
  }

  /** Records the tick as taken, and gives nothing if it may run. */
  private takeNewTick(): TickAnswer | undefined {
    const { job, time } = this;
    const { step, tick, overlap, staleAt = Infinity } = this.request;
    if (tick <= (job.tick ?? -1) || time >= staleAt)
      return { type: 'skipped', time, reason: 'claimed' };
    if (tick > time) return { type: 'early', time, retryInMs: tick - time };
    if (tick < (job.queued ?? -1)) return { type: 'skipped', time, reason: 'overlap' };

    const { runs } = job;
    const blocking = step === 'drop' || overlap === 'allow' ? [] : runs;
    const reserved = blocking.find((it) => it.fencingToken === 0 && it.expiresAt > time);
    if (reserved) return { type: 'standby', time, retryInMs: reserved.expiresAt - time };
    const busyUntil = Math.max(0, ...blocking.map((run) => blocksUntil(run, time)));
    if (busyUntil && overlap === 'queue') {
      job.queued = tick;
      return { type: 'queued', time, retryInMs: busyUntil - time };
    }
    this.recordTick();
    if (step === 'drop' || busyUntil) return { type: 'skipped', time, reason: 'overlap' };
    for (const run of runs) if (!blocksUntil(run, time)) this.remove(run);
    return undefined;
  }

  private remove(run: RunRecord): void {
    const { tick, attempt, owner, startedAt, expiresAt: endedAt } = run;
    this.job.runs = withoutRun(this.job.runs, tick);
    this.note({ abandoned: [...(this.findings.abandoned ?? []), run] });
    if (wasRunning(run))
      this.job.last = { tick, attempt, owner: owner!, startedAt, endedAt, outcome: 'lost' };
  }

  private undoWrongClock(): void {
    const { job, time } = this;
    const future = Math.max(time, this.request.date) + CLOCK_TOLERANCE_MS;
    if ((job.tick ?? 0) > future) this.note({ futureTick: job.tick });
    for (const field of ['tick', 'queued', 'since'] as const)
      if ((job[field] ?? 0) > future) job[field] = time;
    job.runs = job.runs.map((run) => {
      const expiresAt = Math.min(run.expiresAt, time + this.claim.leaseMs);
      return run.startedAt > future ? { ...run, startedAt: time, expiresAt } : run;
    });
  }

  private recordSchedule(): void {
    const { job } = this;
    const { schedule, tick, nextTick = 0 } = this.request;
    if (schedule === undefined) return;
    if (job.schedule === undefined) {
      job.schedule = schedule;
      job.since ??= this.time;
    }
    if (schedule !== job.schedule) this.note({ otherSchedule: job.schedule });
    else if (tick <= (job.tick ?? -1) && tick >= (job.next ?? 0)) job.next = nextTick;
  }

  private recordTick(): void {
    const { job } = this;
    const { schedule, tick, nextTick = 0 } = this.request;
    const { tick: lastTaken = 0, next = 0, former = Infinity } = job;
    const isOther = this.findings.otherSchedule !== undefined;
    this.note({
      previousTick: isOther ? tick : Math.max(lastTaken, job.since ?? job.tick ?? tick),
    });
    job.tick = tick;
    if (schedule === undefined) return;
    const candidates = isOther ? [former, next] : [former];
    this.note({ formerTicks: candidates.filter((due) => due > lastTaken && due < tick) });
    if (former <= tick) job.former = undefined;
    if (isOther && next >= tick) return;
    job.schedule = schedule;
    job.next = nextTick;
  }

  private note(findings: JobFindings): void {
    this.findings = { ...this.findings, ...findings };
  }
}

export function withoutRun(runs: readonly RunRecord[], tick: number): RunRecord[] {
  return runs.filter((it) => it.tick !== tick);
}

export function withRun(runs: readonly RunRecord[], run: RunRecord): RunRecord[] {
  return [...withoutRun(runs, run.tick), run];
}

/** It was started, and its runner has not reported its end. */
function wasRunning({ owner, fencingToken }: RunRecord): boolean {
  return owner !== undefined && fencingToken !== 0;
}

/** When a run may next stop keeping later ticks back, or 0 if it does not. */
function blocksUntil({ expiresAt, attempt, attempts }: RunRecord, time: number): number {
  if (expiresAt > time) return expiresAt;
  const awaitsRetry = attempt > 0 && attempt < attempts && expiresAt + RETRY_GRACE_MS > time;
  return awaitsRetry ? expiresAt + RETRY_GRACE_MS : 0;
}
