import { CLOCK_TOLERANCE_MS, type JobRecord } from '../../model/job-store.js';
import { latestTick, type NextTick } from './ticks.js';

/** By default a tick still runs if it is this late. Only a later one is given up for all replicas. */
export const LATE_LIMIT_MS = 60_000;

interface Rules {
  readonly nextAfter: NextTick;
  readonly attempts: number;
  readonly maxLateMs: number;
  /** How long after one attempt has ended the next may start. */
  readonly maxRetryDelayMs: number;
  /** This machine's date. */
  readonly date: number;
}

interface Undone {
  /** Ticks that have been taken, and may need another attempt. */
  readonly retry: number[];
  /** The latest tick, if nobody has taken it and it should still run. */
  catchUpOn?: number;
  /** Ticks that will not run, or not to their end, and have yet to be reported. */
  readonly drop: number[];
  /** When a run that is going on would lapse, or a tick will be too late for all. Else `Infinity`. */
  reviewAt: number;
}

/** What a job's record shows to be left to do. */
export function findUndone(record: JobRecord, rules: Rules): Undone {
  const { time, since, tick: lastTick, queued = 0 } = record;
  const { nextAfter, attempts, maxLateMs, maxRetryDelayMs, date } = rules;
  const undone: Undone = { retry: [], drop: [], reviewAt: Infinity };
  const isInTime = (tick: number): boolean => time - tick <= maxLateMs || tick === queued;
  const dropAfter = (dueAt: number, tick: number): void => {
    if (time > dueAt) undone.drop.push(tick);
    else undone.reviewAt = Math.min(undone.reviewAt, dueAt);
  };

  for (const { tick, attempt, startedAt, expiresAt } of record.runs) {
    const mayStart =
      attempt > 0
        ? time - Math.max(startedAt, expiresAt) <= maxRetryDelayMs
        : (nextAfter(tick) ?? Infinity) > time && isInTime(tick);
    if (attempt < attempts && mayStart) undone.retry.push(tick);
    else if (expiresAt > time) dropAfter(expiresAt, tick);
    else if (attempt > 0) undone.drop.push(tick);
    else dropAfter(tick + LATE_LIMIT_MS, tick);
  }

  const takenUntil = Math.max(lastTick ?? 0, since ?? lastTick ?? time);
  // Any request puts a record from the future right, and there is no tick at 0 to drop.
  if (takenUntil > Math.max(time, date) + CLOCK_TOLERANCE_MS) undone.drop.push(0);
  const missed = nextAfter(takenUntil);
  if (missed === undefined || missed > time) return undone;
  const latest = latestTick(nextAfter, missed, time);
  if (isInTime(latest)) undone.catchUpOn = latest;
  else dropAfter(latest + LATE_LIMIT_MS, latest);
  return undone;
}
