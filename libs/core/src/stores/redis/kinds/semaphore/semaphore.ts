import { undoLifeOf } from '../../../../kinds/shared/timing.js';
import type { Attempt, Claim, Release, WaitMode } from '../../../../model/claim.js';
import { Pool } from '../shared/pool.js';
import { decodeRelease, IF_GRANTED } from '../shared/protocol.js';
import { Receipt } from '../shared/receipts.js';
import { script } from './semaphore.lua.js';

/** The receipt of each claim whose attempt is in flight, or has an unknown outcome. */
const receipts = new WeakMap<Claim, Receipt>();
/** Claims that were granted, and whose receipts have been recycled since. */
const granted = new WeakSet<Claim>();

/** Permits with no owner. Only the receipt of an acquisition ties them to its claim. */
export class Semaphore extends Pool {
  protected readonly script = script;

  drain(changeId: string): Promise<number> {
    return this.change(script.drain, changeId, [], []);
  }

  async attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const receipt = this.receiptOf(claim);
    const keys = [this.keys.main, receipt.key, ...this.queueKeys] as const;
    const args = [...this.admitArgs(claim, mode), this.receiptLife] as const;
    const attempt = await this.run(script.take, keys, args, this.decodeAttempt, IF_GRANTED);
    if (attempt.mayRunAgain) receipt.keep();
    if (receipt.recycle()) {
      receipts.delete(claim);
      if (attempt.granted) granted.add(claim);
    }
    return attempt;
  }

  release(claim: Claim): Promise<Release> {
    const { owner, permits } = claim;
    const receipt = this.receiptOf(claim);
    receipt.keep();
    const wasGranted = granted.has(claim) ? '1' : '0';
    const life = String(undoLifeOf(Number(this.receiptLife)));
    const args = [owner, life, this.channel, String(permits), wasGranted] as const;
    return this.run(script.undoTake, [this.keys.main, receipt.key], args, decodeRelease);
  }

  private receiptOf(claim: Claim): Receipt {
    const receipt = receipts.get(claim) ?? new Receipt(this.server, this.keys, claim.owner);
    receipts.set(claim, receipt);
    return receipt;
  }
}
