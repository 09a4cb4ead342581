// A job: the last tick that was taken, and each run that is not over.

import { type Claim, NOT_HELD, type Release, RELEASED } from '../../model/claim.js';
import type { JobRecord, Registration, RunRecord, TickAnswer } from '../../model/job-store.js';
import type { TickRequest } from '../../model/job-store.js';
import type { JobOutcome } from '../../model/jobs.js';
import type { Settings } from '../../model/settings.js';
import type { JobState, LockRecord, Outcome } from '../shared/record.js';
import { TickDecision, withoutRun, withRun } from './tick-decision.js';

const NEW_JOB: JobState = { lastToken: 0, runs: [] };

export function claimTick(
  record: LockRecord,
  { claim, request, fencing }: { claim: Claim; request: TickRequest; fencing: Settings['fencing'] },
  now: number,
): Outcome<TickAnswer> {
  const job = { ...(record.job ?? NEW_JOB) };
  const answer = new TickDecision(job, claim, request, fencing, Math.floor(now)).apply();
  if (answer.type === 'granted') return announce(record, job, answer);
  const isWatched = answer.type === 'standby' || answer.type === 'queued' || record.isWatched;
  return [{ ...record, job, isWatched }, answer];
}

export function renewRun(
  record: LockRecord,
  { claim, tick, leaseMs }: { claim: Claim; tick: number; leaseMs: number },
  now: number,
): Outcome<boolean> {
  const run = runOf(record, claim, tick);
  if (!run || run.fencingToken === 0 || run.expiresAt <= now) return [record, false];
  const expiresAt = Math.max(run.expiresAt, Math.floor(now) + leaseMs);
  const runs = withRun(record.job!.runs, { ...run, expiresAt });
  return [{ ...record, job: { ...record.job!, runs } }, true];
}

/** Without an outcome the work never began, and the attempt is given back. */
export function endRun(
  record: LockRecord,
  { claim, tick, outcome }: { claim: Claim; tick: number; outcome: JobOutcome | undefined },
  now: number,
): Outcome<Release> {
  const run = runOf(record, claim, tick);
  if (!run) return [record, NOT_HELD];
  const [job, time] = [{ ...record.job! }, Math.floor(now)];
  const { attempt, startedAt } = run;
  const hasRun = outcome !== undefined && run.fencingToken !== 0;
  if (hasRun) job.last = { tick, attempt, owner: claim.owner, startedAt, endedAt: time, outcome };
  const givenBack = { attempt: attempt - (run.fencingToken === 0 ? 0 : 1), expiresAt: 0 };
  const left = { ...run, ...(hasRun ? { expiresAt: time } : givenBack), owner: undefined };
  const isOver = outcome === 'succeeded' || left.attempt >= run.attempts;
  job.runs = isOver ? withoutRun(job.runs, tick) : withRun(job.runs, left);
  return announce(record, job, run.expiresAt > time ? RELEASED : NOT_HELD);
}

export function read(
  record: LockRecord,
  registration: Registration | undefined,
  now: number,
): Outcome<JobRecord> {
  const time = Math.floor(now);
  const job = registration ? register(record.job ?? NEW_JOB, registration, time) : record.job;
  const { schedule, since, queued, tick, last, runs } = job ?? NEW_JOB;
  return [
    { ...record, job },
    { time, schedule, since, queued, tick, last, runs },
  ];
}

function register(
  job: JobState,
  { schedule, nextTick = 0, isNew }: Registration,
  time: number,
): JobState {
  if (schedule === job.schedule) return job;
  const { next = 0, tick = 0 } = job;
  const former = job.former ?? (next > tick && next <= time ? next : undefined);
  const since = isNew || (job.since ?? job.tick) === undefined ? time : job.since;
  return { ...job, schedule, next: nextTick, former, since };
}

function runOf({ job }: LockRecord, { owner }: Claim, tick: number): RunRecord | undefined {
  return job?.runs.find((it) => it.tick === tick && it.owner === owner);
}

/** A run has started or ended. Those who still have to wait will say so again. */
function announce<Answer>(record: LockRecord, job: JobState, answer: Answer): Outcome<Answer> {
  return [{ ...record, job, isWatched: undefined }, answer, record.isWatched];
}
