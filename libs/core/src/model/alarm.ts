import { now } from './support.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One timer, set by the monotonic clock, that never rings early. */
export class Alarm {
  private timer: NodeJS.Timeout | undefined;
  private ringsAt = Infinity;

  constructor(
    private readonly ring: () => void,
    private readonly keepsProcessAlive = true,
  ) {}

  /** Rings at `time`, unless it is set for sooner: moving a timer costs more than a spare ring. */
  ringBy(time: number): void {
    if (time >= this.ringsAt) return;
    clearTimeout(this.timer);
    this.ringsAt = time;
    const delay = Math.min(Math.max(Math.ceil(time - now()), 0), LONGEST_TIMER_MS);
    this.timer = setTimeout(() => this.onTimer(), delay);
    if (!this.keepsProcessAlive) this.timer.unref();
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.ringsAt = Infinity;
  }

  private onTimer(): void {
    const time = this.ringsAt;
    this.cancel();
    if (now() < time) this.ringBy(time);
    else this.ring();
  }
}
