import { realClock } from '../../core/src/internal.js';

/** As many locks as PostgreSQL sets aside for one transaction by default. */
const MAX_BATCH = 64;
const MAX_IN_FLIGHT = 2;

interface Queued<Item, Result> {
  readonly item: Item;
  readonly deadline: number;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: unknown) => void;
}

/** Sends what is asked for in one tick, or while earlier statements run, as one statement. */
export class Batcher<Item, Result> {
  private readonly queued: Queued<Item, Result>[] = [];
  private inFlight = 0;
  private isScheduled = false;

  constructor(
    /** Gives one result for each item. */
    private readonly send: (items: Item[]) => Promise<Result[]>,
    private readonly timeoutMs: number,
  ) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.queued.push({ item, deadline: realClock.now() + this.timeoutMs, resolve, reject });
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    realClock.nextTick(() => this.flush());
  }

  private flush(): void {
    const { queued } = this;
    this.isScheduled = false;
    // Nobody waits for these any more, and in an outage they would pile up.
    const time = realClock.now();
    const overdue = queued.findIndex(({ deadline }) => deadline > time);
    for (const { reject } of queued.splice(0, overdue < 0 ? queued.length : overdue))
      reject(new Error('PostgreSQL has not answered earlier statements'));
    while (queued.length > 0 && this.inFlight < MAX_IN_FLIGHT)
      void this.run(queued.splice(0, MAX_BATCH));
  }

  private async run(batch: readonly Queued<Item, Result>[]): Promise<void> {
    this.inFlight++;
    try {
      const results = await this.send(batch.map(({ item }) => item));
      batch.forEach(({ resolve }, at) => resolve(results[at]!));
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.inFlight--;
    if (this.queued.length > 0) this.schedule();
  }
}
