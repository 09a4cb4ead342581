import { LockUsageError } from '../model/errors.js';

const MAX_ACTIVITIES = 100_000;

export interface Activity {
  /** Resolves once its work has ended, however long that takes. */
  stop(): Promise<void> | void;
  /** The shutdown has stopped waiting for that. */
  onOverdue?(): void;
}

/** What a client keeps running by itself, and stops when it shuts down. */
export class Activities {
  private readonly lasting = new Set<Activity>();
  private readonly brief = new Set<Activity>();

  /** For an election or a job's schedule. */
  add(activity: Activity): void {
    if (this.lasting.size >= MAX_ACTIVITIES && !this.lasting.has(activity)) {
      throw new LockUsageError(
        `A client runs ${MAX_ACTIVITIES} elections and scheduled jobs at most`,
      );
    }
    this.lasting.add(activity);
  }

  /** For what ends by itself, such as a run of a job. */
  addBrief(activity: Activity): void {
    this.brief.add(activity);
  }

  delete(activity: Activity): void {
    if (!this.brief.delete(activity)) this.lasting.delete(activity);
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.lasting, ...this.brief].map(async (activity) => activity.stop()));
  }

  onOverdue(): void {
    for (const activity of this.brief) activity.onOverdue?.();
  }
}
