import type { Primitive } from '../../model/store.js';
import { Admission, contendedIdsOf } from './admission.js';

/** By a lock's id: the multi-lock calls that want it, and have found a member busy. Earliest first. */
export type Refusals = Map<string, Set<Refusal>>;

/**
 * A call that has found a member busy. It is admitted once no earlier such call wants one of its members.
 *
 * Otherwise, under load, the calls that hold the name that sorts first would always find their other
 * members taken, and nearly every caller would end up in that name's queue.
 */
export class Refusal extends Admission {
  private readonly lockIds: readonly string[];
  /** For how many members another call is ahead. */
  private blockers = 0;

  constructor(
    private readonly refusals: Refusals,
    members: readonly Primitive[],
  ) {
    super();
    this.lockIds = contendedIdsOf(members);
    for (const id of this.lockIds) {
      const calls = refusals.get(id) ?? new Set();
      refusals.set(id, calls.add(this));
      if (calls.size > 1) this.blockers++;
    }
    if (this.blockers === 0) this.admit();
  }

  leave(): void {
    for (const id of this.lockIds) {
      const calls = this.refusals.get(id)!;
      const [first, second] = calls;
      calls.delete(this);
      if (!second) this.refusals.delete(id);
      else if (first === this && --second.blockers === 0) second.admit();
    }
  }
}
