import type { Attempt, Claim, Contention, Handoff, Release } from '../../../../model/claim.js';
import type { WaitMode } from '../../../../model/claim.js';
import type { Passable } from '../../../../model/store-queue.js';
import { HashLock } from '../shared/hash-lock.js';
import { decodeAttempt, decodeConfirmation, decodeFlag } from '../shared/protocol.js';
import { decodeRelease, describe, IF_GRANTED, IF_HELD } from '../shared/protocol.js';
import { script, WAS_RESERVED } from './reentrant.lua.js';

/** The default lock. Processes that wait for it queue in its hash, and take turns. */
export class ReentrantLock extends HashLock implements Passable {
  protected readonly script = script;

  release({ owner, isAdoption }: Claim, handoff: Handoff, delayMs: number): Promise<Release> {
    const { main, lockChannel } = this.keys;
    if (handoff === 'none' && delayMs === 0 && !isAdoption)
      return this.run(script.free, [main], [owner, lockChannel], decodeRelease);
    const args = [owner, lockChannel, handoff, String(delayMs), isAdoption ? '1' : ''] as const;
    return this.run(script.release, [main], args, decodeRelease);
  }

  withdraw({ owner }: Claim): Promise<unknown> {
    return this.run(script.withdraw, [this.keys.main], [owner, this.keys.lockChannel], Boolean);
  }

  confirm(claim: Claim): Promise<Contention | undefined> {
    const { main, lockChannel } = this.keys;
    const about = describe('reentrant', claim);
    const args = [claim.owner, String(claim.leaseMs), about, lockChannel] as const;
    return this.run(script.confirm, [main], args, decodeConfirmation, IF_HELD);
  }

  transfer(from: Claim, to: Claim): Promise<boolean> {
    const args = [from.owner, to.owner, String(to.leaseMs), this.keys.lockChannel] as const;
    return this.run(script.transfer, [this.keys.main], args, decodeFlag, IF_HELD);
  }

  attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const args = [claim.owner, String(claim.leaseMs), describe('reentrant', claim), mode] as const;
    return this.run(script.acquire, [this.keys.main], args, decodeAcquisition, IF_GRANTED);
  }
}

function decodeAcquisition(reply: unknown, mayRunAgain: boolean): Attempt {
  if (Array.isArray(reply) || Number(reply) !== WAS_RESERVED)
    return decodeAttempt(reply, mayRunAgain);
  // Redis reserves a lock only while no outsider waits. `Turns` knows of the exception, `again`.
  return { granted: true, allowsLocalHandoff: true, mayRunAgain };
}
