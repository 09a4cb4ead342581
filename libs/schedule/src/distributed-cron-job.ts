import { CronJob, CronTime } from 'cron';
import { LockUsageError } from '../../core/src/index.js';
import type { JobSchedule } from '../../core/src/internal.js';
import { withLabel } from '../../nest/src/decorators/checks.js';
import { cronTicks, explained, type DateTime, type Ticks } from './ticks.js';

interface Parts {
  /** `Class.method`. */
  readonly label: string;
  readonly name: string;
  readonly cronTime: CronTime;
  readonly ticks: Ticks;
  readonly work: () => Promise<unknown>;
  readonly schedule: (ticks: () => Ticks, work: () => unknown) => JobSchedule;
}

/**
 * What `SchedulerRegistry` holds for a distributed job. It has the interface of a `CronJob`, and
 * leaves the timing to the core's `JobSchedule`. Each method acts on this replica only.
 */
export class DistributedCronJob extends CronJob {
  readonly label: string;
  private readonly schedule: JobSchedule;
  private ticks: Ticks;
  private wasStopped = false;
  private activeRuns = 0;

  constructor({ label, name, cronTime, ticks, work, schedule }: Parts) {
    super(cronTime.source, () => undefined);
    Object.assign(this, { name, cronTime });
    this.label = label;
    this.ticks = ticks;
    this.schedule = schedule(
      () => this.ticks,
      () => this.run(work),
    );
    // `cron` calls the first of these `running` before version 4.
    const isActive = { get: () => this.schedule.isStarted };
    const isCallbackRunning = { get: () => this.activeRuns > 0 };
    Object.defineProperties(this, { isActive, running: isActive, isCallbackRunning });
  }

  override start(): void {
    this.schedule.start();
  }

  /** The app may stop or delete a job in its start-up hooks, or during `initialDelay`. */
  startUnlessStopped(): void {
    if (!this.wasStopped) this.start();
  }

  override stop(): undefined {
    this.wasStopped = true;
    this.schedule.stop();
  }

  /** Runs the job now, as a tick of its own, under the job's `overlap` rule. */
  override fireOnTick(): Promise<void> {
    return this.schedule.runNow();
  }

  override setTime(time: CronTime): void {
    if (!(time instanceof CronTime)) {
      throw new LockUsageError(`${this.label}: setTime needs a CronTime`);
    }
    this.ticks = withLabel(this.label, () => explained(time.source, () => cronTicks(time)));
    this.cronTime = time;
    if (!this.schedule.isStarted) return;
    this.schedule.stop();
    this.schedule.start();
  }

  override nextDate(): DateTime {
    const [next] = this.nextDates(1);
    if (next) return next;
    throw new LockUsageError(`${this.label} has no next date, because its date has passed`);
  }

  override nextDates(count = 0): DateTime[] {
    const dates: DateTime[] = [];
    let time: number | undefined = Date.now();
    while (dates.length < count && (time = this.ticks.nextAfter(time)) !== undefined) {
      dates.push(this.ticks.dateAt(time));
    }
    return dates;
  }

  private async run(work: Parts['work']): Promise<unknown> {
    this.lastExecution = new Date();
    this.activeRuns++;
    try {
      // The base class calls the functions from `addCallback`, and handles their errors.
      const [result] = await Promise.all([work(), super.fireOnTick()]);
      return result;
    } finally {
      this.activeRuns--;
    }
  }
}
