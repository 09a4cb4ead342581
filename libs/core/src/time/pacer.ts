import { type DeadlineQueue, timerOf } from './deadline-queue.js';

const MAX_TASKS_PER_TURN = 50;

/** Starts tasks at once, or a few in each turn of the event loop if very many are due together. */
export class Pacer {
  private startedInTurn = 0;
  private readonly backlog = new Set<() => void>();
  private readonly timer = timerOf(() => this.beginTurn(), false);

  constructor(private readonly deadlines: DeadlineQueue) {}

  /** A task that is waiting already is not added again. */
  run(task: () => void): void {
    if (this.startedInTurn === MAX_TASKS_PER_TURN) return void this.backlog.add(task);
    if (this.startedInTurn++ === 0) this.deadlines.set(this.timer, this.deadlines.clock.now() + 1);
    task();
  }

  private beginTurn(): void {
    this.startedInTurn = 0;
    for (const task of this.backlog) {
      if (this.startedInTurn === MAX_TASKS_PER_TURN) return;
      this.backlog.delete(task);
      this.run(task);
    }
  }
}
