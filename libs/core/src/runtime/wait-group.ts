/** Counts things under way, so that closing can wait for them. */
export class WaitGroup {
  private count = 0;
  private onIdle: (() => void) | undefined;

  add(): void {
    this.count++;
  }

  done(): void {
    if (--this.count === 0) this.onIdle?.();
  }

  track<T>(promise: Promise<T>): Promise<T> {
    this.add();
    return promise.finally(() => this.done());
  }

  /** For one caller at a time. */
  async idle(): Promise<void> {
    while (this.count > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
  }
}
