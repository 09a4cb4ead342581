import type { Attempt, Backlog, Claim, WaitMode } from '../../../../model/claim.js';
import type { LockInspection } from '../../../../model/inspection.js';
import type { KindRules } from '../../../../model/kind-rules.js';
import type { Server } from '../../server/server.js';
import type { Confirmations } from '../../turns/confirmations.js';
import type { Confirmed, Contention, PassableGrant } from '../../turns/passable.js';
import { ReentrantLock } from '../reentrant/reentrant.js';
import { script } from '../reentrant/reentrant.lua.js';
import { decodeAttempt, describe, IF_GRANTED, IF_HELD } from '../shared/protocol.js';

/** The reentrant lock, with a counter that gives each grant a rising token. */
export class FencedLock extends ReentrantLock {
  constructor(
    server: Server,
    name: string,
    rules: KindRules,
    /** Redis learns the token of a caller that got the lock in memory from these, so reads send them. */
    private readonly confirmations: Confirmations,
  ) {
    super(server, name, rules);
  }

  lastToken(): Promise<number> {
    this.confirmations.sendNow();
    return this.run(script.lastToken, this.scriptKeys, [], Number);
  }

  override inspect(): Promise<LockInspection> {
    this.confirmations.sendNow();
    return super.inspect();
  }

  override attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt> {
    const spare = String(claim.mayBePassed ? Math.max(backlog.count - 1, 0) : 0);
    const args = [...holderOf(claim), mode, this.server.settings.fencing, spare] as const;
    return this.run(script.acquireFenced, this.scriptKeys, args, decodeGrant, IF_GRANTED);
  }

  override confirm(
    claim: Claim,
    token: number | undefined,
    successors: number,
  ): Promise<Confirmed | undefined> {
    const args = [
      ...holderOf(claim),
      this.keys.lockChannel,
      String(token),
      String(successors),
    ] as const;
    return this.run(script.confirmFenced, this.scriptKeys, args, decodeConfirmation, IF_HELD);
  }

  returnTokens({ owner }: Claim, lastUsed: number): Promise<unknown> {
    return this.run(script.returnTokens, this.scriptKeys, [owner, String(lastUsed)], Boolean);
  }

  private get scriptKeys(): readonly [lock: string, counter: string] {
    return [this.keys.main, this.keys.tokenCounter];
  }
}

function holderOf(claim: Claim): readonly [owner: string, lease: string, about: string] {
  return [claim.owner, String(claim.leaseMs), describe('fenced', claim)];
}

function decodeGrant(reply: unknown, mayRunAgain: boolean): Attempt | PassableGrant {
  const [token, last] = typeof reply === 'string' ? reply.split(' ').map(Number) : [];
  if (!token || !last) return decodeAttempt(reply, mayRunAgain);
  const spareTokens = { next: token + 1, last };
  return { granted: true, fencingToken: token, allowsLocalHandoff: true, spareTokens, mayRunAgain };
}

function decodeConfirmation(reply: unknown): Confirmed | undefined {
  if (reply === null) return undefined;
  const [contention, next, last = next] = reply as [Contention, unknown, unknown?];
  return { contention, spareTokens: { next: Number(next), last: Number(last) } };
}
