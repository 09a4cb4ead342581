import type { EntryOf } from '../history/entries.js';
import { groupBy } from './evidence.js';
import type { Evidence, Finding } from './evidence.js';

/**
 * Each reading of a semaphore or latch can be explained by applying every acknowledged change
 * once, and every change of unknown outcome at most once. So no permit is made or lost, and no
 * latch opens early.
 */
export function* checkCounts(evidence: Evidence): Generator<Finding> {
  const changes = groupBy(evidence.all('changeBegun'), ({ name }) => [name]);
  const readings = groupBy(evidence.all('read'), ({ name }) => [name]);
  const outcomes = new Map(evidence.all('changeDone').map((done) => [done.change, done]));

  function rangeAt(reading: EntryOf<'read'>, initial: number): [number, number] {
    let [least, most] = [initial, initial];
    for (const { at, change, delta } of changes.get(reading.name) ?? []) {
      if (at > reading.at) break;
      const done = outcomes.get(change);
      const settled = done !== undefined && done.at < reading.askedAt;
      if (settled && !done.applied) continue;
      if (settled || delta < 0) least += delta;
      if (settled || delta > 0) most += delta;
    }
    return [Math.max(least, 0), Math.max(most, 0)];
  }

  for (const created of evidence.all('created')) {
    for (const reading of readings.get(created.name) ?? []) {
      const [least, most] = rangeAt(reading, created.count);
      if (reading.count >= least && reading.count <= most) continue;
      yield {
        message: `${created.name} stood at ${reading.count}, but its calls leave from ${least} to ${most}`,
        entries: [created, reading],
      };
    }
  }
}
