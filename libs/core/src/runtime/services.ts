import { LockUsageError } from '../model/errors.js';

const MAX_SERVICES = 100_000;

export interface Service {
  /** Resolves once its work has ended, however long that takes. */
  stop(): Promise<void> | void;
  /** The shutdown has stopped waiting for that. */
  onOverdue?(): void;
}

/** What a client keeps running by itself, and stops when it shuts down. */
export class Services {
  private readonly lasting = new Set<Service>();
  private readonly brief = new Set<Service>();

  /** For an election or a job's schedule. */
  add(service: Service): void {
    if (this.lasting.size >= MAX_SERVICES && !this.lasting.has(service)) {
      throw new LockUsageError(
        `A client runs ${MAX_SERVICES} elections and scheduled jobs at most`,
      );
    }
    this.lasting.add(service);
  }

  /** For what ends by itself, such as a run of a job. */
  addBrief(service: Service): void {
    this.brief.add(service);
  }

  delete(service: Service): void {
    if (!this.brief.delete(service)) this.lasting.delete(service);
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.lasting, ...this.brief].map(async (service) => service.stop()));
  }

  onOverdue(): void {
    for (const service of this.brief) service.onOverdue?.();
  }
}
