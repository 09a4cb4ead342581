import { createHash } from 'node:crypto';
import type { Attempt, Claim, Release, WaitMode } from '../../../../model/claim.js';
import { Pool } from '../shared/pool.js';
import { decodeFlag, decodeRelease, IF_GRANTED, IF_HELD } from '../shared/protocol.js';
import { confirmationOfRenewal } from '../shared/redis-primitive.js';
import { script } from './expiring-permits.lua.js';

/** Permits under a lease: each is a member of a sorted set, scored by its expiry. */
export class ExpiringPermits extends Pool {
  protected readonly script = script;
  private readonly scriptKeys = [this.keys.main, this.keys.permitExpiries] as const;

  override count(): Promise<number> {
    return this.run(script.available, this.scriptKeys, [this.channel], Number);
  }

  acquired(): Promise<number> {
    return this.run(script.acquired, this.scriptKeys, [this.channel], Number);
  }

  total(): Promise<number> {
    return this.run(script.total, this.scriptKeys, [], Number);
  }

  async setTotal(permits: number, changeId: string): Promise<void> {
    await this.change(script.setTotal, changeId, [this.keys.permitExpiries], [String(permits)]);
  }

  transfer(from: Claim, to: Claim): Promise<boolean> {
    const args = [permitsOf(from)[0], ...permitsOf(to), String(to.leaseMs)] as const;
    return this.run(script.transfer, this.scriptKeys, args, decodeFlag, IF_HELD);
  }

  release(claim: Claim): Promise<Release> {
    const args = [...permitsOf(claim), this.channel] as const;
    return this.run(script.release, this.scriptKeys, args, decodeRelease);
  }

  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const args = [
      ...this.admitArgs(claim, mode),
      permitsOf(claim)[0],
      String(claim.leaseMs),
    ] as const;
    return this.run(
      script.acquire,
      [...this.scriptKeys, ...this.queueKeys],
      args,
      this.decodeAttempt,
      IF_GRANTED,
    );
  }

  renew(claim: Claim, leaseMs: number): Promise<boolean> {
    const args = [...permitsOf(claim), String(leaseMs)] as const;
    return this.run(
      script.renew,
      this.scriptKeys,
      args,
      decodeFlag,
      confirmationOfRenewal(leaseMs),
    );
  }
}

function permitsOf({ owner, permits }: Claim): readonly [claimId: string, permits: string] {
  return [createHash('sha256').update(owner).digest('base64url').slice(0, 12), String(permits)];
}
