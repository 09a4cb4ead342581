import type { Claim } from '../../../../model/claim.js';
import type { Operations } from '../../server/script.js';
import type { renew } from './exclusive.lua.js';
import { decodeFlag } from './protocol.js';
import { RedisLock } from './redis-lock.js';
import { confirmationOfRenewal } from './redis-primitive.js';

/** The kinds that keep each holder's whole record in the lock's hash. */
export abstract class HashLock extends RedisLock {
  /** The kind's own: only the operations of one script keep their order in a tick. */
  protected abstract readonly script: Operations<{ renew: typeof renew }>;

  renew({ owner }: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    const args = [owner, String(leaseMs), String(holdCount)] as const;
    const confirmation = confirmationOfRenewal(leaseMs);
    return this.run(this.script.renew, [this.keys.main], args, decodeFlag, confirmation);
  }
}
