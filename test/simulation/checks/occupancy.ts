import type { LockHandle } from '../../../libs/core/src/index.js';
import type { Caller } from '../world/caller.js';
import { CATCH_UP_MS } from '../world/process.js';
import type { World } from '../world/world.js';

/** A caller's use of one name. */
export interface Use {
  readonly name: string;
  /** Readers share with each other. Permits share with others up to a capacity. */
  readonly share?: 'read' | { readonly permits: number; readonly capacity: number };
}

/** A caller that is inside. Plain permits have no handle, and so are never lost. */
export interface Entry {
  readonly caller: Caller;
  readonly uses: readonly Use[];
  /** Without a `signal`, it need not be told of a loss. */
  readonly handle?: Pick<LockHandle, 'isHeld'> & { readonly signal?: AbortSignal };
  /** The entry that it is nested in, with which it does not conflict. */
  readonly parent?: Entry;
  /** Until when `holdAtLeast` keeps others out. */
  readonly keptUntil?: number;
}

/** Who is inside what, as the callers themselves see it. It never looks at the store. */
export class Occupancy {
  /** The signals are kept, since asking a handle for its signal makes it look at the clock. */
  private readonly inside = new Map<Entry, AbortSignal | undefined>();
  private readonly kept: Entry[] = [];

  constructor(private readonly world: World) {}

  enter(entry: Entry): void {
    entry.caller.log?.(`enters ${entry.uses.map(({ name }) => name).join()}`);
    for (const use of entry.uses) this.check(entry, use);
    const signal = entry.handle?.signal;
    if (entry.caller.log) signal?.addEventListener('abort', () => entry.caller.log?.('is told'));
    this.inside.set(entry, signal);
    if (entry.keptUntil) this.kept.push(entry);
  }

  leave(entry: Entry): void {
    entry.caller.log?.('leaves');
    this.inside.delete(entry);
  }

  private check(entry: Entry, use: Use): void {
    const { report, timeline } = this.world;
    const conflict = (check: string, others: Entry[], how: string) => {
      if (fits(use, others)) return;
      const names = others.map(({ caller }) => caller.name).join(' and ');
      report.fail(check, `${entry.caller.name} entered ${use.name} while ${names} ${how}`);
    };
    const isRival = (other: Entry) => useOf(other, use.name) && !isNestedIn(entry, other);
    const kept = this.kept.filter((it) => it.keptUntil! > timeline.now && isRival(it));
    const untold = [...this.inside.keys()].filter(
      (it) => isRival(it) && !this.inside.get(it)?.aborted,
    );
    if (!fits(use, untold)) {
      const holders = untold.filter(({ handle }) => handle?.isHeld ?? true);
      conflict('exclusion', holders, 'held it');
      const running = untold.filter(
        (it) => this.inside.get(it) && !this.isPausedElsewhere(it, entry),
      );
      conflict('notice of loss', running, 'had not been told of its loss');
    }
    conflict('holdAtLeast', kept, 'was to keep others out');
  }

  /** A paused process cannot be told, but it must be before another of its own callers enters. */
  private isPausedElsewhere({ caller }: Entry, newcomer: Entry): boolean {
    const isPaused = this.world.timeline.now <= caller.replica.process.pausedUntil + CATCH_UP_MS;
    return isPaused && caller.replica !== newcomer.caller.replica;
  }
}

function fits({ name, share }: Use, others: readonly Entry[]): boolean {
  const shareOf = (entry: Entry) => useOf(entry, name)!.share;
  if (typeof share !== 'object')
    return others.every((it) => shareOf(it) === 'read' && share === 'read');
  // A holder that awaits a nested call may have lent it its place.
  const shares = others.filter((it) => !others.some(({ parent }) => parent === it)).map(shareOf);
  const taken = shares.reduce((sum, it) => sum + (typeof it === 'object' ? it.permits : 0), 0);
  return taken + share.permits <= share.capacity;
}

function useOf({ uses }: Entry, name: string): Use | undefined {
  return uses.find((it) => it.name === name);
}

function isNestedIn({ parent }: Entry, outer: Entry): boolean {
  return parent !== undefined && (parent === outer || isNestedIn(parent, outer));
}
