import type { Primitive } from '../../model/store.js';
import type { Call } from '../call.js';
import type { Acquisition } from '../leases/acquisition.js';
import type { NestedCall } from '../scopes/lock-scope.js';
import { Arrivals } from './arrival-order.js';
import { MultiLockCall, type MultiLockServices } from './multi-lock-call.js';
import type { Refusals } from './refusal-order.js';

export interface MultiLock<Member = Primitive> {
  readonly name: string;
  /** Sorted, with no duplicates. */
  readonly members: readonly Member[];
}

export function membersOf<Member extends Primitive>(
  target: Member | MultiLock<Member>,
): readonly Member[] {
  return 'members' in target ? target.members : [target];
}

/** The multi-lock calls of one client, which keep an order among themselves. */
export class MultiLocks {
  readonly arrivals = new Arrivals();
  readonly refusals: Refusals = new Map();

  constructor(private readonly services: MultiLockServices) {}

  /** Takes all of `members`, or gives `null` and holds none. */
  acquire(members: readonly Primitive[], call: Call | NestedCall): Promise<Acquisition[] | null> {
    return new MultiLockCall(this.services, this, members, call).run();
  }
}
