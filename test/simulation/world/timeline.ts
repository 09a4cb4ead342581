export interface ScheduledEvent {
  readonly time: number;
  readonly run: () => void;
}

/** The server's date when a run starts. */
export const STARTS_AT = Date.UTC(2030, 0);

/** Virtual time, in the server's milliseconds. It jumps from one event to the next. */
export class Timeline {
  now = 0;
  /** Latest first. There are few, so a sorted array will do. */
  private readonly events: ScheduledEvent[] = [];

  get epochMs(): number {
    return STARTS_AT + this.now;
  }

  /** Events for the same time run in the order in which they were scheduled. */
  at(time: number, run: () => void): ScheduledEvent {
    const event = { time, run };
    this.events.splice(this.events.findLastIndex((it) => it.time > time) + 1, 0, event);
    return event;
  }

  cancel(event: ScheduledEvent): void {
    const position = this.events.indexOf(event);
    if (position !== -1) this.events.splice(position, 1);
  }

  /** Runs events until there are none, or `mayAdvanceTo` says no. Promises settle between them. */
  run(mayAdvanceTo: (time: number) => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      // A tick that is asked for from a microtask runs once there are no microtasks left.
      const afterPromises = () => void Promise.resolve().then(() => process.nextTick(step));
      const step = () => {
        try {
          const event = this.events.at(-1);
          if (!event || !mayAdvanceTo(event.time)) return resolve();
          this.events.pop();
          this.now = event.time;
          event.run();
          afterPromises();
        } catch (error) {
          reject(error);
        }
      };
      afterPromises();
    });
  }
}
