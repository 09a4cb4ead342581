import { clientOf } from '../../../../model/owner.js';
import type { Attempt, Backlog, Claim, Handoff, Release } from '../../../../model/claim.js';
import type { WaitMode } from '../../../../model/claim.js';
import type { Listener } from '../../../../model/store-queue.js';
import { decodeAttempt, decodeFlag, decodeRelease, delayOf, describe } from '../shared/protocol.js';
import { IF_GRANTED } from '../shared/protocol.js';
import { RedisLock } from '../shared/redis-lock.js';
import { confirmationOfRenewal } from '../shared/redis-primitive.js';
import { script } from './read-write.lua.js';

/** One side of a read-write lock. Each holder has a field in the hash and a lease key of its own. */
export class ReadWriteSide extends RedisLock {
  release(claim: Claim, handoff: Handoff, delayMs: number): Promise<Release> {
    const field = this.field(claim);
    const args = [
      field,
      this.keys.tagged,
      this.keys.readWriteChannel,
      handoff,
      String(delayMs),
    ] as const;
    return this.run(script.release, this.scriptKeys(field), args, decodeRelease);
  }

  withdraw(claim: Claim): Promise<unknown> {
    const args = [this.placeInQueue(claim), this.keys.readWriteChannel] as const;
    return this.run(script.withdraw, [this.keys.main, this.keys.own('waiters')], args, Boolean);
  }

  override listen(_claim: Claim, listener: Listener): () => void {
    const { readWriteChannel, slot } = this.keys;
    return this.server.listen({ channels: [readWriteChannel], slot, delayOf }, listener);
  }

  attempt(claim: Claim, mode: WaitMode, { waitedMs }: Backlog): Promise<Attempt> {
    const { kind } = this.rules;
    const field = this.field(claim);
    const keys = this.scriptKeys(field);
    const holder = [field, this.keys.tagged, String(claim.leaseMs), describe(kind, claim)] as const;
    const args = [...holder, mode, this.placeInQueue(claim), this.keys.readWriteChannel] as const;
    if (kind === 'write') return this.run(script.write, keys, args, decodeAttempt, IF_GRANTED);
    const waited = String(Math.floor(waitedMs));
    const parent = claim.parentOwner ? `${claim.parentOwner}:write` : '';
    return this.run(script.read, keys, [...args, waited, parent], decodeAttempt, IF_GRANTED);
  }

  renew(claim: Claim, leaseMs: number, holdCount: number): Promise<boolean> {
    const field = this.field(claim);
    const keys = [this.keys.main, this.keys.leaseKey(field)] as const;
    const args = [field, String(leaseMs), String(holdCount)] as const;
    return this.run(script.renew, keys, args, decodeFlag, confirmationOfRenewal(leaseMs));
  }

  private field({ owner }: Claim): string {
    return this.rules.kind === 'write' ? `${owner}:write` : owner;
  }

  private placeInQueue({ owner }: Claim): string {
    return `${clientOf(owner)}:${this.rules.kind}`;
  }

  private scriptKeys(field: string): readonly [string, string, string] {
    return [this.keys.main, this.keys.leaseKey(field), this.keys.own('waiters')];
  }
}
