import { realClock } from '../../core/src/internal.js';

const MIN_LOSSES = 3;
const MIN_LOSING_MS = 20;
/** A loss that comes this long after the last, beyond its own round trips, starts a new run. */
const MAX_GAP_MS = 50;
const MIN_RESERVATION_MS = 20;
const MAX_RESERVATION_MS = 1000;
const MAX_KEYS = 10_000;

interface Run {
  readonly count: number;
  readonly startedAt: number;
  readonly lastAt: number;
  readonly roundTripMs: number;
}

/**
 * The writes that this process has lost in a row. Compare-and-set favours whoever is nearest to the
 * server, and a process that writes without a break always wins. So a loser reserves the row.
 */
export class Losses {
  private readonly runs = new Map<string, Run>();

  onWin(key: string): void {
    this.runs.delete(key);
  }

  onLoss(key: string, sentAt: number): void {
    const lastAt = realClock.now();
    const { count = 0, startedAt = sentAt } = this.currentRun(key, sentAt) ?? {};
    if (this.runs.size >= MAX_KEYS) this.runs.clear();
    this.runs.set(key, { count: count + 1, startedAt, lastAt, roundTripMs: lastAt - sentAt });
  }

  /** For how long the next read should reserve the row, if it should. */
  reservationMs(key: string): number | undefined {
    const run = this.currentRun(key, realClock.now());
    if (!run || run.count < MIN_LOSSES || run.lastAt - run.startedAt < MIN_LOSING_MS)
      return undefined;
    return Math.min(MIN_RESERVATION_MS + 2 * run.roundTripMs, MAX_RESERVATION_MS);
  }

  private currentRun(key: string, time: number): Run | undefined {
    const run = this.runs.get(key);
    return run && time - run.lastAt <= MAX_GAP_MS + 3 * run.roundTripMs ? run : undefined;
  }
}
