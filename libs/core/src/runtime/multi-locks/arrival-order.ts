import type { Primitive } from '../../model/store.js';
import { Admission, hasOneHolder } from './admission.js';

/** The multi-lock call of this process that holds a lock or is asking for it, and those that wait. */
interface Demand {
  admitted: Arrival | undefined;
  /** In arrival order. */
  readonly waiting: Set<Arrival>;
}

/** By the lock's id. */
export type Arrivals = Map<string, Demand>;

/**
 * One multi-lock call among those of its process. It is admitted once no other is using any of its
 * members. A call that only waits is in nobody's way.
 *
 * A call that takes its members one by one joins the second queue only once it holds the first
 * member, and everyone who wants that member waits with it. Those waits chain up into a convoy.
 */
export class Arrival extends Admission {
  private readonly demands = new Map<string, Demand>();

  constructor(
    private readonly arrivals: Arrivals,
    members: readonly Primitive[],
  ) {
    super();
    for (const { id } of members.filter(hasOneHolder)) {
      const demand = arrivals.get(id) ?? { admitted: undefined, waiting: new Set() };
      arrivals.set(id, demand);
      demand.waiting.add(this);
      this.demands.set(id, demand);
    }
    this.admitIfFree();
  }

  /** Safe to repeat. */
  readonly leave = (): void => this.keepOnly([]);

  /** Leaves its other members to the calls that are waiting for them. */
  keepOnly(members: readonly Primitive[]): void {
    const kept = new Set(members.map(({ id }) => id));
    const left = [...this.demands].filter(([id]) => !this.isAdmitted || !kept.has(id));
    for (const [id, demand] of left) {
      this.demands.delete(id);
      demand.waiting.delete(this);
      if (demand.admitted === this) demand.admitted = undefined;
      if (!demand.admitted && demand.waiting.size === 0) this.arrivals.delete(id);
    }
    for (const [, demand] of this.isAdmitted ? left : []) {
      for (const next of demand.waiting) if (demand.admitted || next.admitIfFree()) break;
    }
  }

  private admitIfFree(): boolean {
    for (const { admitted } of this.demands.values()) if (admitted) return false;
    for (const demand of this.demands.values()) {
      demand.waiting.delete(this);
      demand.admitted = this;
    }
    this.admit();
    return true;
  }
}
