import { Fifo } from '../../model/fifo.js';

/** Enough to keep a store busy. Releases and renewals wait behind this many at most. */
const MAX_RUNNING = 1024;

interface Startable {
  /** Does nothing if it has started. Otherwise it calls `onStart` now, and `onEnd` at its end. */
  start(): void;
}

/**
 * Limits how many records are being changed. A burst of attempts on very many names waits here, and
 * not in the store, where it would use up its time limit and hold up the locks that are held.
 */
export class Admission {
  /** When the store last answered an attempt, by the real clock. */
  answeredAt = -Infinity;
  private running = 0;
  private readonly backlog = new Fifo<Startable>();

  request(queue: Startable): void {
    if (this.running < MAX_RUNNING) queue.start();
    else this.backlog.add(queue);
  }

  onStart(): void {
    this.running++;
  }

  onEnd(): void {
    this.running--;
    while (this.running < MAX_RUNNING && !this.backlog.isEmpty) this.backlog.take()!.start();
  }
}
