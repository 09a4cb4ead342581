import type { LockLogger } from '../model/logger.js';
import type { Clock } from '../time/clock.js';

/** For warnings whose cause can come back with every call: one for each topic in each period. */
export class ThrottledLog {
  private readonly topics = new Set<string>();
  private periodEndsAt = -Infinity;

  constructor(
    private readonly logger: LockLogger,
    private readonly clock: Clock,
    private readonly periodMs: number,
  ) {}

  warn(topic: string, message: string): void {
    if (this.clock.now() >= this.periodEndsAt) {
      this.topics.clear();
      this.periodEndsAt = this.clock.now() + this.periodMs;
    }
    if (this.topics.has(topic)) return;
    this.topics.add(topic);
    this.logger.warn(message);
  }
}
