import { withoutLapsed } from '../../libs/core/src/kinds/shared/expiry.js';
import { EMPTY_RECORD, type LockRecord } from '../../libs/core/src/kinds/shared/record.js';
import { type Clock, type Listener, NoEffectError } from '../../libs/core/src/internal.js';
import { type AnyStep, applySteps } from '../../libs/core/src/stores/records/apply-steps.js';
import { RecordStore } from '../../libs/core/src/stores/records/record-store.js';
import type { Records, Step } from '../../libs/core/src/stores/records/records.js';
import { Watchers } from '../../libs/core/src/stores/records/watchers.js';

/** Runs each rule at once, as a server runs a script, by a clock that a test controls. */
export class DirectRecords implements Records {
  /** How far its clock is ahead of `clock`. */
  aheadMs = 0;
  private isDown = false;
  private readonly records = new Map<string, LockRecord>();
  private readonly listeners = new Watchers<Listener>();

  constructor(private readonly clock: Clock) {}

  /** Every kind on these records. */
  open(fencing: 'clock' | 'counter' = 'counter'): RecordStore {
    const settings = { fencing, commandTimeoutMs: 3000, logger: { warn() {} } };
    return new RecordStore(this, settings, this.clock, true);
  }

  get names(): string[] {
    return [...this.records.keys()];
  }

  get(name: string): LockRecord {
    return withoutLapsed(this.records.get(name) ?? EMPTY_RECORD, this.now);
  }

  /** It wakes nobody. */
  change(name: string, changes: Partial<LockRecord>): void {
    this.records.set(name, { ...this.get(name), ...changes });
  }

  setDown(isDown: boolean): void {
    this.isDown = isDown;
    this.wake();
  }

  wake(name?: string): void {
    void Promise.resolve().then(() => this.listeners.of(name).forEach((it) => it.wake(0)));
  }

  async apply<Request, Answer>(step: Step<Request, Answer>): Promise<Answer> {
    if (this.isDown) throw new NoEffectError('The store is down');
    const { record, results, wakes } = applySteps(this.get(step.name), [step as AnyStep], this.now);
    this.records.set(step.name, record);
    if (wakes) this.wake(step.name);
    const result = results[0]!;
    if (result.status === 'rejected') throw result.reason;
    return result.value as Answer;
  }

  listen(name: string, listener: Listener): () => void {
    const stop = this.listeners.add(name, listener);
    const listens = () => this.listeners.of(name).includes(listener);
    void Promise.resolve().then(() => listens() && listener.setSubscribed(true));
    return stop;
  }

  countListeners(name: string): number {
    return this.listeners.of(name).length;
  }

  async ping(): Promise<void> {}

  close(): void {}

  private get now(): number {
    return this.clock.epochMs() + this.aheadMs;
  }
}
