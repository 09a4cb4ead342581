import { LockUsageError } from '../../../../model/errors.js';
import type { Attempt, Claim, WaitMode } from '../../../../model/store.js';
import { reentrant, ReentrantLock } from '../reentrant/reentrant.js';
import { script } from '../reentrant/reentrant.lua.js';
import { decodeAttempt, describe, IF_GRANTED } from '../shared/protocol.js';
import { kindOf } from '../shared/redis-primitive.js';

/** The reentrant lock, with a counter that gives each grant a rising token. */
export class FencedLock extends ReentrantLock {
  lastToken(): Promise<number> {
    return this.run(script.lastToken, [this.keys.main, this.keys.tokenCounter], [], Number);
  }

  override attempt(claim: Claim, mode: WaitMode): Promise<Attempt> {
    const { main, tokenCounter } = this.keys;
    const args = [claim.owner, String(claim.leaseMs), describe('fenced', claim), mode] as const;
    return this.run(
      script.acquireFenced,
      [main, tokenCounter],
      [...args, this.server.settings.fencing],
      decodeAttempt,
      IF_GRANTED,
    );
  }
}

export const fenced = kindOf(FencedLock, {
  ...reentrant.rules,
  kind: 'fenced',
  strength: 2,
  reenter(name, _held, { fencingToken }) {
    if (fencingToken !== undefined) return;
    throw new LockUsageError(
      `Lock ${JSON.stringify(name)} is held by the calling scope with no fencing token. Make the outer lock fenced too.`,
    );
  },
});
