import type { Claim, Granted } from '../../model/claim.js';
import type { Settings } from '../../model/settings.js';
import type { Primitive } from '../../model/store.js';
import type { DeadlineQueue } from '../../time/deadline-queue.js';
import type { Releaser } from '../claims/releaser.js';
import { WaitGroup } from '../wait-group.js';
import type { WaitQueues } from '../waiting/wait-queues.js';
import { Lease, type LeaseServices } from './lease.js';
import { Renewals } from './renewals.js';

/** The leases of one client. */
export class Leases implements LeaseServices {
  readonly active = new WaitGroup();
  readonly renewals: Renewals;

  constructor(
    readonly deadlines: DeadlineQueue,
    readonly queues: WaitQueues,
    readonly releaser: Releaser,
    readonly storeCalls: WaitGroup,
    readonly settings: Pick<Settings, 'logger' | 'longHoldMs'>,
  ) {
    this.renewals = new Renewals(deadlines);
  }

  start(primitive: Primitive, claim: Claim, grant: Granted, provenAt: number): Lease {
    return new Lease(this, primitive, claim, grant, provenAt);
  }

  /** Those that are held. Each has a timer, so no other list of them is kept. */
  all(): Lease[] {
    return this.deadlines.all().filter((timer) => timer instanceof Lease);
  }

  /** The store may have lost recent writes: grants, and releases too. */
  onDoubt(): void {
    this.releaser.repeatRecent();
    for (const lease of this.all()) lease.checkNow();
  }

  /** Tells this client's own holders at once that locks were forced open. */
  async verify(forced: readonly Primitive[]): Promise<void> {
    const names = new Set(forced.map(({ name }) => name));
    const leases = this.all().filter(({ primitive }) => names.has(primitive.name));
    await Promise.allSettled(leases.map((lease) => lease.refresh(0)));
  }
}
