import type { Entry, EntryOf, Fact, History } from '../history/entries.js';

/** Node's timers count whole milliseconds, so one can fire a little early by a finer clock. */
export const TIMER_ROUNDING_MS = 2;

export interface Hold {
  readonly grant: EntryOf<'granted'>;
  readonly parent: Hold | undefined;
  /** The hold that Redis granted, if the lock came from that one to this one in memory. */
  readonly first: Hold | undefined;
  /** The last sight of `isHeld`. The hold is valid from its grant to then, or never if absent. */
  lastSeen?: Entry;
  updated: boolean;
}

export type ValidHold = Hold & { readonly lastSeen: Entry };

/** What one check found wrong, and the entries that show it. */
export interface Finding {
  readonly message: string;
  readonly entries: readonly Entry[];
}

/** A history, indexed for the checks. */
export class Evidence {
  /** In order of their grants. */
  readonly holds = new Map<string, Hold>();
  private readonly byType: Map<string, Entry[]>;

  constructor(readonly history: History) {
    this.byType = groupBy(history.entries, (entry) => [entry.type]);
    for (const entry of history.entries) {
      if (entry.type === 'granted') {
        const parent = entry.parent === undefined ? undefined : this.holds.get(entry.parent);
        const lastSeen = entry.held ? entry : undefined;
        const from = entry.passed && this.holds.get(entry.passed.from);
        const first = from?.first ?? from;
        this.holds.set(entry.hold, { grant: entry, parent, first, lastSeen, updated: false });
      } else if (entry.type === 'held' || entry.type === 'updated') {
        const hold = this.holds.get(entry.hold);
        if (!hold) throw new Error(`The history has no grant for hold ${entry.hold}`);
        hold.lastSeen = entry;
        hold.updated ||= entry.type === 'updated';
      }
    }
  }

  all<Type extends Fact['type']>(type: Type): readonly EntryOf<Type>[] {
    return (this.byType.get(type) ?? []) as EntryOf<Type>[];
  }

  /** When a calm's patience ends, or the next fault could come to the rescue. */
  endOf(calm: EntryOf<'calm'>): number {
    const nextFault = this.all('struck').find((fault) => fault.at > calm.at);
    return Math.min(calm.at + calm.patienceMs, nextFault?.at ?? Infinity);
  }

  /** When a worker began to shut down in mid-run, if it did. */
  closingOf(worker: string): EntryOf<'closing'> | undefined {
    return this.all('closing').find(({ by }) => by === worker);
  }

  hasExitedCleanly(worker: string): boolean {
    return this.all('exited').some((exit) => exit.worker === worker && exit.code === 0);
  }

  /** The workers that started, and were neither killed nor shut down by time `at`. */
  workersAliveAt(at: number): EntryOf<'started'>[] {
    const ends = [...this.all('killed'), ...this.all('closing')].filter((end) => end.at <= at);
    const gone = new Set(ends.map((end) => (end.type === 'killed' ? end.worker : end.by)));
    return this.all('started').filter((start) => start.at <= at && !gone.has(start.by));
  }
}

export function isValid(hold: Hold): hold is ValidHold {
  return hold.lastSeen !== undefined;
}

export function namesOf(hold: Hold): string[] {
  return hold.grant.claims.map((claim) => claim.name);
}

export function entriesOf(...holds: readonly Hold[]): Entry[] {
  return holds.flatMap(({ grant, lastSeen }) => [...new Set([grant, lastSeen ?? grant])]);
}

/** Files each item under every one of its keys, in the order given. */
export function groupBy<Item>(
  items: Iterable<Item>,
  keysOf: (item: Item) => readonly string[],
): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      const group = groups.get(key);
      if (group) group.push(item);
      else groups.set(key, [item]);
    }
  }
  return groups;
}
