import type { DeadlockCycle } from '../../model/deadlocks.js';
import type { LockKind } from '../../model/inspection.js';
import { partyOf } from '../../model/owner.js';
import type { RecordedWait as Wait, RecordedWaits } from '../../model/recorded-waits.js';

type Edge = {
  readonly from: Wait;
  readonly to: Wait;
  readonly lockId: string;
  readonly kind: string;
  readonly isEndless: boolean;
};

/** Who waits for whom. */
export class WaitGraph {
  readonly waits: readonly Wait[];
  private readonly holdersOf = new Map<string, [wait: Wait, call: string, isEndless: boolean][]>();
  private readonly time: number;

  /**
   * With an `earlier` reading, it has only the waits that were reported again between the two. So
   * all of them were under way at the same moment, and none is left over from a process that died.
   */
  constructor({ time, waits }: RecordedWaits, earlier?: RecordedWaits) {
    const before = new Map(earlier?.waits.map((wait) => [wait.id, wait.reportedAt]));
    this.time = time;
    this.waits = waits.filter((it) => !earlier || it.reportedAt > (before.get(it.id) ?? Infinity));
    for (const wait of this.waits) {
      for (const [lockId, call, isEndless = false] of wait.details.holds) {
        const holders = this.holdersOf.get(lockId) ?? [];
        this.holdersOf.set(lockId, holders);
        holders.push([wait, call, isEndless]);
      }
    }
  }

  /**
   * A cycle in which `start` was recorded last. Each cycle has one such wait, so one reporter.
   * An `endless` one has no wait and no lease that would end by itself.
   */
  cycleEndingWith(start: Wait, which: 'any' | 'endless' = 'any'): DeadlockCycle | undefined {
    const reachedBy = new Map<Wait, Edge | undefined>([[start, undefined]]);
    // A map iterates over what is added meanwhile, which makes this a breadth-first search.
    for (const wait of reachedBy.keys()) {
      for (const edge of this.edgesFrom(wait)) {
        if (which === 'endless' && !edge.isEndless) continue;
        if (edge.to === start) return this.describe(pathTo(edge, reachedBy));
        if (edge.to.order < start.order && !reachedBy.has(edge.to)) reachedBy.set(edge.to, edge);
      }
    }
    return undefined;
  }

  /** A reader has edges to readers too: if it waits this long, a writer is waiting for them. */
  private edgesFrom(wait: Wait): Edge[] {
    const ownCalls = new Set(wait.details.holds.map(([, call]) => call));
    return wait.details.wants.flatMap(([lockId, kind]) =>
      (this.holdersOf.get(lockId) ?? [])
        .filter(([, call]) => !ownCalls.has(call))
        .map(([to, , isEndless]) => ({ from: wait, to, lockId, kind, isEndless })),
    );
  }

  private describe(edges: readonly Edge[]): DeadlockCycle {
    return edges.map(({ from, lockId, kind }, position) => {
      const { id, since, details } = from;
      const { label } = details;
      return {
        ...partyOf(id),
        waitsFor: nameOf(lockId),
        kind: kind as LockKind,
        holds: nameOf(edges.at(position - 1)!.lockId),
        ...(label && { label }),
        waitedMs: Math.round(this.time - since),
      };
    });
  }
}

function pathTo(last: Edge, reachedBy: ReadonlyMap<Wait, Edge | undefined>): Edge[] {
  const edges: Edge[] = [];
  for (let edge: Edge | undefined = last; edge; edge = reachedBy.get(edge.from)) edges.push(edge);
  return edges.reverse();
}

function nameOf(lockId: string): string {
  return lockId.slice(lockId.indexOf(':') + 1);
}
