import type { Journal } from './journal.js';

/** Records the calls that one caller makes on a semaphore or a latch. */
export class CountRecorder {
  constructor(
    private readonly journal: Journal,
    private readonly caller: string,
    private readonly name: string,
  ) {}

  /** `call` gives `false` if it was refused. If it rejects, its outcome stays unknown. */
  async change(delta: number, call: () => Promise<boolean | void>): Promise<boolean> {
    const change = this.journal.nextId();
    this.journal.record({ type: 'changeBegun', change, name: this.name, delta });
    const applied = (await call()) !== false;
    this.journal.record({ type: 'changeDone', change, caller: this.caller, applied });
    return applied;
  }

  async read(call: () => Promise<number>): Promise<number> {
    const askedAt = this.journal.now();
    const count = await call();
    this.journal.record({ type: 'read', name: this.name, caller: this.caller, count, askedAt });
    return count;
  }
}
