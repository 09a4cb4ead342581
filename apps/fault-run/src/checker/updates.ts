import { entriesOf, groupBy, namesOf } from './evidence.js';
import type { Evidence, Finding } from './evidence.js';

/**
 * Every update made inside a valid hold is in the store, and none of them was written over another
 * that it had not read. A holder that stalls between `isHeld` and its write is late, which no lease
 * can prevent: such a write is counted by `lateWrites`, and is not held against the lock.
 */
export function* checkUpdates({ holds, history }: Evidence): Generator<Finding> {
  const updaters = [...holds.values()].filter((hold) => hold.updated);
  for (const [name, expected] of groupBy(updaters, namesOf)) {
    const updates = history.updates.get(name) ?? [];
    const stored = new Set(updates.map((update) => update.hold));
    for (const hold of expected.filter(({ grant }) => !stored.has(grant.hold))) {
      yield {
        message: `the update of ${name} by ${hold.grant.hold} is not in the store`,
        entries: entriesOf(hold),
      };
    }

    for (const [version, update] of updates.entries()) {
      const writer = holds.get(update.hold);
      if (!writer?.updated) continue;
      for (const unread of updates.slice(update.readVersion, version)) {
        const victim = holds.get(unread.hold);
        if (!victim?.updated) continue;
        yield {
          message: `${update.hold} wrote over the update of ${name} by ${unread.hold} without reading it`,
          entries: entriesOf(victim, writer),
        };
      }
    }
  }
}

/** Writes whose holder was lost or killed before it could see `isHeld` again. */
export function lateWrites({ holds, history }: Evidence): number {
  return [...history.updates.values()].flat().filter(({ hold }) => !holds.get(hold)?.updated)
    .length;
}
