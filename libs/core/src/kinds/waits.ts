// The long waits of all processes, which the deadlock detector searches.

import type { RecordedWait, RecordedWaits, WaitReport } from '../model/recorded-waits.js';
import type { LockRecord, Outcome } from './shared/record.js';

/** Applies a report. It gives every wait, whatever was searched for. */
export function exchangeWaits(
  record: LockRecord,
  report: WaitReport,
  now: number,
): Outcome<RecordedWaits> {
  const time = Math.floor(now);
  const isOwn = ({ id }: RecordedWait): boolean => id.startsWith(`${report.reporter}.`);
  const ended = new Set(report.ended);
  const waits = record.waits
    .filter(({ id }) => !ended.has(id))
    .map((it) => (isOwn(it) ? { ...it, reportedAt: time } : it));
  const known = new Set(waits.map(({ id }) => id));
  for (const { id, waitedMs, details } of report.added.filter((it) => !known.has(it.id))) {
    const order = (waits.at(-1)?.order ?? 0) + 1;
    waits.push({ id, order, since: time - waitedMs, reportedAt: time, details });
  }
  return [
    { ...record, waits },
    { time, ownCount: waits.filter(isOwn).length, waits },
  ];
}
