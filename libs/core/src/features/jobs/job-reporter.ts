import type { LockCall } from '../../model/events.js';
import { describeRun, type RunRecord, type TickAnswer } from '../../model/job-store.js';
import type { TickRequest } from '../../model/job-store.js';
import type { Settings } from '../../model/settings.js';
import type { Observers } from '../../runtime/observers.js';
import type { Activities } from '../../runtime/activities.js';
import type { ThrottledLog } from '../../runtime/throttled-log.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import type { Ticks } from './ticks.js';

/** Counting them takes time, and a job with a short period can miss millions. */
const MAX_COUNTED_TICKS = 1000;
/** A job with a short period drops a tick in each period of a long run. */
const LOG_DROPS_EVERY_MS = 60_000;

const REASONS = {
  overlap: 'an earlier run was still going. If runs hang, give the job a timeout',
  missed: 'no replica could start it before it was too late',
} as const;

type Reason = keyof typeof REASONS;

export interface ReporterServices {
  readonly settings: Pick<Settings, 'logger'>;
  readonly observers: Observers;
  readonly deadlines: DeadlineQueue;
  readonly throttledLog: ThrottledLog;
  readonly activities: Activities;
}

/** Logs what has become of the ticks of one job that did not run to their end, and emits the events. */
export class JobReporter {
  private readonly quotedName: string;
  /** For each reason that has been logged lately: how many more ticks have been dropped since. */
  private readonly unlogged = new Map<Reason, number>();

  constructor(
    private readonly engine: ReporterServices,
    private readonly name: string,
  ) {
    this.quotedName = JSON.stringify(name);
  }

  warn(tick: number, problem: string): void {
    this.log(`Job ${this.quotedName}, for its tick at ${isoOf(tick)}, ${problem}`);
  }

  warnOfPastDate(schedule: string): void {
    this.log(
      `Job ${this.quotedName} will not run: it is due ${schedule}, which had passed when it was first started`,
    );
  }

  /** Only a caller that has a schedule knows which ticks there should have been. */
  report(request: TickRequest, answer: TickAnswer, ticks: Ticks | undefined): void {
    const { previousTick, abandoned = [], futureTick, otherSchedule, formerTicks = [] } = answer;
    for (const tick of formerTicks) this.onDropped('missed', tick, 1);
    for (const run of abandoned) this.onAbandoned(run);
    if (futureTick !== undefined) {
      this.log(
        `Job ${this.quotedName} had taken its tick at ${isoOf(futureTick)}, because the store's clock was ahead. ` +
          `It goes on with the first tick after ${isoOf(answer.time)}. A tick that ran early runs again when it is due.`,
      );
    }
    if (otherSchedule !== undefined) {
      this.engine.throttledLog.warn(
        `job ${this.name}`,
        `Job ${this.quotedName} has the schedule "${request.schedule}" here, and "${otherSchedule}" on another replica. ` +
          'The ticks of both are run. Unless a deploy is under way, give every replica the same schedule.',
      );
    }
    if (previousTick === undefined || !ticks) return;
    const isDrop = request.step === 'drop';
    this.onMissed(ticks, previousTick, isDrop ? request.tick + 1 : request.tick);
    if (answer.type === 'skipped' && !isDrop) this.onDropped('overlap', request.tick, 1);
  }

  private onAbandoned({ owner, expiresAt, ...record }: RunRecord): void {
    if (record.attempt === 0) return this.onDropped('missed', record.tick, 1);
    // Otherwise its last attempt has reported its own end.
    if (owner === undefined || record.fencingToken === 0) return;
    const run = describeRun({ ...record, owner, endedAt: expiresAt });
    this.warn(
      record.tick,
      `was lost in attempt ${run.attempt}: its process, on ${run.host} pid ${run.pid}, died or was cut off from the store`,
    );
    this.engine.observers.active?.emit(this.call(), { type: 'runLost', run });
  }

  private onMissed({ nextAfter }: Ticks, after: number, before: number): void {
    const first = nextAfter(after);
    let count = 0;
    for (let tick = first; tick !== undefined && tick < before; tick = nextAfter(tick))
      if (++count === MAX_COUNTED_TICKS) break;
    if (count > 0) this.onDropped('missed', first!, count);
  }

  private onDropped(reason: Reason, tick: number, count: number): void {
    const event = { type: 'ticksDropped', reason, tick: new Date(tick), count } as const;
    this.engine.observers.active?.emit(this.call(), event);
    const unlogged = this.unlogged.get(reason);
    if (unlogged !== undefined) return void this.unlogged.set(reason, unlogged + count);

    const others = count === MAX_COUNTED_TICKS ? `${count - 1} or more` : count - 1;
    const andOthers = count > 1 ? `. So were the ${others} ticks after it` : '';
    this.warn(tick, `was dropped, because ${REASONS[reason]}${andOthers}`);
    this.holdBackLog(reason);
  }

  /** Ends with one line for all that it has held back, also at a shutdown. */
  private holdBackLog(reason: Reason): void {
    const { deadlines, activities } = this.engine;
    const stop = (): void => {
      const count = this.unlogged.get(reason);
      this.unlogged.delete(reason);
      deadlines.cancel(timer);
      activities.delete(activity);
      if (count)
        this.log(
          `Job ${this.quotedName} has dropped ${count} more of its ticks, because ${REASONS[reason]}`,
        );
    };
    const [activity, timer] = [{ stop }, deadlines.after(LOG_DROPS_EVERY_MS, stop)];
    this.unlogged.set(reason, 0);
    activities.addBrief(activity);
  }

  private call(): LockCall {
    return {
      id: this.engine.observers.nextCallId(),
      name: this.name,
      kind: 'job',
      label: this.name,
    };
  }

  private log(message: string): void {
    this.engine.settings.logger.warn(message);
  }
}

function isoOf(time: number): string {
  return new Date(time).toISOString();
}
