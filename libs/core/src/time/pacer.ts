import { runDetached } from '../model/support.js';
import type { Clock } from './clock.js';

const MAX_TASKS_PER_TURN = 50;

/** Starts tasks at once, or a few in each turn of the event loop if very many are due together. */
export class Pacer {
  private startedInTurn = 0;
  private readonly backlog = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  /** A task that is waiting already is not added again. */
  run(task: () => void): void {
    if (this.startedInTurn === MAX_TASKS_PER_TURN) return void this.backlog.add(task);
    // Not in a `DeadlineQueue`. Each grant fires what is overdue there, so the turn would never end.
    if (this.startedInTurn++ === 0) runDetached(() => this.clock.setTimeout(this.beginTurn, 1));
    task();
  }

  private readonly beginTurn = (): void => {
    this.startedInTurn = 0;
    for (const task of this.backlog) {
      if (this.startedInTurn === MAX_TASKS_PER_TURN) return;
      this.backlog.delete(task);
      this.run(task);
    }
  };
}
