import type { WaitRules } from '../../model/kind-rules.js';
import {
  GRANTED,
  type Listener,
  type Primitive,
  RELEASED,
  type Waitable,
} from '../../model/store.js';
import { NO_TURNS } from '../waiting/handoff-policy.js';
import { ONE_AT_A_TIME } from '../waiting/retry-policy.js';

const RULES: WaitRules = {
  kind: 'multi',
  queueKey: (_id, { owner }) => owner,
  retry: ONE_AT_A_TIME,
  handoff: NO_TURNS,
};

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
export class Arrival implements Waitable {
  readonly id = 'arrival';
  readonly rules = RULES;
  isAdmitted = false;
  private readonly demands = new Map<string, Demand>();
  private listener: Listener | undefined;

  constructor(
    private readonly arrivals: Arrivals,
    readonly name: string,
    members: readonly Primitive[],
  ) {
    for (const { id, rules } of members) {
      if (rules.access !== 'exclusive' || rules.hasSeveralHolders) continue;
      const demand = arrivals.get(id) ?? { admitted: undefined, waiting: new Set() };
      arrivals.set(id, demand);
      demand.waiting.add(this);
      this.demands.set(id, demand);
    }
    this.admitIfFree();
  }

  readonly attempt: Waitable['attempt'] = async () =>
    this.isAdmitted ? GRANTED : { granted: false, retryInMs: Infinity };

  readonly release: Waitable['release'] = async () => RELEASED;

  readonly listen: Waitable['listen'] = (_claim, listener) => {
    this.listener = listener;
    void Promise.resolve().then(() => listener.setSubscribed(true));
    return () => (this.listener = undefined);
  };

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
    this.isAdmitted = true;
    this.listener?.wake(0);
    return true;
  }
}
