import { realClock } from '../../core/src/internal.js';
import { SWEEP_SIZE } from './statements.js';

const MIN_PAUSE_MS = 5000;
const MAX_PAUSE_MS = 3_600_000;

export interface Swept {
  readonly count: string;
  /** Until the next row lapses, if any will. */
  readonly next_ms: string | null;
}

/** Removes lapsed rows. It runs only while there are rows that will lapse, so an idle server can sleep. */
export class Sweeper {
  private timer: ReturnType<typeof realClock.setTimeout> | undefined;
  private dueAt = Infinity;
  private hasSeenWrite = false;

  constructor(private readonly sweep: () => Promise<Swept[]>) {}

  /** The first write sweeps at once, since a process such as `rlock run` may not last until later. */
  onWrite(): void {
    if (!this.hasSeenWrite) void this.run();
    this.hasSeenWrite = true;
    this.runWithin(MIN_PAUSE_MS);
  }

  close(): void {
    if (this.timer) realClock.clearTimeout(this.timer);
    this.dueAt = -Infinity;
  }

  private runWithin(ms: number): void {
    if (this.dueAt <= realClock.now() + ms) return;
    if (this.timer) realClock.clearTimeout(this.timer);
    this.dueAt = realClock.now() + ms;
    this.timer = realClock.setTimeout(() => ((this.dueAt = Infinity), void this.run()), ms).unref();
  }

  private async run(): Promise<void> {
    // Lapsed rows do no harm, so after a failure it waits for the next write.
    const [swept] = await this.sweep().catch(() => []);
    if (Number(swept?.count) === SWEEP_SIZE) this.runWithin(0);
    else if (swept?.next_ms)
      this.runWithin(Math.min(Math.max(Number(swept.next_ms), MIN_PAUSE_MS), MAX_PAUSE_MS));
  }
}
