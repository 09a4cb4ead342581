import type { Attempt, Backlog, Claim, WaitMode } from '../../../../model/claim.js';
import type { KindRules } from '../../../../model/kind-rules.js';
import type { Server } from '../../server/server.js';
import type { Confirmations } from '../../turns/confirmations.js';
import type { Confirmed, Contention, PassableGrant } from '../../turns/passable.js';
import { ReentrantLock } from '../reentrant/reentrant.js';
import { script } from '../reentrant/reentrant.lua.js';
import { decodeAttempt, describe, IF_GRANTED, IF_HELD } from '../shared/protocol.js';

/** Tokens are microseconds, so drawing this many each millisecond keeps the counter behind the clock. */
const MAX_SPARE_TOKENS = 500;

/** The reentrant lock, with a counter that gives each grant a rising token. */
export class FencedLock extends ReentrantLock {
  constructor(
    server: Server,
    name: string,
    rules: KindRules,
    private readonly confirmations: Confirmations,
  ) {
    super(server, name, rules);
  }

  lastToken(): Promise<number> {
    // Redis learns the token of a caller that got the lock in memory from the next confirmation.
    this.confirmations.sendNow();
    return this.run(script.lastToken, this.scriptKeys, [], Number);
  }

  override attempt(claim: Claim, mode: WaitMode, backlog: Backlog): Promise<Attempt> {
    const { fencing } = this.server.settings;
    // With a plain counter, each token is one more than the last, so none is drawn in advance.
    const wanted = claim.mayBePassed && fencing === 'clock' ? backlog.count - 1 : 0;
    const spare = Math.min(Math.max(wanted, 0), MAX_SPARE_TOKENS);
    const about = describe('fenced', claim);
    const args = [claim.owner, String(claim.leaseMs), about, mode, fencing, String(spare)] as const;
    const decode = (reply: unknown, mayRunAgain: boolean): Attempt | PassableGrant => {
      if (Array.isArray(reply) || Number(reply) > 0) return decodeAttempt(reply, mayRunAgain);
      const fencingToken = -Number(reply);
      const spareTokens = { next: fencingToken + 1, last: fencingToken + spare };
      return { granted: true, fencingToken, allowsLocalHandoff: true, spareTokens, mayRunAgain };
    };
    return this.run(script.acquireFenced, this.scriptKeys, args, decode, IF_GRANTED);
  }

  override confirm(
    claim: Claim,
    token: number | undefined,
    successors: number,
  ): Promise<Confirmed | undefined> {
    const count = Math.min(successors, MAX_SPARE_TOKENS);
    const holder = [claim.owner, String(claim.leaseMs), describe('fenced', claim)] as const;
    const args = [...holder, this.keys.lockChannel, String(token), String(count)] as const;
    const decode = (reply: unknown): Confirmed | undefined => {
      if (reply === null) return undefined;
      const [contention, first] = reply as [Contention, unknown];
      return { contention, spareTokens: { next: Number(first), last: Number(first) + count - 1 } };
    };
    return this.run(script.confirmFenced, this.scriptKeys, args, decode, IF_HELD);
  }

  returnTokens({ owner }: Claim, lastUsed: number): Promise<unknown> {
    return this.run(script.returnTokens, this.scriptKeys, [owner, String(lastUsed)], Boolean);
  }

  private get scriptKeys(): readonly [lock: string, counter: string] {
    return [this.keys.main, this.keys.tokenCounter];
  }
}
