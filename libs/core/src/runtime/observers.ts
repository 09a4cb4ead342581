import type { LockCall, LockEvent, LockObserver } from '../model/events.js';
import type { LockLogger } from '../model/logger.js';
import { messageOf } from '../model/support.js';
import { runOutsideScope } from './scopes/async-context.js';

/** An event, less what it says of its call. */
type EventDetails<Event = LockEvent> = Event extends LockCall ? Omit<Event, keyof LockCall> : never;

export class Observers {
  private observers: readonly LockObserver[] = [];
  private calls = 0;

  constructor(private readonly logger: LockLogger) {}

  /** Nothing while nobody observes, so that `observers.active?.emit(…)` builds no event. */
  get active(): this | undefined {
    return this.observers.length > 0 ? this : undefined;
  }

  nextCallId(): number {
    return ++this.calls;
  }

  add(observer: LockObserver): () => void {
    this.observers = [...this.observers, observer];
    return () => void (this.observers = this.observers.filter((other) => other !== observer));
  }

  emit({ id, name, kind, label }: LockCall, details: EventDetails): void {
    // Spreading the call into the event takes V8 several times as long.
    const event: LockEvent = Object.assign({ id, name, kind, label }, details);
    runOutsideScope(() => {
      for (const observer of this.observers) {
        try {
          const result: unknown = observer.onEvent(event);
          if (result instanceof Promise) result.catch((error: unknown) => this.report(error));
        } catch (error) {
          this.report(error);
        }
      }
    });
  }

  around<T>({ id, name, kind, label }: LockCall, work: () => T): T {
    const call = { id, name, kind, label };
    const wrappers = this.observers.filter((observer) => observer.around !== undefined);
    return wrappers.reduce<() => T>((inner, it) => () => it.around!(call, inner), work)();
  }

  private report(error: unknown): void {
    this.logger.warn(`A lock event listener failed: ${messageOf(error)}`);
  }
}
