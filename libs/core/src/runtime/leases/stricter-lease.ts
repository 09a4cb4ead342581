import { GRANTED } from '../../model/claim.js';
import type { Primitive } from '../../model/store.js';
import { Lease } from './lease.js';

/**
 * A second lease on the claim of `outer`, for a nested call whose kind asks more of each renewal.
 * It can be lost on its own, and leaves the release to `outer`.
 */
export class StricterLease extends Lease {
  constructor(
    private readonly outer: Lease,
    primitive: Primitive,
    leaseMs: number,
    provenAt: number,
  ) {
    super(outer.services, primitive, { ...outer.claim, leaseMs }, GRANTED, provenAt);
  }

  protected override get ownsClaim(): boolean {
    return false;
  }

  protected override async sendRenewal(leaseMs: number): Promise<boolean> {
    const { outer, primitive } = this;
    return !outer.detectLoss() && primitive.renew(outer.claim, leaseMs, outer.holders.length);
  }
}
