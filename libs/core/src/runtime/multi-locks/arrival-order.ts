import type { Primitive } from '../../model/store.js';
import { Admission, contendedIdsOf } from './admission.js';

/** The multi-lock calls of one process, by a lock's id. */
export class Arrivals {
  /** The locks that a call holds or is asking for. */
  readonly inUse = new Set<string>();
  /** In arrival order. */
  readonly waiting = new Map<string, Set<Arrival>>();
  /** How many calls have arrived so far. */
  count = 0;

  get size(): number {
    return this.inUse.size + this.waiting.size;
  }
}

/**
 * One multi-lock call among those of its process. It is admitted once no other is using any of its
 * members. A call that only waits is in nobody's way.
 *
 * A call that takes its members one by one joins the second queue only once it holds the first
 * member, and everyone who wants that member waits with it. Those waits chain up into a convoy.
 */
export class Arrival extends Admission {
  /** Its position in the order of arrival. */
  readonly number: number;
  private ids: readonly string[];

  constructor(
    private readonly arrivals: Arrivals,
    members: readonly Primitive[],
  ) {
    super();
    this.number = ++arrivals.count;
    this.ids = contendedIdsOf(members);
    if (this.admitIfFree()) return;
    const { waiting } = arrivals;
    for (const id of this.ids) waiting.set(id, (waiting.get(id) ?? new Set()).add(this));
  }

  /** Safe to repeat. */
  readonly leave = (): void => {
    const { ids } = this;
    if (!this.isAdmitted) this.stopWaiting();
    this.ids = [];
    if (this.isAdmitted) this.giveUp(ids);
  };

  /** Leaves its other members to the calls that are waiting for them. */
  keepOnly(members: readonly Primitive[]): void {
    const [kept, { ids }] = [new Set(members.map(({ id }) => id)), this];
    this.ids = ids.filter((id) => kept.has(id));
    this.giveUp(ids.filter((id) => !kept.has(id)));
  }

  private giveUp(ids: readonly string[]): void {
    const { inUse, waiting } = this.arrivals;
    for (const id of ids) inUse.delete(id);
    if (waiting.size === 0) return;
    const firstArrivalOf = (id: string): number => waiting.get(id)!.values().next().value!.number;
    // The member with the earliest waiter goes first, or the order of the names would decide.
    const wanted = ids.filter((id) => waiting.has(id));
    for (const id of wanted.toSorted((a, b) => firstArrivalOf(a) - firstArrivalOf(b))) {
      for (const next of waiting.get(id) ?? []) if (inUse.has(id) || next.admitIfFree()) break;
    }
  }

  private admitIfFree(): boolean {
    const { inUse } = this.arrivals;
    if (this.ids.some((id) => inUse.has(id))) return false;
    for (const id of this.ids) inUse.add(id);
    this.stopWaiting();
    this.admit();
    return true;
  }

  private stopWaiting(): void {
    const { waiting } = this.arrivals;
    for (const id of waiting.size > 0 ? this.ids : []) {
      const calls = waiting.get(id);
      if (calls?.delete(this) && calls.size === 0) waiting.delete(id);
    }
  }
}
