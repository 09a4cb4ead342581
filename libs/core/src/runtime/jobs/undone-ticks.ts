import { CLOCK_TOLERANCE_MS, type JobRecord } from '../../model/job-store.js';
import { latestTick, type NextTick } from './ticks.js';

/** By default a tick still runs if it is this late. Only a later one is given up for all replicas. */
export const LATE_LIMIT_MS = 60_000;

interface Rules {
  readonly nextAfter: NextTick;
  readonly attempts: number;
  readonly maxLateMs: number;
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
  /** When the first of the runs that are going on would lapse. */
  runsUntil?: number;
}

/** What a job's record shows to be left to do. */
export function findUndone(record: JobRecord, rules: Rules): Undone {
  const { time, since, tick: lastTick, queued = 0 } = record;
  const { nextAfter, attempts, maxLateMs, date } = rules;
  const undone: Undone = { retry: [], drop: [] };
  const isInTime = (tick: number): boolean => time - tick <= maxLateMs || tick === queued;
  const isTooLateForAll = (tick: number): boolean => time - tick > LATE_LIMIT_MS;

  for (const { tick, attempt, expiresAt } of record.runs) {
    const isLatest = (nextAfter(tick) ?? Infinity) > time;
    if (attempt < attempts && (attempt > 0 || (isLatest && isInTime(tick))))
      undone.retry.push(tick);
    else if (expiresAt > time) undone.runsUntil = Math.min(undone.runsUntil ?? Infinity, expiresAt);
    else if (attempt > 0 || isTooLateForAll(tick)) undone.drop.push(tick);
  }

  const takenUntil = Math.max(lastTick ?? 0, since ?? lastTick ?? time);
  // Any request puts a record from the future right, and there is no tick at 0 to drop.
  if (takenUntil > Math.max(time, date) + CLOCK_TOLERANCE_MS) undone.drop.push(0);
  const missed = nextAfter(takenUntil);
  if (missed === undefined || missed > time) return undone;
  const latest = latestTick(nextAfter, missed, time);
  if (isInTime(latest)) undone.catchUpOn = latest;
  else if (isTooLateForAll(latest)) undone.drop.push(latest);
  return undone;
}
