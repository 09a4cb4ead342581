import { CronTime } from 'cron';

/** Luxon's `DateTime`, which `cron` gives to its callers. */
export type DateTime = ReturnType<CronTime['getNextDateFrom']>;

/** Luxon is reached through `cron`, which depends on it. */
const EPOCH = new CronTime(new Date(0), 'UTC').source as DateTime;
/** Five days. No time zone changes its offset twice within this time. */
const SPAN_MS = 432_000_000;
/** 27 years, which is more than any one question looks ahead. */
const MAX_SPANS = 2000;
/** More than there are zones, but one zone can be spelled in many ways. */
const MAX_ZONES = 1000;

/** The offsets at both ends of a span, in ms. `changeAt` is `Infinity` if they are equal. */
interface Span {
  readonly before: number;
  readonly changeAt: number;
  readonly after: number;
}

const zones = new Map<string | number, TimeZone>();

/** A zone's offsets from UTC. Luxon is slow to find one, so all jobs share what it has found. */
export class TimeZone {
  readonly name: string;
  private readonly spans = new Map<number, Span>();

  private constructor(private readonly epoch: DateTime) {
    // Luxon prints `UTC+0:5`, and reads only `UTC+0:05`.
    this.name = epoch.zone.name.replace(/:(\d)$/, ':0$1');
  }

  /** `id` is a name, or an offset in minutes. */
  static of(id: string | number): TimeZone {
    let zone = zones.get(id);
    if (zone) return zone;
    const epoch = EPOCH.setZone(id as string);
    if (!epoch.isValid) throw new Error('Invalid timezone');
    if (zones.size >= MAX_ZONES) zones.clear();
    zones.set(id, (zone = new TimeZone(epoch)));
    return zone;
  }

  static ofSystem(): TimeZone {
    try {
      return TimeZone.of(new Intl.DateTimeFormat().resolvedOptions().timeZone ?? '');
    } catch {
      // A setting such as `TZ=JST-9` has an offset and no name.
      return TimeZone.of(-new Date().getTimezoneOffset());
    }
  }

  dateAt(time: number): DateTime {
    return this.epoch.plus(time);
  }

  /** In milliseconds. */
  offsetAt(time: number): number {
    const { before, changeAt, after } = this.span(Math.floor(time / SPAN_MS));
    return time < changeAt ? before : after;
  }

  /** The first time after `from`, and up to `to`, at which the offset changes. */
  firstChange(from: number, to: number): number | undefined {
    if (this.epoch.zone.isUniversal) return undefined;
    for (let index = Math.floor(from / SPAN_MS); index * SPAN_MS < to; index++) {
      const { changeAt } = this.span(index);
      if (changeAt > from && changeAt <= to) return changeAt;
    }
    return undefined;
  }

  private span(index: number): Span {
    let span = this.spans.get(index);
    if (span) return span;
    if (this.spans.size >= MAX_SPANS) this.spans.clear();
    this.spans.set(index, (span = this.findSpan(index)));
    return span;
  }

  private findSpan(index: number): Span {
    const offsetAt = (time: number): number => Math.round(this.epoch.zone.offset(time) * 60_000);
    let [same, changed] = [index * SPAN_MS, (index + 1) * SPAN_MS];
    const before = this.spans.get(index - 1)?.after ?? offsetAt(same);
    const after = offsetAt(changed);
    if (before === after) return { before, changeAt: Infinity, after };
    // Offsets change on whole seconds.
    while (changed - same > 1000) {
      const middle = Math.floor((same + changed) / 2000) * 1000;
      if (offsetAt(middle) === before) same = middle;
      else changed = middle;
    }
    return { before, changeAt: changed, after };
  }
}

export const UTC = TimeZone.of('UTC');
