import type { LockEvent } from '../../../libs/core/src/index.js';
import type { Report } from '../world/report.js';

/** What has become of each tick of one job. Ticks are times on the timeline. */
export class TickOutcomes {
  private readonly started = new Set<number>();
  private readonly lost = new Set<number>();
  private readonly dropped: number[] = [];

  constructor(
    private readonly report: Report,
    private readonly startsAt: number,
    private readonly periodMs: number,
  ) {}

  onStart(tick: number): void {
    this.started.add(tick);
  }

  onEvent(event: LockEvent): void {
    if (event.type === 'runLost') this.lost.add(event.run.tick.getTime() - this.startsAt);
    if (event.type !== 'ticksDropped') return;
    const first = event.tick.getTime() - this.startsAt;
    for (let it = 0; it < event.count; it++) this.dropped.push(first + it * this.periodMs);
  }

  isKnown(tick: number): boolean {
    return this.started.has(tick) || this.lost.has(tick) || this.dropped.includes(tick);
  }

  check(due: readonly number[]): void {
    const { report, dropped } = this;
    for (const tick of due) {
      if (!this.isKnown(tick)) report.fail('ticks', `Tick ${tick} neither ran nor was reported`);
      report.count(this.started.has(tick) ? 'due ticks that ran' : 'due ticks that were reported');
    }
    for (const [position, tick] of dropped.entries()) {
      const fail = (how: string) =>
        report.fail('ticks', `Tick ${tick} was reported as dropped ${how}`);
      if (this.started.has(tick)) fail('although it ran');
      if (dropped.indexOf(tick) !== position) fail('twice');
    }
  }
}
