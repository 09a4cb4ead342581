import { NoEffectError } from '../../model/claim.js';
import type { LockStore } from '../../model/lock-store.js';
import type { Settings } from '../../model/settings.js';
import type { Listener } from '../../model/store-queue.js';
import { messageOf, runDetached } from '../../model/support.js';
import { realClock } from '../../time/clock.js';
import { DeadlineQueue } from '../../time/deadline-queue.js';
import { Admission } from './admission.js';
import type { AnyStep } from './apply-steps.js';
import { keyOf } from './encoding.js';
import { RecordCopy } from './record-copy.js';
import type { Records, Step } from './records.js';
import { StepQueue, type StepQueueServices } from './step-queue.js';
import { StoreTime } from './store-time.js';

/** Then all are forgotten, which costs each one more round trip at its next use. */
const MAX_IDLE_COPIES = 10_000;

/** How many clients use each store. */
const clientCounts = new WeakMap<LockStore, number>();

/** One client's records, in a `LockStore`. */
export class StoredRecords implements Records {
  private readonly queues = new Map<string, StepQueue>();
  private readonly idleCopies = new Map<string, RecordCopy>();
  private readonly listenerCounts = new Map<string, number>();
  private readonly failedMethods = new Set<string>();
  private readonly storeTime = new StoreTime();
  private readonly services: StepQueueServices;
  private isClosed = false;
  /** A holder may release after its client has closed, and that would open the store again. */
  private readonly storeWhileOpen: LockStore = {
    read: (key) => this.whileOpen().read(key),
    write: (...write) => this.whileOpen().write(...write),
  };

  constructor(
    private readonly store: LockStore,
    private readonly settings: Pick<Settings, 'prefix' | 'logger' | 'commandTimeoutMs'>,
    timeoutMs: number,
  ) {
    const { logger, commandTimeoutMs } = settings;
    this.services = {
      deadlines: new DeadlineQueue(realClock),
      admission: new Admission(),
      timeoutMs,
    };
    const others = clientCounts.get(store) ?? 0;
    const opened: unknown =
      others === 0 && runDetached(() => store.open?.({ logger, commandTimeoutMs }));
    // It is not awaited, but may be async all the same.
    Promise.resolve(opened).catch((error: unknown) => this.warnOnce('open', error));
    clientCounts.set(store, others + 1);
  }

  apply<Request, Answer>(step: Step<Request, Answer>): Promise<Answer> {
    const queue = this.queues.get(step.name) ?? this.openQueue(step.name);
    return queue.add(step as AnyStep) as Promise<Answer>;
  }

  listen(name: string, listener: Listener): () => void {
    const { store } = this;
    let isStopped = false;
    let isListening = store.watch !== undefined;
    const later = (tell: () => void): void =>
      void Promise.resolve().then(() => isStopped || tell());
    const tellState = (): void => later(() => listener.setSubscribed(isListening));
    const setListening = (state: boolean): void => ((isListening = state), tellState());
    const wake = (): void => later(() => listener.wake(0));
    let stop: (() => void) | undefined;
    try {
      stop = runDetached(() =>
        store.watch?.(keyOf(this.settings.prefix + name), wake, setListening),
      );
    } catch (error) {
      isListening = false;
      this.warnOnce('watch', error);
    }
    tellState();
    this.count(name, 1);
    return () => {
      isStopped = true;
      this.count(name, -1);
      try {
        stop?.();
      } catch (error) {
        this.warnOnce('watch', error);
      }
    };
  }

  countListeners(name: string): number {
    return this.listenerCounts.get(name) ?? 0;
  }

  /** A step that wakes is written although it changes nothing, which shows that writes work. */
  ping(): Promise<void> {
    return this.apply({
      name: 'rlock:alive',
      rule: (record) => [record, undefined, true],
      request: undefined,
    });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const others = clientCounts.get(this.store)! - 1;
    clientCounts.set(this.store, others);
    if (others === 0) await this.store.close?.();
  }

  private whileOpen(): LockStore {
    if (this.isClosed) throw new NoEffectError('The lock client is closed');
    return this.store;
  }

  private openQueue(name: string): StepQueue {
    const { idleCopies, queues } = this;
    const copy =
      idleCopies.get(name) ??
      new RecordCopy(this.storeWhileOpen, this.storeTime, this.settings.prefix + name);
    idleCopies.delete(name);
    const queue = new StepQueue(this.services, copy, (latest) => {
      queues.delete(name);
      if (idleCopies.size === MAX_IDLE_COPIES) idleCopies.clear();
      if (!latest.isEmpty) idleCopies.set(name, latest);
    });
    queues.set(name, queue);
    return queue;
  }

  private warnOnce(method: string, error: unknown): void {
    if (this.failedMethods.has(method)) return;
    this.failedMethods.add(method);
    this.settings.logger.warn(`The lock store's ${method}() failed: ${messageOf(error)}`);
  }

  private count(name: string, change: number): void {
    const count = this.countListeners(name) + change;
    if (count > 0) this.listenerCounts.set(name, count);
    else this.listenerCounts.delete(name);
  }
}
