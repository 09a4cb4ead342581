import type { Attempt, Claim, WaitMode } from '../../../../model/claim.js';
import { ReentrantLock } from '../reentrant/reentrant.js';
import { script } from '../reentrant/reentrant.lua.js';
import { decodeAttempt, describe, IF_GRANTED } from '../shared/protocol.js';

/**
 * The reentrant lock, with a counter that gives each grant a rising token.
 *
 * It is never passed on in memory, because the counter must always equal the holder's token.
 * Redisson's `getToken()` reads the counter, and its next holder adds 1 to it.
 */
export class FencedLock extends ReentrantLock {
  lastToken(): Promise<number> {
    return this.run(script.lastToken, [this.keys.main, this.keys.tokenCounter], [], Number);
  }

  override attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const { main, tokenCounter } = this.keys;
    const { fencing } = this.server.settings;
    const about = describe('fenced', claim);
    const args = [claim.owner, String(claim.leaseMs), about, mode, fencing] as const;
    return this.run(script.acquireFenced, [main, tokenCounter], args, decodeAttempt, IF_GRANTED);
  }
}
